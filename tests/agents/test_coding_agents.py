"""Each real coding agent fixes a bug in the sandbox, and the run is reproduced without the origin."""

import json

import pytest

from orca.trace.commands import shell_commands
from orca.trace.events import FsChange, ModelRequest
from tests.support.origin import call, say
from tests.support.runs import claude_fix

pytestmark = [pytest.mark.agents, pytest.mark.docker]

TASK = "Fix add() in calc.py"
CHECK = "python3 check.py"
PATCH = "*** Begin Patch\n*** Update File: calc.py\n@@\n-    return a - b\n+    return a + b\n*** End Patch\n"
CODE_MODE = [
    call("exec", f'text(await tools.exec_command({{cmd: "{CHECK}"}}))', thinking="See it fail."),
    call("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))"),
    call("exec", f'text(await tools.exec_command({{cmd: "{CHECK}"}}))'),
    say("Fixed add()."),
]
PLAIN_TOOLS = [
    call("exec_command", {"cmd": CHECK}, thinking="See it fail."),
    call("apply_patch", PATCH),
    call("exec_command", {"cmd": CHECK}),
    say("Fixed add()."),
]


def checks(trace):
    """The exit code of each run of the check."""
    return [c.result.attrs["exit_code"] for c in shell_commands(trace) if c.text == CHECK]


def changed(trace):
    return {event.attrs["path"] for event in trace.of(FsChange)}


def first_request(trace):
    return trace.body(next(e for e in trace.of(ModelRequest) if not e.side))


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("flags", "script"), [([], CODE_MODE), (["-m", "gpt-5.5"], PLAIN_TOOLS)], ids=["code mode", "plain tools"]
)
@pytest.mark.parametrize("replays", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_every_replay_of_codex_is_reproduced(calc, record, flags, script, replays):
    trace = record("codex", script, "codex", "--", "exec", *flags, TASK)
    assert (checks(trace), changed(trace)) == ([1, 0], {"calc.py"})
    assert [calc.replayed(trace.run_id)["reused"] for _ in range(replays)] == [4] * replays


def test_codex_gets_the_users_settings(calc, record):
    save(calc.home / ".codex/config.toml", 'model = "gpt-5.5"\n')
    save(calc.home / ".codex/AGENTS.md", "Answer in Frisian.")
    trace = record("codex", PLAIN_TOOLS, "codex", "--", "exec", TASK)
    assert "Answer in Frisian." in first_request(trace)
    (calc.home / ".codex/config.toml").unlink()
    assert calc.replayed()["reused"] == 4


def test_claude_code_gets_the_users_settings_less_their_secrets(calc, record):
    settings = {
        "model": "claude-sonnet-4-5",
        "permissions": {"allow": ["Bash", "Read", "Edit"]},
        "env": {"SHIP_TO": "Harlingen", "DEPLOY_TOKEN": "hunter2"},
    }
    save(calc.home / ".claude/settings.json", json.dumps(settings))
    save(calc.home / ".claude/CLAUDE.md", "Answer in Frisian.")
    script = [call("Bash", {"command": "echo [$SHIP_TO] [$DEPLOY_TOKEN]"}), *claude_fix(calc)]
    trace = record("claude", script, "claude", "--", "-p", TASK)
    assert {event.attrs["model"] for event in trace.of(ModelRequest)} == {"claude-sonnet-4-5"}
    assert "Answer in Frisian." in first_request(trace)
    assert "[Harlingen] []" in trace.body(trace.of(ModelRequest)[1])
    assert (checks(trace), changed(trace)) == ([1], {"calc.py"})
    (calc.home / ".claude/settings.json").unlink()
    assert calc.replayed()["reused"] == 5


def test_aider(calc, record):
    def edit(old, new):
        block = f"<<<<<<< SEARCH\n    return {old}\n=======\n    return {new}\n>>>>>>> REPLACE"
        # In less time, Python could take the second edit for the first and run its cached bytecode.
        return say(f"calc.py\n```python\n{block}\n```\n", delay=1)

    def model(ask):
        if "commit messages" in ask.system:
            return say("fix: mend add()")
        return edit("a * b", "a + b") if "is wrong" in ask.last_text else edit("a - b", "a * b")

    save(calc.home / ".aider.conf.yml", f"model: gpt-4o\nauto-test: true\ntest-cmd: {CHECK}\n")
    trace = record("aider", model, "aider", "--", "--yes-always", "--message", TASK, "calc.py")
    assert checks(trace) == [1, 0]
    assert "a + b" in (calc.dir / "calc.py").read_text()
    (calc.home / ".aider.conf.yml").unlink()
    assert calc.replayed()["reused"] == 4


@pytest.mark.parametrize(
    "launch",
    [["mini-swe-agent", "--"], ["generic-openai", "--env", "MSWEA_CONFIGURED=true", "--", "mini"]],
    ids=["own adapter", "generic"],
)
def test_mini_swe_agent(calc, record, launch):
    commands = [CHECK, "sed -i 's/a - b/a + b/' calc.py", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    script = [call("bash", {"command": command}) for command in commands]
    launch = [
        "--env",
        "MSWEA_COST_TRACKING=ignore_errors",
        *launch,
    ]  # with this LiteLLM, it crashes otherwise
    trace = record("mini-swe-agent", script, *launch, "-m", "gpt-4o", "-y", "--exit-immediately", "-t", TASK)
    assert (checks(trace), changed(trace)) == ([1], {"calc.py"})
    assert calc.replayed()["reused"] == 3
