"""Awkward traffic, through the sandbox and into the trace. Each program saves what it got, so that a replay
is reproduced only if it gets the same."""

import gzip
import hashlib
import json
import threading

import pytest

from orca.trace.events import ModelResponse
from tests.support.origin import fail, say
from tests.support.runs import record_program
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker


def saved(project):
    return json.loads((project.dir / "got.json").read_text())


def test_three_apis_and_the_side_requests_replay_byte_for_byte(project):
    code = """
        chat = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
        asks = {"/v1/messages": question("Hello"), "/v1/chat/completions": chat,
                "/v1/responses": {"model": "gpt-5", "input": "Hello"}}
        got = [fetch(path, body | {"stream": on}) for path, body in asks.items() for on in (False, True)]
        got += [fetch("/v1/models"), fetch("/v1/messages/count_tokens", question("Hello")),
                fetch("/v1/embeddings", {"model": "text-embedding-3-small", "input": ["a", "b"]})]
        json.dump([reply.decode() for reply in got], open("got.json", "w"))
    """
    record_program(project, [say("Hi there.")], code)
    *answers, models, count, embeddings = saved(project)
    assert all("Hi there." in answer for answer in answers) and len(answers) == 6
    assert "scripted" in models and "input_tokens" in count and len(json.loads(embeddings)["data"]) == 2
    check_trace(project.trace().dir)
    assert project.replayed("last", "--strict")["reused"] == 6


def test_a_stream_split_inside_characters_is_the_same_for_client_trace_and_replay(project):
    def script(ask):
        return say("北🦀é" * 3, chunk=1, delta=2, newline={"LF": "\n", "CRLF": "\r\n"}[ask.last_text])

    code = 'json.dump([ask(name, stream=True) for name in ("LF", "CRLF")], open("got.json", "w"))'
    record_program(project, script, code)
    assert saved(project) == ["北🦀é" * 3] * 2
    trace = project.trace()
    assert all("北🦀" in trace.body(response) for response in trace.of(ModelResponse))
    project.replayed("last", "--strict")


def test_compressed_requests_and_replies_are_stored_decoded_and_redacted(project):
    import brotli

    from orca.net.codings import zstd

    token = "ghp_" + "Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1Ag7Ue"
    for name, compress in {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstd.compress}.items():
        messages = [{"role": "user", "content": f"{name} {token}"}]
        body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "stream": True, "messages": messages}
        (project.dir / f"request.{name}").write_bytes(compress(json.dumps(body).encode()))

    def script(ask):
        name = ask.last_text.split()[0]
        return fail(400, "no", encoding="gzip") if name == "Fail" else say(name, encoding=name, usage=(7, 3))

    code = """
        got = [words(fetch("/v1/messages", open(f"request.{name}", "rb").read(), {"content-encoding": name}))
               for name in ("gzip", "br", "zstd")]
        json.dump([*got, json.loads(fetch("/v1/messages", question("Fail")))["type"]], open("got.json", "w"))
    """
    record_program(project, script, code)
    assert saved(project) == ["gzip", "br", "zstd", "error"]
    trace = project.trace()
    for exchange in trace.exchanges()[:3]:
        assert "<secret:github_token:" in trace.body(exchange.request)
        assert exchange.response.attrs["output_tokens"] == 3
    project.replayed("last", "--strict")


@pytest.mark.heavy
def test_bodies_of_tens_of_megabytes(project):
    line = "one more line of a very long log\n"
    code = f"""
        import hashlib
        reply = ask({line!r} * 1_000_000)
        json.dump(hashlib.sha256(reply.encode()).hexdigest(), open("got.json", "w"))
    """
    record_program(project, lambda ask: say(ask.last_text[:20_000_000]), code)
    assert saved(project) == hashlib.sha256((line * 1_000_000)[:20_000_000].encode()).hexdigest()
    project.replayed("last", "--strict")


@pytest.mark.heavy
def test_minutes_of_silence_are_survived_and_not_waited_for_again(project):
    record_program(
        project, [say("At last.", delay=130)], 'json.dump(ask("Think", stream=True), open("got.json", "w"))'
    )
    assert saved(project) == "At last."
    assert project.trace().of(ModelResponse)[0].attrs["duration_ms"] >= 130_000
    project.replayed("last", "--timeout", "120")


def test_parallel_look_alikes_get_their_own_answers_in_reverse(project):
    together = threading.Barrier(8, timeout=120)

    def script(ask):
        together.wait()
        return say(f"I am {ask.system}")

    code = """
        roles = [f"reviewer {n}" for n in range(8)][:: int(os.environ["STEP"])]
        calls = {role: send("/v1/messages", question("Review this.", system=role)) for role in roles}
        got = {role: words(call.getresponse().read()) for role, call in calls.items()}
        json.dump(got, open("got.json", "w"), sort_keys=True)
    """
    record_program(project, script, code, "--env", "STEP=1")
    assert saved(project) == {f"reviewer {n}": f"I am reviewer {n}" for n in range(8)}
    project.replayed("last", "--strict", "--env", "STEP=-1")
