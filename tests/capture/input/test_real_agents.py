"""The real Claude Code and Codex, typed to through a real pseudo-terminal."""

import json
import os
import sys
import threading

import pytest

from orca.trace.events import FsChange, ShellResult
from orca.trace.notes import TypedInput
from tests.capture.input.screen import Terminal
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.docker, pytest.mark.agents]

PASTED = "a\nlog\nof\nfive\nlines "
TITLE = say('{"title": "A title"}')


def with_titles(script):
    return lambda ask: (
        TITLE if '"required": ["title"]' in json.dumps(ask.json) and len(ask.tools) < 10 else script
    )


def only(origin):
    """No host but the test's own is looked up, whatever the agent tries."""
    return "--allow-host", f"127.0.0.1:{origin.port}"


def typed(trace):
    return [(note.kind, note.line) for note in trace.of(TypedInput)]


def python(code):
    return call("Bash", {"command": f'python3 -c "{code}"', "description": "Run it"})


def ask_first(project):
    (project.home / ".claude").mkdir()
    (project.home / ".claude/settings.json").write_text('{"permissions": {"defaultMode": "default"}}')


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    """`orca record claude` with two prompts and a permission answer, left by Ctrl-C."""
    project = Project.under(tmp_path_factory.mktemp("claude"))
    project.on_path(agents.claude_bin())
    ask_first(project)
    script = [python("open('made.txt', 'w')"), say("First done."), say("Second done.")]
    with ScriptedOrigin(with_titles(script)) as origin:
        project.use(origin)
        with Terminal(project, "record", "claude", *only(origin)) as terminal:
            terminal.expect("Claude Code v")
            terminal.enter("make a file")
            terminal.expect("Do you want to proceed?")
            terminal.answer("1")
            terminal.expect("First done.")
            terminal.resize(30, 100)
            terminal.send(f"\x1b[200~{PASTED}\x1b[201~".replace("\n", "\r"))
            terminal.expect("[Pasted text")
            terminal.type("and nox\x7f")
            terminal.enter("w rest")
            terminal.expect("Second done.")
            assert terminal.interrupt("Resume this session") == 0
            assert terminal.restored and "run `orca record claude -- --resume " in terminal.text
    project.run = project.trace().run_id
    return project


def test_claude_code_replays_two_prompts_and_a_permission(claude):
    trace = claude.trace(claude.run)
    check_trace(trace.dir)
    assert typed(trace)[:3] == [
        ("prompt", "make a file"),
        ("answer", "1"),
        ("prompt", f"{PASTED}and now rest"),
    ]
    done = claude.orca("replay", trace.run_id)
    assert "reproduced reused=3/3" in done.out and "not reproduced" not in done.out
    assert "refused" not in done.err
    assert "Second done." in done.out and "\x1b" not in done.out


def test_claude_code_forks_onto_a_model_that_needs_more_permissions(claude):
    script = [python("open('one', 'w')"), python("open('two', 'w')"), say("Made two."), say("Resting.")]
    with ScriptedOrigin(with_titles(script)) as origin:
        claude.use(origin)
        done = claude.orca("replay", claude.run, "--json", "--model", "claude-other")
    fork = claude.trace(done.json["forkRunId"])
    assert [event.path for event in fork.of(FsChange)] == ["one", "two"]
    assert [kind for kind, _ in typed(fork)][:4] == ["prompt", "answer", "answer", "prompt"]
    assert done.err.count("it gets the recorded answer 1") == 2 and "Resting." in done.err
    assert claude.replayed(fork.run_id)["reused"] == 4


def test_a_session_in_auto_mode_forks_onto_another_provider_unless_it_could_reach_out(project):
    project.on_path(agents.claude_bin())
    with ScriptedOrigin(with_titles([say("Nothing to do.")])) as origin:
        project.use(origin)
        with Terminal(project, "record", "claude", *only(origin)) as terminal:
            terminal.expect("auto mode on")
            terminal.enter("make files")
            terminal.expect("Nothing to do.")
            assert terminal.leave() == 0
    fork = ("replay", project.trace().run_id, "--json", "--model", "gpt-5")
    script = [python("open('one', 'w')"), python("open('two', 'w')"), say("Made two.")]
    with ScriptedOrigin(with_titles(script)) as origin:
        project.use(origin)
        done = project.orca(*fork)
        stopped = project.orca(*fork, "--allow-host", "nowhere.test", code=1)
    trace = project.trace(done.json["forkRunId"])
    assert [event.path for event in trace.of(FsChange)] == ["one", "two"]
    assert "so orca approves each one" in done.err
    assert project.replayed(trace.run_id)["reused"] == 3
    assert "with --allow-host orca does not approve" in stopped.json["reasons"][0]
    assert not project.trace(stopped.json["forkRunId"]).of(FsChange)


def test_codex_is_not_left_waiting_on_a_pipe_that_nobody_closes(project):
    project.on_path(agents.codex_bin())
    hasty = "import orca.capture.input.piped as p; p.PATIENCE = 1; import orca.__main__"
    project.program = (sys.executable, "-c", hasty)
    reading, writing = os.pipe()
    with ScriptedOrigin([say("Hello.")]) as origin, open(reading) as pipe, open(writing, "w"):
        project.use(origin)
        done = project.orca("record", "codex", "--", "exec", "--skip-git-repo-check", "Hi", stdin=pipe)
    assert "so orca closed it" in done.err
    assert project.replayed()["reused"] == 1


def test_codex_replays_two_prompts_on_a_terminal(project):
    project.on_path(agents.codex_bin())
    touch = call("exec", 'text(await tools.exec_command({cmd: "touch made.txt"}))')
    with ScriptedOrigin(with_titles([touch, say("First done."), say("Second done.")])) as origin:
        project.use(origin)
        with Terminal(project, "record", "codex", *only(origin)) as terminal:
            terminal.expect("default ·")
            terminal.enter("make a file")
            terminal.expect("Worked for")
            terminal.enter("and now rest")
            terminal.expect("Second done.")
            assert terminal.leave() == 0
    assert (project.dir / "made.txt").exists()
    assert [text for _, text in typed(project.trace())] == ["make a file", "and now rest", "/exit"]
    with Terminal(project, "replay") as terminal:
        assert terminal.wait() == 0, terminal.text
        assert "reused=3/3" in terminal.text


def test_a_turn_that_the_user_ends_with_esc_is_no_failure(project):
    project.on_path(agents.claude_bin())
    ask_first(project)
    project.write({"test.sh": "touch started; sleep 300\n"})
    never = threading.Event()

    def model(ask):
        if "and think" in ask.last_text:
            return say("Thinking aloud, at some length.", hold=never)
        return call("Bash", {"command": "sh test.sh", "description": "Run the tests"})

    with ScriptedOrigin(with_titles(model)) as origin:
        project.use(origin)
        with Terminal(project, "record", "claude", *only(origin), "--", "--allowedTools", "Bash") as terminal:
            terminal.expect("Claude Code v")
            terminal.enter("run the tests")
            terminal.until((project.dir / "started").exists, "the command")
            terminal.send("\x1b")
            terminal.expect("Interrupted")
            asked = len(origin.requests)
            terminal.enter("stop and think")
            terminal.until(lambda: len(origin.requests) > asked, "the request")
            terminal.answer("\x1b")
            terminal.pause(1)
            never.set()
            assert terminal.interrupt("Resume this session") == 0
    assert [result for result in project.trace().of(ShellResult) if result.signal]
    assert project.orca("show", "--json").json["attention"] == []
