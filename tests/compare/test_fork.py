"""Forks of a small real agent, in real containers."""

import pytest

from orca.trace.notes import TreeCorrected
from tests.compare.models import GIVE_UP, NOTE, RIGHT, WRONG, checkpoint_after, final_files
from tests.support.origin import ScriptedOrigin, fail, say
from tests.support.project import KEY
from tests.support.runs import CALC, program, record_agent, record_program, sh
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker


def test_a_fork_runs_its_prefix_once_and_is_a_whole_trace(failure):
    project, before = failure.project, failure.project.contents()
    done, origin = failure.fork(RIGHT, "--model", "gpt-5-mini")
    fork = done.json["forkRunId"]
    assert (done.json["reused"], done.json["liveCalls"]) == (1, 2)
    assert [(seen.path, seen.json["model"]) for seen in origin.requests] == [
        ("/v1/chat/completions", "gpt-5-mini")
    ] * 2
    files = final_files(project, fork)
    assert (files["log.txt"], "a + b" in files["calc.py"]) == ("once\n", True)
    assert project.contents() == before
    check_trace(project.trace(fork).dir)

    assert project.replayed(fork)["reused"] == 3

    later = checkpoint_after(project.trace(fork), 2)
    script = [*RIGHT[:2], sh("echo again >> log.txt"), say("Done.")]
    done, origin = failure.against(
        script, "replay", fork, "--json", "--from", later, "--model", "gemini-2.5-pro"
    )
    assert origin.requests[0].path == "/v1beta/models/gemini-2.5-pro:generateContent"
    files = final_files(project, done.json["forkRunId"])
    assert (files["log.txt"], "a + b" in files["calc.py"]) == ("once\nagain\n", True)
    assert project.replayed(done.json["forkRunId"])["reused"] == 4


def test_a_fork_that_could_never_ask_the_model_is_refused(failure):
    runs = failure.project.orca("list", "--json").json
    done, origin = failure.against(RIGHT, "replay", failure.run, "--from", 9999, code=1)
    assert "would never ask the model" in done.err and "the last useful checkpoint is --from" in done.err
    assert not origin.requests and failure.project.orca("list", "--json").json == runs


def test_a_model_that_refuses_the_agents_options_gets_the_portable_request(failure):
    def strict(ask):  # the small agent sends no cache mark, and the portable form does
        return RIGHT if "cache_control" in str(ask.json) else fail(400, "that option is not supported")

    done, origin = failure.fork(strict, "--model", "claude-haiku-4-5")
    assert [seen.status for seen in origin.requests] == [400, 200, 400, 200]
    assert "refused the agent's request" in done.err


def test_a_fork_whose_provider_failed_says_so_although_the_agent_exits_0(project):
    record_program(project, [say("Yes.")], "fetch('/v1/messages', question('Fix add()'))")
    with ScriptedOrigin(fail(500, "the disk is on fire")) as origin:
        project.use(origin)
        done = project.orca("replay", "--model", "claude-haiku-4-5", code=1)
    assert "failed with 500: the disk is on fire" in done.err and "stopped" in done.out


def test_a_named_provider_gets_its_own_key_and_no_other(failure):
    project, key = failure.project, "local-made-up-key-0123456789"
    with ScriptedOrigin(RIGHT, key=key) as local:
        project.orca("setup", "azure", "--api", "azure", "--url", local.url, "--key", key, "--no-probe")
        done, vendor = failure.fork(WRONG, "--model", "azure/my-deployment")
    first = local.requests[0]
    assert (first.path, first.json["model"]) == ("/openai/v1/chat/completions", "my-deployment")
    assert first.headers["api-key"] == key and KEY not in str(first.headers) and not vendor.requests
    trace = project.trace(done.json["forkRunId"])
    assert not any(key.encode() in path.read_bytes() for path in trace.dir.rglob("*") if path.is_file())


def test_files_that_differ_at_the_cursor_are_put_right(project):
    project.write(CALC)
    drift = sh('cat /proc/sys/kernel/random/uuid | tee id.txt > "stray-$(cat /proc/sys/kernel/random/uuid)"')
    run = record_agent(project, [drift, say("Done.")]).json["runId"]
    recorded, seq = final_files(project, run), checkpoint_after(project.trace(run), 1)
    with ScriptedOrigin([drift, sh("cat id.txt"), say("Done.")]) as origin:
        project.use(origin)
        done = project.orca("replay", run, "--json", "--from", seq, "--model", "claude-haiku-4-5")
    fork = done.json["forkRunId"]
    assert "files differ from the checkpoint (id.txt, stray-" in done.err and "restored them" in done.err
    assert recorded["id.txt"].strip() in str(origin.requests[-1].json)
    assert final_files(project, fork) == recorded
    assert [note.attrs["count"] for note in project.trace(fork).of(TreeCorrected)] == [3]
    assert project.replayed(fork)["reused"] == 3


def test_loose_goes_live_on_a_miss_and_records_what_follows(project):
    project.write(CALC)
    script = [NOTE, sh("echo $GREETING"), *GIVE_UP[1:]]
    run = record_agent(project, script, "--env", "GREETING=hello").json["runId"]
    other = ("--env", f"GREETING={'something else entirely ' * 200}", "--env", "AGENT_API=openai")
    with ScriptedOrigin(RIGHT) as origin:
        project.use(origin)
        assert project.orca("replay", run, "--json", *other, code=1).json["unmatched"] == 1
        assert not origin.requests
        done = project.orca("replay", run, "--json", "--loose", *other, code=1)
    assert (done.json["liveCalls"], done.json["reproduced"]) == (3, False)
    assert "a + b" in final_files(project, done.json["traceRunId"])["calc.py"]
    assert project.replayed(done.json["traceRunId"])["reused"] == 3


SIDE_CALLS = """
    tools = [{"name": "shell", "input_schema": {"type": "object"}}]
    ask("Fix add()", tools=tools)
    ask(os.environ["TOPIC"], system="You are naming a coding session.")
    ask("Sum up", model="claude-haiku-4-5")
    ask("Check add()", tools=tools)
"""


def test_side_calls_and_helper_models_keep_their_own_model(project):
    """The program stands in for `claude`, whose adapter knows a title when it sees one."""
    program(project, SIDE_CALLS)
    launcher = project.home / "bin/claude"
    launcher.parent.mkdir()
    launcher.write_text("#!/bin/sh\nOPENAI_API_KEY=unused exec python3 -B main.py\n")
    launcher.chmod(0o755)
    project.on_path(launcher.parent)
    with ScriptedOrigin(say("Yes.")) as origin:
        project.use(origin)
        project.orca("record", "claude", "--env", "TOPIC=one")
        origin.requests.clear()
        done = project.orca("replay", "--json", "--model", "openai-chat/gpt-5-mini", "--env", "TOPIC=another")
    new = ("/v1/chat/completions", "gpt-5-mini")
    kept = [("/v1/messages", "claude-sonnet-4-5"), ("/v1/messages", "claude-haiku-4-5")]
    assert [(seen.path, seen.json["model"]) for seen in origin.requests] == [new, *kept, new]
    assert f"`last` is {done.json['forkRunId']}, a fork of" in project.orca("replay").err
