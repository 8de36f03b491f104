"""What makes a replay reproduced, and what does not."""

import json

import pytest

from orca.trace.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent
from tests.support.origin import ScriptedOrigin, fail, say
from tests.support.project import Project
from tests.support.runs import AGENT, CALC, equal_edits, record_agent, record_program, sh
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker

TOKEN = "ghp_" + "Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1Ag7Ue"
BY_VARIABLE = 'exec python3 agent.py "$TASK"'


def record_task_from_env(project, script):
    """The task comes from a variable, so that a replay can change it."""

    project.write({"agent.py": AGENT.read_text(), "go.sh": f'[ -z "$TASK" ] && exit 0\n{BY_VARIABLE}\n'})
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        project.orca("record", "--env", "TASK=Fix add()", "--", "sh", "go.sh")


def test_another_question_fails_and_shows_the_difference(project):
    record_task_from_env(project, [say("Done.")])
    done = project.orca("replay", "--json", "--env", "TASK=Fix sub()", code=1)
    assert (done.json["reproduced"], done.json["unmatched"], done.json["reused"]) == (False, 1, 0)
    assert all(part in done.err for part in ("the nearest is seq", "messages[0]", "Fix add()", "Fix sub()"))


def test_asking_nothing_fails_although_the_agent_exits_0(project):
    record_task_from_env(project, [say("Done.")])
    done = project.orca("replay", "--env", "TASK=", code=1)
    assert "asked for nothing" in done.err and "not reproduced" in done.out


def test_a_command_with_another_exit_code_is_not_reproduced(project):
    record_agent(project, [sh('exit "$CODE"'), say("Done.")], "--env", "CODE=0")
    assert "egress=blocked" in project.orca("replay").out
    assert "exited with 3" in project.orca("replay", "--env", "CODE=3", code=1).err


def test_other_final_files_are_not_reproduced_unless_ignored(project):
    record_agent(project, [sh("date +%N > stamp.log"), say("Done.")])
    assert project.orca("replay", "--json", code=1).json["filesDiffer"] == ["stamp.log"]
    project.replayed("last", "--ignore-changes", "./*.log")
    assert "--ignore-changes" in project.orca("replay", "--ignore-changes", "a\\", code=2).err
    assert "--model is empty" in project.orca("replay", "--model", " ", code=2).err

    unchecked = project.orca("replay", "--no-fs", "--no-shell").err
    assert "final files were not compared" in unchecked and "exit codes were not compared" in unchecked
    project.orca("scrub", "--drop-fs")
    assert "final files differ" in project.orca("replay", "--in-place", "--json", code=1).json["reasons"][0]


def test_edits_of_equal_size_do_not_leave_python_with_stale_bytecode(project):
    project.write({"value.py": "print(0)\n", ".gitignore": "__pycache__/\n"})
    record_agent(project, [*equal_edits(sh), say("Done.")])
    assert project.replayed()["divergences"] == 0


def test_a_secret_split_over_deltas_is_not_stored_and_still_replays(project):
    script = [sh(f"echo {TOKEN} > token.txt", f"Writing {TOKEN} down.", delta=3), say("Done.")]
    record_agent(project, script, "--env", "AGENT_STREAM=1")
    trace = project.trace()
    check_trace(trace.dir)
    stored = [json.dumps(event.raw()) + str(trace.payload(event)) for event in trace.events]
    for response in trace.of(ModelResponse):
        events = (
            json.loads(line[5:]) for line in trace.body(response).splitlines() if line.startswith("data:")
        )
        deltas = (event.get("delta", {}) for event in events)
        stored.append("".join(delta.get("text", "") + delta.get("partial_json", "") for delta in deltas))
    assert "<secret:github_token:" in stored[-2]
    assert not any(TOKEN[start : start + 6] in text for text in stored for start in range(4, len(TOKEN) - 6))

    result = project.replayed("last", "--worktree")
    with open(f"{result['worktree']}/token.txt") as file:
        assert file.read() == f"{TOKEN}\n"


@pytest.mark.parametrize("acted_on", [False, True])
def test_a_placeholder_that_cannot_be_restored_fails_a_replay_if_a_tool_gets_it(project, tmp_path, acted_on):
    record_agent(project, [sh(f": '{TOKEN}'")] * acted_on + [say(f"Use {TOKEN}.")])
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    done = Project.under(tmp_path / "elsewhere").orca("replay", tmp_path / "run.zip", code=int(acted_on))
    assert "major divergence" in done.err and "not known here" in done.err
    assert ("error: a redacted value" in done.err) == acted_on


