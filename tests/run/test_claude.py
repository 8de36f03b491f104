"""The main job, with the real Claude Code in a real container."""

import pytest

from orca.trace.commands import shell_commands
from orca.trace.events import FsChange, FsSnapshot, ToolCallEvent
from tests.support.installs import unprivileged_project
from tests.support.origin import call, say
from tests.support.project import KEY
from tests.support.runs import CALC, claude_fix, record_claude
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker


@pytest.fixture
def dirty(project):
    project.write(CALC | {"notes.md": "old\n", ".gitignore": "__pycache__/\n"})
    project.commit()
    project.write({"notes.md": "changed\n", "staged.txt": "staged\n", "untracked.txt": "new\n"})
    project.git("add", "staged.txt")
    return project


def final_tree(project, run):
    return project.trace(run).of(FsSnapshot)[-1].attrs["tree"]


@pytest.mark.parametrize("replays", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_every_replay_of_a_fix_is_reproduced(dirty, replays):
    run = record_claude(dirty, claude_fix(dirty)).json["runId"]
    trace = dirty.trace(run)
    check_trace(trace.dir)
    assert "a + b" in (dirty.dir / "calc.py").read_text()
    assert [event.attrs["name"] for event in trace.of(ToolCallEvent)] == ["Read", "Bash", "Edit"]
    (check,) = shell_commands(trace)
    assert (check.text, check.result.attrs["exit_code"], check.call.turn) == ("python3 check.py", 1, 2)
    (edit,) = (event for event in trace.of(FsChange) if event.attrs["path"] == "calc.py")
    assert (edit.turn, edit.attrs["insertions"], edit.attrs["deletions"]) == (3, 1, 1)
    assert not any(KEY.encode() in path.read_bytes() for path in trace.dir.rglob("*") if path.is_file())

    before = dirty.contents()
    for _ in range(replays):
        result = dirty.replayed("last", "--sandbox")
        assert (result["runId"], result["reused"], result["liveCalls"]) == (run, 4, 0)
        assert final_tree(dirty, result["traceRunId"]) == final_tree(dirty, run)
    assert dirty.contents() == before


def test_large_output_a_background_job_and_a_subagent_replay(dirty):
    helper = [call("Bash", {"command": "cat calc.py"}), say("It subtracts.")]
    main = [
        call("Bash", {"command": "seq 1 40000"}),
        call("Bash", {"command": "sleep 1; echo built > built.txt", "run_in_background": True}),
        call(
            "Agent",
            {"description": "Inspect", "prompt": "INSPECT calc.py", "subagent_type": "general-purpose"},
        ),
        call("Bash", {"command": "sleep 2; cat built.txt"}),
        say("All done."),
    ]
    record_claude(dirty, lambda ask: helper if "INSPECT" in ask.texts[0] else main)
    assert {"cat calc.py", "seq 1 40000"} <= {command.text for command in shell_commands(dirty.trace())}
    assert (dirty.dir / "built.txt").read_text() == "built\n"
    for _ in range(3):
        assert dirty.replayed()["reused"] >= 7


def test_a_replay_on_another_date_is_reproduced_and_says_so(dirty):
    # These two zones are 26 hours apart, so their dates always differ.
    record_claude(dirty, claude_fix(dirty), "--env", "TZ=Etc/GMT+12")
    done = dirty.orca("replay", "--json", "--env", "TZ=Etc/GMT-14")
    assert done.json["reproduced"] and done.json["divergences"] > 0
    assert "(date)" in done.err
    assert not dirty.orca("replay", "--json", "--strict", "--env", "TZ=Etc/GMT-14", code=1).json["unmatched"]


@pytest.mark.heavy
def test_it_works_for_a_user_who_is_not_root():
    with unprivileged_project() as project:
        project.write(CALC)
        project.commit()
        record_claude(project, claude_fix(project))
        assert (project.dir / "calc.py").stat().st_uid == project.user
        assert project.replayed()["reused"] == 4


def test_a_run_that_prints_its_environment_is_reproduced(project):
    record_claude(project, [call("Bash", {"command": "env | sort", "description": "Look"}), say("Seen.")])
    assert project.replayed()["reused"] == 2
