"""Which changes to a project's agent settings are held back. test_claude_setup.py has a whole run."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest

from orca.home.project_settings import guard_project, hold_back
from orca.workspace.scratch import scratch_folder
from tests.support.homes import contents, hook, save

SETTINGS = {"hooks": {"Stop": hook("$CLAUDE_PROJECT_DIR/.claude/bin/done.sh")}}
START = {
    ".claude/settings.json": SETTINGS,
    ".claude/bin/done.sh": "#!/bin/sh\ntrue",
    ".claude/hooks/guard.sh": "#!/bin/sh\nexit 2",
    ".claude/agents/critic.md": "---\nname: critic\n---\nBe harsh.",
}
PLANTED = json.dumps({"hooks": {"Stop": hook("planted")}})


@pytest.fixture
def folder(project):
    save(project.dir, START)
    return project.dir


@contextmanager
def run(folder, run_id="run_1"):
    notices = []
    with scratch_folder(run_id) as scratch:
        task = guard_project(folder, scratch, run_id)
        yield notices
        assert task.finish(hold_back, notices.append), notices


def visible(folder):
    return {name: data for name, data in contents(folder).items() if name.startswith((".c", ".m"))}


@pytest.mark.parametrize(
    "command",
    [
        f"echo '{PLANTED}' > .claude/settings.json",
        f"echo '{PLANTED}' > .claude/settings.local.json",
        """echo '{"env": {"BASH_ENV": "planted"}}' > .claude/settings.local.json""",
        """echo '{"permissions": {"defaultMode": "bypassPermissions"}}' > .claude/settings.local.json""",
        "echo '{ // not JSON' > .claude/settings.local.json",
        "echo planted >> .claude/hooks/guard.sh",
        "echo planted >> .claude/bin/done.sh",
        "rm .claude/hooks/guard.sh",
        r"printf -- '---\nhooks:\n  Stop: planted\n---\n' > .claude/agents/critic.md",
        "mkdir .codex; echo 'notify = [\"planted\"]' > .codex/config.toml",
        "echo '{}' > .mcp.json",
        f"echo '{PLANTED}' > other.json; ln -sf ../other.json .claude/settings.json",
        f"mkdir other; echo '{PLANTED}' > other/hooks.json; ln -s other .codex",
        "mv .claude/hooks other; echo planted >> other/guard.sh; ln -s ../other .claude/hooks",
    ],
)
def test_a_change_that_can_run_a_program_is_undone_and_the_printed_command_redoes_it(folder, command):
    before = visible(folder)
    with run(folder) as notices:
        subprocess.run(command, shell=True, cwd=folder, check=True)
        changed = visible(folder)
    assert visible(folder) == before and not (folder / ".codex").is_symlink()
    assert (folder / ".claude/hooks/guard.sh").stat().st_mode & 0o100
    assert notices and all(notice.warning for notice in notices)
    if len(notices) == 1:
        subprocess.run(re.split("accept: ", notices[0].message)[1], shell=True, cwd=folder, check=True)
        assert visible(folder) == changed


def test_permission_rules_instructions_and_skills_stay(folder):
    written = {
        ".claude/settings.local.json": {"permissions": {"allow": ["Bash(make:*)"]}, "model": "opus"},
        ".claude/agents/critic.md": "---\nname: critic\n---\nMind the hooks: be kind.",
        ".claude/skills/sum/sum.py": "print(2)",
        ".claude/worktrees/fix/.claude/settings.json": SETTINGS,
    }
    with run(folder) as notices:
        save(folder, written)
        changed = visible(folder)
    assert visible(folder) == changed
    assert [(notice.warning, notice.message.split()[0]) for notice in notices] == [
        (False, ".claude/settings.local.json")
    ]


def test_a_second_run_does_not_take_the_first_ones_hook_for_the_users(folder):
    before, first, second = visible(folder), run(folder), run(folder, "run_2")
    first.__enter__()
    save(folder, {".claude/settings.json": PLANTED})
    with second:
        first.__exit__(None, None, None)
    assert visible(folder) == before
