"""Edits that the user makes during a run are replayed at their moment, and the agent's work never is."""

import json
import subprocess
import time

import pytest

from orca.trace.events import Divergence, FsChange
from tests.support import agents
from tests.support.git_steps import place, tool_outputs
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.runs import AGENT, CLAUDE_FLAGS, record_agent, sh

pytestmark = pytest.mark.docker

PAUSE = 1.5
"""How long the user takes to make an edit. orca needs a fraction of that to see that the sandbox is idle."""


def while_thinking(act, step):
    """A step of the model's, before which the user does something."""

    def think(ask):
        time.sleep(PAUSE)
        act()
        return step

    return think


def users_changes(trace):
    return [(change.path, change.status) for change in trace.of(FsChange) if change.by_user]


def test_an_edit_while_the_model_thinks_is_replayed_forked_and_named(project):
    def edit():
        with (project.dir / "notes.txt").open("a") as notes:
            notes.write("user\n")
        (project.dir / "old.txt").unlink()
        place(project.dir, {"new/run.sh": "#!/bin/sh\necho ran\n"})

    project.write({"notes.txt": "start\n", "old.txt": "old\n"})
    script = [
        sh("echo before >> notes.txt; cat notes.txt; sleep 100 >/dev/null 2>&1 &"),
        while_thinking(edit, sh("echo after >> notes.txt; cat notes.txt; new/run.sh; ls old.txt")),
        say("Done."),
    ]
    run = record_agent(project, script).json["runId"]
    recorded = project.trace(run)
    assert "start\nbefore\nuser\nafter\nran\n" in tool_outputs(recorded)[1]
    assert users_changes(recorded) == [
        ("new/run.sh", "added"),
        ("notes.txt", "modified"),
        ("old.txt", "deleted"),
    ]

    replay = project.trace(project.replayed(run)["traceRunId"])
    assert tool_outputs(replay) == tool_outputs(recorded)
    assert users_changes(replay) == users_changes(recorded)

    with ScriptedOrigin(say("Live.")) as origin:
        project.use(origin)
        seq = recorded.exchanges()[2].request.seq
        fork = project.orca("replay", run, "--from", seq, "--json").json["forkRunId"]
    assert tool_outputs(project.trace(fork)) == tool_outputs(recorded)

    changes = project.orca("blame", run, "notes.txt", "--json").json["changes"]
    assert [(change["byUser"], len(change["causes"])) for change in changes] == [
        (False, 1),
        (True, 0),
        (False, 1),
    ]
    assert "The user made this edit" in project.orca("blame", run, "notes.txt").out
    assert "deleted by the user" in project.orca("show", run).out


def test_the_agents_work_is_never_restored_as_the_users(project, tmp_path):
    """Each writer works only while the tool in the mount says so, which it does not in the replay."""
    place(tmp_path / "tools", {"works": "#!/bin/sh\n"})
    works = tmp_path / "tools" / "works"
    writer = f"import os, time; ok = not os.system('{works}'); time.sleep(0.7); ok and open('idle.txt', 'w')"
    project.write({"shared.txt": ""})
    script = [
        sh(f'python3 -c "{writer}; time.sleep(100)" >/dev/null 2>&1 &'),
        sh(f"(sleep 0.7; {works} && echo > job.txt) >/dev/null 2>&1 &", delay=PAUSE),
        sh(f"sleep 0.7; {works} && echo agent >> shared.txt; sleep 0.7; true", delay=PAUSE),
        while_thinking(lambda: project.write({"shared.txt": "agent\nuser\n"}), say("Done.")),
    ]
    run = record_agent(project, script, "--mount", works.parent).json["runId"]
    assert {"idle.txt", "job.txt"} <= set(project.contents())
    assert users_changes(project.trace(run)) == [("shared.txt", "modified")]

    works.write_text("#!/bin/sh\nexit 1\n")
    result = project.orca("replay", run, "--json", code=1).json
    assert result["filesDiffer"] == ["idle.txt", "job.txt", "shared.txt"]
    details = [event.detail for event in project.trace(result["traceRunId"]).of(Divergence)]
    assert any("the user's edit to shared.txt was left out" in detail for detail in details)


def test_what_the_agents_own_process_writes_while_it_waits_is_its_own(project):
    timer = "import threading; threading.Timer(0.8, lambda: open('own.txt', 'w')).start()\n"
    project.write({"main.py": timer + AGENT.read_text()})
    with ScriptedOrigin(say("Done.", delay=PAUSE + 0.5)) as origin:
        project.use(origin)
        project.orca("record", "generic-openai", "--", "python3", "main.py", "Go")
    assert [(change.path, change.by_user) for change in project.trace().of(FsChange)] == [("own.txt", False)]


@pytest.mark.agents
def test_claude_code_reads_a_file_that_the_user_saved_between_two_prompts(project):
    def prompt(text):
        process.stdin.write(json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n")
        process.stdin.flush()
        assert any(json.loads(line)["type"] == "result" for line in process.stdout)

    project.write({"plan.txt": "first plan\n"})
    project.commit()
    project.on_path(agents.claude_bin())
    read = call("Bash", {"command": "cat plan.txt"})
    streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    with ScriptedOrigin([read, say("Read."), read, say("Read again.")]) as origin:
        project.use(origin)
        words = ["record", "claude", "--", "-p", *streams, *CLAUDE_FLAGS]
        with project.start(*words, stdin=subprocess.PIPE) as process:
            prompt("Read the plan")
            time.sleep(PAUSE)
            project.write({"plan.txt": "second plan\n"})
            prompt("Read it again")
            process.communicate(timeout=120)
    assert users_changes(project.trace()) == [("plan.txt", "modified")]
    replay = project.trace(project.replayed()["traceRunId"])
    assert [output.split("\n")[0] for output in tool_outputs(replay)] == ["first plan", "second plan"]
