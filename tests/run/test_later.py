"""A run replays after its history was pruned, its agent updated and its settings changed."""

import json
import shutil

import pytest

from orca.trace.events import ModelRequest
from tests.support import agents
from tests.support.git_steps import git_user, on_host, place, record_steps, tool_outputs
from tests.support.origin import ScriptedOrigin, say

pytestmark = pytest.mark.docker

LEAK = "the-old-password"
PURGE = """
git checkout -q --orphan fresh && git commit -qm Fresh && git branch -qD main side && git stash clear
git reflog expire --expire=now --all && git gc -q --prune=now
"""
# It stands in for Claude Code: what it prints comes from its own install and from the user's settings.
AGENT = '#!/bin/sh\necho {version} "$(cat "${{0%/*}}/claude-data" ~/.claude/CLAUDE.md)" > seen.txt\n'


def test_history_that_was_pruned_or_deleted_is_kept_until_it_is_scrubbed(tmp_path):
    project = git_user(tmp_path)
    project.write({"a.txt": LEAK})
    project.commit()
    on_host(
        project,
        """echo two > a.txt; git commit -qam Two; git gc -q
        git switch -qc side; echo side > a.txt; git commit -qam Side; git switch -q main
        echo stashed > a.txt; git stash -q""",
    )
    steps = record_steps(project, {"log": "git log --all --format='%H %s'; git show side:a.txt stash:a.txt"})
    assert steps["log"].endswith("side\nstashed\n")

    for change in (PURGE, "rm -rf .git"):
        on_host(project, change)
        replay = project.replayed(steps.run_id)["traceRunId"]
        assert tool_outputs(project.trace(replay)) == [steps["log"]]
    project.replayed(replay)

    project.orca("scrub", steps.run_id, "--match", LEAK, "--rewrite-fs")
    assert "no longer a git repository" in project.orca("replay", steps.run_id, code=1).err


def test_the_first_reason_is_what_the_replay_went_without(project):
    project.write({".gitignore": "data\ndist\n", "data/big": "x" * (2 << 20), "dist/small": "small\n"})
    project.commit()
    steps = record_steps(project, {"list": "git log --format=%s; ls"}, "--keep-limit", "1m")
    first = project.orca("replay", steps.run_id, "--json", code=1).json["reasons"][0]
    assert first == "the replay lacks data (over --keep-limit); record again, with a higher --keep-limit"

    shutil.rmtree(project.dir / ".orca/store/chunks")
    result = project.orca("replay", steps.run_id, "--json", code=1).json
    assert result["reasons"][0].startswith("the replay lacks") and "the ignored files" in result["reasons"][0]


def test_the_recorded_program_and_settings_are_used_after_both_changed(project, tmp_path):
    tools, programs = tmp_path / "tools", project.home / ".local/state/orca/programs"
    place(tools, {"claude": AGENT.format(version=1), "claude-data": "old\n"})
    place(project.home, {".claude/CLAUDE.md": "Be brief.\n"})
    project.on_path(tools)
    run = project.orca("record", "claude", "--json").json["runId"]
    assert project.contents() == {"seen.txt": b"1 old\nBe brief.\n"}

    place(tools, {"claude": AGENT.format(version=2), "claude-data": "new\n"})
    place(project.home, {".claude/CLAUDE.md": "Ramble.\n"})
    replay = project.replayed(run)["traceRunId"]
    shutil.rmtree(tools)
    project.replayed(replay)

    place(tools, {"claude": AGENT.format(version=2), "claude-data": "new\n"})
    (copy,) = programs.glob("*/files/claude")
    copy.write_text("#!/bin/sh\n")
    done = project.orca("replay", run, "--json", code=1)
    assert "the agent's program" in done.json["leftOut"] and done.json["filesDiffer"] == ["seen.txt"]

    project.orca("gc", "--keep", "0")
    assert not list(programs.iterdir())


@pytest.mark.agents
def test_claude_code_keeps_its_default_model_through_an_update(project, tmp_path):
    project.on_path(agents.claude_bin())
    with ScriptedOrigin(say("Hello.")) as origin:
        project.use(origin)
        run = project.orca("record", "claude", "--json", "--", "-p", "Hello").json["runId"]
    models = " ".join(f"ANTHROPIC_DEFAULT_{tier}_MODEL=claude-next" for tier in ("OPUS", "SONNET"))
    place(tmp_path / "new", {"claude": f'#!/bin/sh\n{models} exec {agents.claude_bin()}/claude "$@"\n'})
    place(project.home, {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_MODEL": "claude-next"}})})
    project.on_path(tmp_path / "new")
    project.replayed(run)
    today = project.orca("replay", run, "--in-place", "--json", code=1).json["traceRunId"]
    assert "claude-next" in {request.model for request in project.trace(today).of(ModelRequest)}
