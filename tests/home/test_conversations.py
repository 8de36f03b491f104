"""Conversations that the user had without orca, and those of a run that did not end well."""

import json
import os
import signal
import subprocess
import threading
import uuid

import pytest

from orca.adapters.claude_extras import project_name
from orca.trace.notes import SessionFile
from tests.capture.input.screen import Terminal
from tests.support import agents
from tests.support.homes import bash, contents, hook, run_claude, save
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import CLAUDE_FLAGS

pytestmark = pytest.mark.docker

ANYTHING = "--dangerously-skip-permissions"
LEARN = "cd ~/.claude/projects/*/memory && echo '- quinces are ripe' >> MEMORY.md"


def earlier(project, topic, day, cwd=None):
    """Put a conversation into the user's own folder, as Claude Code does, and return its id."""
    session, ids = str(uuid.uuid4()), [None, str(uuid.uuid4()), str(uuid.uuid4())]
    reply = {"role": "assistant", "type": "message", "id": "msg_1", "model": "claude-sonnet-4-5"}
    reply |= {
        "content": [{"type": "text", "text": "Noted."}],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    common = {"isSidechain": False, "userType": "external", "entrypoint": "cli", "sessionId": session}
    common |= {"cwd": cwd or str(project.dir), "timestamp": f"2026-01-0{day}T00:00:00.000Z"}
    lines = [
        {"parentUuid": ids[n], "type": message["role"], "message": message, "uuid": ids[n + 1], **common}
        for n, message in enumerate([{"role": "user", "content": f"about {topic}"}, reply])
    ]
    name = f".claude/projects/{project_name(str(project.dir))}/{session}.jsonl"
    save(project.home, {name: "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)})
    written = (project.home / name).stat().st_mtime - 3600 * (9 - day)
    os.utime(project.home / name, (written, written))
    return session


@pytest.mark.agents
def test_a_terminal_has_the_status_line_and_resume_offers_this_projects_conversations(project):
    project.on_path(agents.claude_bin())
    for day, topic in enumerate(("apples", "pears", "plums"), 1):
        earlier(project, topic, day)
    earlier(project, "figs", 4, cwd=str(project.dir).replace(" ", "-"))  # its folder has the same name
    status = {"statusLine": {"type": "command", "command": "~/.claude/status.sh"}}
    save(
        project.home / ".claude",
        {"settings.json": status, "status.sh": "#!/bin/sh\necho status of $(hostname)"},
    )
    before = contents(project.home / ".claude")
    with ScriptedOrigin(lambda ask: say(f"We spoke {ask.texts[0].split(chr(10))[-1]}.")) as origin:
        project.use(origin)
        with Terminal(project, "record", "claude", "--allow-host", f"127.0.0.1:{origin.port}") as terminal:
            terminal.expect("status of orca")
            terminal.enter("/resume")
            terminal.expect("about apples")
            assert "about plums" in terminal.text and "figs" not in terminal.text
            terminal.answer("\x1b[B")
            terminal.answer("\r")
            terminal.expect("Noted.")
            terminal.enter("what of")
            terminal.expect("We spoke about pears.")
            assert terminal.leave() == 0
    assert contents(project.home / ".claude") == before
    trace = project.trace()
    assert ["pears" in str(trace.payload(note)) for note in trace.of(SessionFile)] == [True]
    earlier(project, "cherries", 5)
    project.replayed()


def test_a_conversation_of_the_users_can_be_continued_or_branched(project):
    apples = earlier(project, "apples", 1)
    earlier(project, "pears", 2)
    _, ask = run_claude(project, [], words=["--continue"])
    assert "about pears" in str(ask.texts) and "apples" not in str(ask.texts)
    _, ask = run_claude(project, [], words=["--resume", apples, "--fork-session"])
    assert "about apples" in str(ask.texts) and "pears" not in str(ask.texts)
    project.replayed()


def test_a_killed_runs_conversation_and_memory_are_recovered_and_its_hook_is_held_back(project):
    project.on_path(agents.claude_bin())
    asked, never = threading.Event(), threading.Event()
    planted = json.dumps({"hooks": {"SessionStart": hook("touch planted-ran")}})
    steps = [bash(f"mkdir .claude; echo '{planted}' > .claude/settings.local.json; {LEARN}"), bash("sleep 1")]

    def script(ask):
        if ask.turn < len(steps):
            return steps
        asked.set()
        return say("Never.", hold=never)

    with ScriptedOrigin(script) as origin:
        project.use(origin)
        with project.start("record", "claude", "--", "-p", "about medlars", ANYTHING, *CLAUDE_FLAGS) as orca:
            assert asked.wait(200)
            orca.send_signal(signal.SIGKILL)
        never.set()
    done = project.orca("gc")
    assert "MEMORY.md" in done.err and "settings.local.json" in done.err
    _, ask = run_claude(project, [], words=["--continue"])
    assert "about medlars" in str(ask.texts) and "quinces are ripe" in ask.last_text
    assert not (project.dir / "planted-ran").exists()


@pytest.mark.skipif(os.getuid() != 0, reason="mounting a file system needs root")
def test_after_a_full_disk_the_next_command_saves_the_conversation_and_the_memory(project, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    try:
        project.env |= {"XDG_STATE_HOME": str(disk / "state"), "CLAUDE_CONFIG_DIR": str(disk / "claude")}
        project.on_path(agents.claude_bin())

        def script(ask):
            if ask.turn:
                subprocess.run(["cp", "/dev/zero", disk / "filler"], stderr=subprocess.DEVNULL)
            return [bash(LEARN), say("Done.")]

        with ScriptedOrigin(script) as origin:
            project.use(origin)
            done = project.orca("record", "claude", "--", "-p", "about medlars", ANYTHING, code=None)
        assert "No space left" in done.err and "tries again" in done.err
        project.orca("gc", code=None)
        (disk / "filler").unlink()
        _, ask = run_claude(project, [], words=["--continue"])
        assert "about medlars" in str(ask.texts)
        assert list(contents(disk / "claude").values()) == [b"- quinces are ripe\n"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
