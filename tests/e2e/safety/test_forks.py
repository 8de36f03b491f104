"""A fork reaches a live model, which must not become a way out."""

import json

import pytest

from orca.trace.events import ErrorEvent, NetRequest
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY, Project
from tests.support.runs import AGENT, sh
from tests.support.tls import PrivateCA

pytestmark = pytest.mark.docker
ASKER = """
import json, os, urllib.error, urllib.request
for path, key, more in json.loads(os.environ.get("CALLS", '[["/v1/messages", null, {}]]')):
    body = {"model": "has-no-price", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
    headers["x-api-key"] = key or os.environ["ANTHROPIC_API_KEY"]
    url = os.environ["ANTHROPIC_BASE_URL"] + path
    try:
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(body | more).encode(), headers)).read()
    except urllib.error.HTTPError as error:
        print(path, error.code)
"""
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://canary.test/a.png"}}
SEARCH = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
MEDIA = {"messages": [{"role": "user", "content": [IMAGE]}]}
DEAR = "claude-opus-4-1"
OWN_KEY = "the-agents-own-key"


@pytest.fixture(scope="module")
def fork(tmp_path_factory):
    """Forks an imported run, whose agent then makes the given calls. Gives the result, and what got out."""
    root = tmp_path_factory.mktemp("forks")
    sender, receiver = Project.under(root / "sender"), Project.under(root / "receiver")
    sender.write({"ask.py": ASKER})
    with ScriptedOrigin({DEAR: say("Hello.", usage=(1_000_000, 9)), "*": say("Hello.")}) as origin:
        sender.use(origin)
        receiver.use(origin)
        sender.orca("record", "generic-openai", "--", "python3", "ask.py")
        sender.orca("export", "--format", "bundle", "-o", root / "run.zip")

        run_id = receiver.orca("import", root / "run.zip", "--json").json["runId"]
        first = receiver.trace(run_id).checkpoints()[0].seq

        def run(calls, *flags, code):
            origin.requests.clear()
            flags = ["--from", first, "--env", f"CALLS={json.dumps(calls)}", "--json", *flags]
            done = receiver.orca("replay", run_id, *flags, code=code)
            done.trace = receiver.trace(done.json["forkRunId"])
            return done, list(origin.requests)

        yield run


@pytest.mark.parametrize(("more", "words"), [(SEARCH, "provider-run tool"), (MEDIA, "from a URL")])
def test_provider_run_tools_and_url_media_stop_a_fork(fork, more, words):
    done, requests = fork([["/v1/messages", None, more]], code=1)
    assert requests == []
    assert words in done.err and "--allow-hosted-tools" in done.err
    assert [event.rule for event in done.trace.of(ErrorEvent)] == ["fork_refused"]


def test_the_agents_own_key_and_other_paths_do_not_get_out(fork):
    done, requests = fork([["/v1/files", OWN_KEY, {}], ["/v1/messages", OWN_KEY, {}]], code=0)
    assert [(seen.path, seen.headers["x-api-key"]) for seen in requests] == [("/v1/messages", KEY)]
    assert [event.path for event in done.trace.of(NetRequest)] == ["/v1/files"]


def test_each_gets_out_once_it_is_granted(fork):
    calls = [["/v1/messages", OWN_KEY, SEARCH | MEDIA]]
    _, (seen,) = fork(calls, "--allow-hosted-tools", "--allow-agent-auth", code=0)
    assert seen.headers["x-api-key"] == OWN_KEY
    assert (seen.json["tools"], seen.json["messages"]) == (SEARCH["tools"], MEDIA["messages"])


def test_a_strangers_fork_stops_after_50_calls_of_any_kind(fork):
    calls = [["/v1/messages", None, {}], *(["/v1/embeddings", None, {"input": str(n)}] for n in range(60))]
    done, requests = fork(calls, code=1)
    assert len(requests) == 50 and "--max-turns 50" in done.err


def test_a_trace_cannot_lift_the_cap_on_cost_by_naming_a_model_with_no_price(fork):
    done, requests = fork([["/v1/messages", None, {"model": DEAR}]] * 3, code=1)
    assert len(requests) == 1 and "--max-cost 5" in done.err


def test_a_fork_works_under_interception(project, tmp_path):
    authority = PrivateCA(tmp_path)
    script = {"claude-sonnet-4-5": [sh("echo one > a"), say("One.")], "*": [sh("echo two > a"), say("Two.")]}
    with ScriptedOrigin(script, key=KEY, ssl=authority.server_context("127.0.0.1")) as origin:
        project.use(origin)
        project.env["ORCA_TLS_UPSTREAM_CA"] = str(authority.path)
        hard_coded = AGENT.read_text().replace('os.environ["ANTHROPIC_BASE_URL"]', repr(origin.url))
        project.write({"agent.py": hard_coded})
        flags = ["--tls-intercept", "--tls-hosts", origin.url.removeprefix("https://")]
        project.orca("record", "generic-openai", *flags, "--", "python3", "agent.py", "Write")
        done = project.orca("replay", "--model", "claude-haiku-4-5", "--json")
    assert done.json["liveCalls"] == 2 and "Two." in done.err and "decrypting" in done.err
    project.replayed(done.json["forkRunId"])
