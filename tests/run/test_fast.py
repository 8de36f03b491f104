"""`--fast`: which commands of a prefix are answered from the trace, and which must run again."""

import json

import pytest

from orca.trace.commands import shell_commands
from orca.trace.notes import ShellAnswered, ShellRunAgain
from tests.compare.models import checkpoint_after, final_files
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, calls, say
from tests.support.project import Project
from tests.support.runs import record_agent, record_claude, sh

pytestmark = pytest.mark.docker

CONNECT = "python3 -c 'import socket; socket.socket().connect_ex((\"127.0.0.1\", 9))'"
# Each slow command, and why it must run again. The quick ones between them prepare what those need.
STEPS = {
    "sleep 1; date +%N; echo é >&2; mkdir -p __pycache__; touch __pycache__/a.pyc; exit 3": None,
    "sleep 1; mkdir new; date +%N > new/made.txt; echo more >> kept.txt; rm gone.txt": None,
    "sleep 1; mkdir build; echo built > build/out": "it changed build/out",
    "touch build/stale /tmp/stale": "",
    "sleep 1; rm build/stale": "deleted build/stale",
    "sleep 1; rm /tmp/stale": "deleted /tmp/stale",
    "sleep 1; echo set > ~/.toolrc": ".toolrc",
    "sleep 1; git commit -qam Work": "it changed .git/",
    "sleep 1; mkdir empty": "it changed empty",
    "sleep 1; seq 20000": "its output was not kept whole",
    f"sleep 1; {CONNECT}": "it opened a connection",
    "sleep 1; sleep 300 > /dev/null 2>&1 &": "it left a process running",
    "sleep 1; echo waited": "a background job was running",
}
SKIPPABLE = list(STEPS)[:2]
LOOK = "(cat build/out ~/.toolrc; ls -d build/* empty /tmp/stale; git log --format=%s) > seen.txt"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("fast"))
    project.write({"kept.txt": "kept\n", "gone.txt": "", ".gitignore": "build/\n__pycache__/\n"})
    project.commit()
    return project, record_agent(project, [*map(sh, STEPS), say("Done.")]).json["runId"]


def fork(project, script, run, turn):
    """A fast fork's trace, the first request that it sent, and what orca said."""
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        seq = checkpoint_after(project.trace(run), turn)
        done = project.orca("replay", run, "--json", "--fast", "--from", seq)
    return project.trace(done.json["forkRunId"]), origin.requests[0].json, done.err


def notes(trace, kind):
    """The notes of a kind, by their command."""
    texts = {command.exec.seq: command.text for command in shell_commands(trace)}
    return {texts[note.causes[0]]: note for note in trace.of(kind)}


def output_of(trace, text):
    result = next(command.result for command in shell_commands(trace) if command.text == text)
    return result.exit_code, trace.payload(result)


@pytest.mark.heavy
def test_only_a_command_whose_effects_can_be_restored_is_skipped(recorded):
    project, run = recorded
    trace, _, said = fork(project, [*map(sh, STEPS), sh(LOOK), say("Done.")], run, len(STEPS))

    again = {text: note.reason for text, note in notes(trace, ShellRunAgain).items() if "sleep" in text}
    assert list(notes(trace, ShellAnswered))[:2] == SKIPPABLE, again
    assert list(again) == [text for text, reason in STEPS.items() if reason]
    assert {text: reason for text, reason in again.items() if STEPS[text] not in reason} == {}
    assert output_of(trace, SKIPPABLE[0]) == output_of(project.trace(run), SKIPPABLE[0])  # its time too
    files = final_files(project, trace.run_id)
    assert files.pop("seen.txt").split() == ["built", "set", "build/out", "empty", "Work", "Start"]
    assert files == final_files(project, run)
    assert "--fast answered 2 commands" in said and "files differ" not in said

    second, _, _ = fork(project, [*map(sh, SKIPPABLE), sh(SKIPPABLE[0]), say("Done.")], trace.run_id, 2)
    assert len(second.of(ShellAnswered)) == 2  # and not the same command once the fork is live
    assert shell_commands(second)[-1].result.duration_ms >= 1000


def test_changes_are_not_restored_over_those_of_another_tool(project):
    both = calls(("shell", {"command": "sleep 1; echo 1 >> log"}), ("shell", {"command": "echo 2 >> log"}))
    script = [sh("sleep 1; echo 0 > log"), both, say("Done.")]
    run = record_agent(project, script).json["runId"]
    trace, _, said = fork(project, script, run, 2)
    assert list(notes(trace, ShellAnswered)) == ["sleep 1; echo 0 > log"]
    assert "a turn with other tools" in said and "files differ" not in said
    assert final_files(project, trace.run_id)["log"] == "0\n1\n2\n"
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        flags = (
            "--from",
            checkpoint_after(project.trace(run), 1),
            "--verify",
            "sh -c 'grep 2 log'",
            "--fast",
        )
        (row,) = project.orca("compare", run, "--json", "--models", "claude-haiku-4-5", *flags).json
    assert row["verdict"] == "pass" and len(project.trace().of(ShellAnswered)) == 1
    project.replayed(trace.run_id)  # which runs every command
    assert "--fast is for forks" in project.orca("replay", run, "--fast", code=2).err
    assert "your own files" in project.orca("replay", run, "--fast", "--from", 1, "--in-place", code=2).err


@pytest.mark.slow
def test_a_large_folder_is_looked_through_while_the_model_thinks(project):
    project.write({f"node_modules/p{n // 100}/{n}.js": "" for n in range(6000)})
    script = [sh("sleep 1"), sh("sleep 1; echo 1 > node_modules/p0/0.js", delay=3), say("Done.", delay=3)]
    run = record_agent(project, script).json["runId"]
    trace, _, said = fork(project, script, run, 2)
    assert list(notes(trace, ShellAnswered)) == ["sleep 1"] and "it changed node_modules/p0/0.js" in said


@pytest.mark.agents
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_gets_the_recorded_output_and_files(project, agent):
    project.write({"sub/a.txt": ""})
    project.commit()
    skipped = ["sleep 1; echo tested $(date +%N)", "sleep 1; date +%N > made.txt"]
    commands = [*skipped, "sleep 1; cd sub", "pwd"]
    if agent == "claude":
        script = [*(call("Bash", {"command": command}) for command in commands), say("Done.")]
        run = record_claude(project, script).json["runId"]
    else:
        codes = (f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))" for command in commands)
        script = [*(call("exec", code) for code in codes), say("Done.")]
        project.on_path(agents.codex_bin())
        with ScriptedOrigin(script) as origin:
            project.use(origin)
            run = project.orca("record", "codex", "--json", "--", "exec", "Test it").json["runId"]
    trace, sent, said = fork(project, script, run, len(commands))

    # Claude Code stays in the folder that a command leaves it in, and Codex does not.
    expected = skipped if agent == "claude" else commands[:3]
    assert [text for text in notes(trace, ShellAnswered) if "sleep" in text] == expected, said
    printed = output_of(project.trace(run), skipped[0])[1]["stdout"].strip()
    assert printed in json.dumps(sent) and output_of(trace, "pwd") == output_of(project.trace(run), "pwd")
    assert final_files(project, trace.run_id) == final_files(project, run) and "files differ" not in said
