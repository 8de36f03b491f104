"""A task is typed to the real Claude Code, in a published project that has a pre-commit hook."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests.capture.input.screen import Terminal
from tests.capture.input.test_real_agents import ask_first, with_titles
from tests.support import agents
from tests.support.git_steps import on_host
from tests.support.homes import bash
from tests.support.installs import uv
from tests.support.origin import ScriptedOrigin, call, say

pytestmark = [pytest.mark.docker, pytest.mark.agents, pytest.mark.slow]

QUESTION, FINISHED = "Do you want to", "Both commits are made."
PRE_COMMIT = """
repos:
  - repo: local
    hooks:
      - {id: pyflakes, name: pyflakes, entry: .venv/bin/pyflakes, language: system, files: ^inflection/.*py$}
"""


def unpack(project, *download):
    """Fill the project from the source archive that the command saves beside it."""
    subprocess.run(download, cwd=project.dir.parent, check=True, capture_output=True)
    [archive] = project.dir.parent.glob("*gz")
    subprocess.run(
        ["tar", "xf", archive, "--strip-components=1", "--no-same-owner"], cwd=project.dir, check=True
    )


def inflection(project):
    """With a virtual environment, and the pre-commit framework running pyflakes."""
    only_source = ("--no-deps", "--no-binary", "inflection")
    unpack(project, sys.executable, "-m", "pip", "download", *only_source, "inflection==0.5.1")
    uv("venv", "--python", agents.SYSTEM_PYTHON, project.dir / ".venv")
    uv(
        "pip",
        "install",
        "--python",
        project.dir / ".venv/bin/python",
        "-r",
        agents.PINS / "python-project.txt",
    )
    project.write({".pre-commit-config.yaml": PRE_COMMIT, ".gitignore": ".venv\n__pycache__\n"})
    project.commit()
    on_host(project, ".venv/bin/pre-commit install")


def minimist(project):
    """With its test runner in node_modules, and husky running the tests."""
    if not shutil.which("npm", path=project.env["PATH"]):
        pytest.skip("needs the system's npm")
    unpack(project, "npm", "pack", "minimist@1.2.8")
    for words in ("pkg delete devDependencies", "install --ignore-scripts -D tape@5.12.0 husky@9.1.7"):
        subprocess.run(["npm", *words.split()], cwd=project.dir, check=True, capture_output=True)
    hook = "npx tape 'test/*.js' | grep -A1 '^not ok' && exit 1\nexit 0\n"
    project.write(
        {".husky/pre-commit": hook, ".gitignore": "node_modules\n", ".npmrc": "update-notifier=false\n"}
    )
    project.commit()
    on_host(project, "npx husky")


@dataclass
class Task:
    """The model's first edit turns `old` into `flawed`, which the hook rejects with `complaint`."""

    prepare: Callable
    path: str
    old: str
    flawed: str
    sound: str
    complaint: str
    tests: str
    passed: str


TASKS = [
    Task(
        inflection,
        "inflection/__init__.py",
        old="def dasherize(",
        flawed="def is_plural(word):\n    return pluralize(wrod) == word\n\n\ndef dasherize(",
        sound="def is_plural(word):\n    return pluralize(word) == word\n\n\ndef dasherize(",
        complaint="undefined name 'wrod'",
        tests=".venv/bin/pytest -q 2>&1 | tail -1",
        passed=" passed in ",
    ),
    Task(
        minimist,
        "index.js",
        old="(/^0x[0-9a-f]+$/i)",
        flawed="(/^0b[01]+$/i)",
        sound="(/^0x[0-9a-f]+$|^0b[01]+$/i)",
        complaint="not ok",
        tests="npx tape 'test/*.js' | tail -3",
        passed="# ok",
    ),
]


def model(task, path):
    """Each step is taken only if the last tool's result has the text that stands beside it."""
    commit = f"git add {task.path} && git commit -m 'Add the feature'"
    plan = [
        ("", bash(task.tests)),
        (task.passed, call("Read", {"file_path": path})),
        (task.old, call("Edit", {"file_path": path, "old_string": task.old, "new_string": task.flawed})),
        ("updated", bash(f"git switch -c feature && {commit}")),
        (
            task.complaint,
            call("Edit", {"file_path": path, "old_string": task.flawed, "new_string": task.sound}),
        ),
        ("updated", bash(commit)),
        ("[feature ", bash("git switch main && echo Planned > PLAN && git add PLAN && git commit -m Plan")),
        ("[main ", say(FINISHED)),
    ]

    def answer(ask):
        expected, step = plan[min(len(ask.tool_results), len(plan) - 1)]
        seen = "".join(ask.tool_results[-1:])
        return step if expected in seen else say(f"I am stuck on: {json.dumps(seen)}")

    return with_titles(answer)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.prepare.__name__)
def test_each_commit_is_on_its_branch_and_the_users_own_edit_is_still_there(project, task):
    task.prepare(project)
    project.write({"LICENSE": "Half rewritten by the user.\n"})
    project.on_path(agents.claude_bin())
    ask_first(project)
    project.orca("config", "set", "allow-host", "nowhere.test")  # so that the agent reaches only its model
    with (
        ScriptedOrigin(model(task, str(project.dir / task.path))) as origin,
        Terminal(project, "record", "claude", "--upstream-anthropic", origin.url) as terminal,
    ):
        terminal.expect("Claude Code v")
        terminal.enter("add the feature on a branch, and a plan on main")
        while FINISHED not in terminal.text:
            terminal.until(lambda: any(w in terminal.text for w in (QUESTION, FINISHED, "stuck")), "a step")
            assert "stuck" not in terminal.text
            if QUESTION in terminal.text:
                asked = len(origin.requests)
                terminal.answer("1")
                terminal.until(lambda asked=asked: len(origin.requests) > asked, "the tool's result")
                terminal.until(lambda: not terminal.read(0.2), "the screen to settle")
        assert terminal.leave() == 0
        assert "warning" not in terminal.text.partition(FINISHED)[2]
    assert project.git("log", "--format=%s", "main") == "Plan\nStart\n"
    assert project.git("log", "--format=%s", "feature") == "Add the feature\nStart\n"
    assert task.sound in project.git("show", f"feature:{task.path}")
    assert project.git("status", "--short", "--branch") == "## main\n M LICENSE\n"
    project.replayed()