def test_an_error_status_replays(project):
    done = record_agent(project, [fail(400, "no such model")], code=1)
    assert done.json["warnings"] == ["capture.errors"]
    assert "the last with 400: no such model" in done.err and "API key" not in done.err
    result = project.orca("replay", "--json", code=1).json
    assert (result["reproduced"], result["reused"]) == (True, 1)


def test_gemini_results_are_written_with_their_calls_in_every_turn(project):
    code = """
        contents = [{"role": "user", "parts": [{"text": "Go"}]}]
        for invented in ({}, {}, {"id": "shell-1"}, {}):
            reply = fetch("/v1beta/models/gemini-2.5-pro:generateContent", {"contents": contents})
            result = {"functionResponse": {"name": "shell", "response": {"output": "ok"}, **invented}}
            contents += [json.loads(reply)["candidates"][0]["content"], {"role": "user", "parts": [result]}]
    """
    record_program(project, [sh("true")] * 3 + [say("Done.")], code)
    trace = project.trace()
    calls = [[call.seq] for call in trace.of(ToolCallEvent)]
    assert [list(result.causes) for result in trace.of(ToolResultEvent)] == calls and len(calls) == 3


def test_an_aborted_stream_replays_as_one(project):
    record_agent(project, [say("A long answer. " * 9, abort=4)], "--env", "AGENT_STREAM=1", code=1)
    assert project.trace().of(ModelResponse)[0].attrs["aborted"]
    done = project.orca("replay", "--json", code=1)
    assert done.json["reproduced"] and "IncompleteRead" in done.err


def test_a_replay_leaves_the_project_alone_unless_in_place(project):
    project.write(CALC)
    record_agent(project, [sh("echo line >> log.txt"), say("Done.")])
    (project.dir / "log.txt").unlink()
    project.replayed("last", "--no-trace")
    assert not (project.dir / "log.txt").exists()
    assert len(project.orca("list", "--json").json) == 1
    project.replayed("last", "--in-place")
    assert (project.dir / "log.txt").read_text() == "line\n"


def test_no_sandbox_says_so_and_replays_only_in_place(project):
    done = record_agent(project, [sh("echo made > made.txt"), say("Done.")], "--no-sandbox")
    assert "no sandbox" in done.err
    assert "--in-place" in project.orca("replay", "--no-sandbox", code=2).err
    (project.dir / "made.txt").unlink()
    assert "egress=unconfined sandbox=none" in project.orca("replay", "--no-sandbox", "--in-place").out


def test_a_changed_trace_is_a_strangers(project):
    record_agent(project, [say("Done.")])
    manifest = project.trace().dir / "manifest.json"
    manifest.write_text(manifest.read_text() + "\n")
    assert "stranger" in project.orca("replay", "--in-place", code=1).err


def test_a_torn_trace_replays_to_its_last_exchange(project):
    record_agent(project, [sh("true"), sh("true"), say("Done.")])
    trace = project.trace()
    lines = (trace.dir / "events.jsonl").read_bytes().splitlines(keepends=True)
    last = trace.of(ModelRequest)[-1].seq
    (trace.dir / "events.jsonl").write_bytes(b"".join(lines[:last]) + lines[last][:30])
    done = project.orca("replay", "--json", code=1)
    assert (done.json["truncated"], done.json["reused"], done.json["unmatched"]) == (True, 2, 0)


def test_a_run_killed_between_its_end_and_its_seal_is_whole(project):
    project.orca("record", "exec", "--", "sh", "-c", "exit 3", code=3)
    file = project.trace().dir / "manifest.json"
    sealing = ("ended_at", "counts", "redaction", "exit_code", "integrity")
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps({key: value for key, value in manifest.items() if key not in sealing}))
    assert project.orca("show", "--json").json["exitCode"] == 3
    assert project.orca("replay", "--json", code=None).json["reproduced"]


def test_a_replay_of_no_calls_says_so_and_a_time_out_names_the_kept_folder(project):
    project.orca("record", "exec", "--env", "NAP=0", "--", "sh", "-c", "sleep $NAP")
    assert "no model call was replayed" in project.orca("replay").err
    done = project.orca("replay", "--env", "NAP=600", "--timeout", 0.1, "--worktree", code=124)
    assert "files are in" in done.err
