"""A small agent on a real pseudo-terminal, in a real container."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from orca import Orca
from orca.capture.input.entries import read_entries
from orca.trace.events import ModelResponse
from orca.trace.notes import PipedInput, TypedInput
from tests.capture.input.screen import Terminal
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

CHAT = Path(__file__).with_name("chat.py")
COMMAND = ("record", "generic-openai", "--", "python3", "chat.py")
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PASSWORD, CODE = "plain old words", "seventeen"
REPLIES = [say(f"heard {word}") for word in ("one", "two", "three", "four")]


def everything_in(trace):
    payloads = "".join(str(trace.payload(event)) for event in trace.events)
    return payloads + "".join(str(event.attrs) for event in trace.events)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("chat"))
    project.write({"chat.py": CHAT.read_text()})
    typed_ahead = threading.Event()
    with ScriptedOrigin([lambda _: typed_ahead.wait(120) and REPLIES[0], *REPLIES[1:]]) as origin:
        project.use(origin)
        with Terminal(project, *COMMAND) as terminal:
            terminal.expect("ready")
            terminal.type(f"use {TOKEN[:9]}x\x7f{TOKEN[9:]} for Dana\r")
            terminal.until(lambda: origin.requests, "the first request")
            terminal.type("login\r")
            terminal.until(lambda: b"login\r\n" in terminal.output, "the echo")
            typed_ahead.set()
            terminal.expect("Password:")
            terminal.type(f"{PASSWORD}\r")
            terminal.expect("heard two")
            terminal.type("code\r")
            terminal.expect("Code?")
            terminal.type(CODE)
            terminal.expect("*" * len(CODE))
            terminal.send("\r")
            terminal.expect("heard three")
            terminal.resize(31, 97)
            terminal.type("size\r")
            terminal.expect("heard four")
            terminal.send("\x03")
            assert terminal.wait() == 1
            assert "interrupted by the user" in terminal.text and terminal.restored
        said = [message["content"] for message in origin.requests[-1].json["messages"][::2]]
    assert said == [f"use {TOKEN} for Dana", f"login {PASSWORD}", f"code {CODE}", "size 31x97"]
    return project, project.trace()


def test_no_secret_that_was_typed_is_stored(session):
    _, trace = session
    stored = everything_in(trace)
    assert not [secret for secret in (TOKEN[4:9], TOKEN[9:], PASSWORD, CODE) if secret in stored]
    kinds = [note.kind for note in trace.of(TypedInput)]
    assert kinds == ["prompt", "prompt", "hidden", "prompt", "hidden", "prompt", "keys"]


def test_a_replay_waits_for_an_agent_that_is_much_slower_to_start(session):
    project, trace = session
    done = project.orca("replay", trace.run_id, "--json", "--env", "START_UP=3", code=1)
    assert (done.json["reproduced"], done.json["reused"]) == (True, 4)
    assert "hidden input was not recorded" in done.err
    replay = project.trace(done.json["traceRunId"])
    assert replay.of(TypedInput)[1].seq < replay.of(ModelResponse)[0].seq  # it was typed ahead


def test_a_replay_ends_if_the_agent_wants_more_than_was_typed(session, monkeypatch):
    project, trace = session
    monkeypatch.setattr("orca.capture.input.terminal_player.PATIENCE", 1)
    monkeypatch.setattr(
        "orca.capture.input.terminal_player.read_entries", lambda trace: read_entries(trace)[:1]
    )
    result = Orca(project.dir).replay(trace.run_id)
    assert result["reasons"] == ["the agent waits for more input than the recording holds"]


def test_a_scrubbed_strangers_session_replays_and_cannot_drive_the_terminal(session, tmp_path):
    sender, trace = session
    receiver = Project.under(tmp_path)
    shutil.copytree(sender.dir / ".orca", receiver.dir / ".orca")
    receiver.orca("scrub", trace.run_id, "--match", "Dana")
    assert "Dana" not in everything_in(receiver.trace(trace.run_id))
    with Terminal(receiver, "replay", trace.run_id) as terminal:
        terminal.expect("heard one")
        assert terminal.restored
        terminal.wait()
    assert "replay.done reproduced reused=4/4" in terminal.text and "a stranger's run" in terminal.text
    assert b"\x1b]52" not in terminal.output


def test_a_time_out_gives_the_terminal_back(project):
    draw = r"printf '\033[?1049h\033[?1003h'; sleep 100"
    with Terminal(project, "record", "generic-openai", "--timeout", 5, "--", "sh", "-c", draw) as terminal:
        assert terminal.wait() == 124
        assert terminal.restored and b"\x1b[?1049l" in terminal.output and b";1003;" in terminal.output


def test_a_pipe_that_waits_for_each_reply_records_and_replays(project):
    project.write({"chat.py": CHAT.read_text()})
    with ScriptedOrigin(REPLIES) as origin:
        project.use(origin)
        with project.start(*COMMAND, stdin=subprocess.PIPE) as process:
            for line, reply in ((f"héllo {TOKEN}", "heard one"), ("again", "heard two")):
                print(line, file=process.stdin, flush=True)
                assert any(reply in printed for printed in process.stdout)
            process.stdin.close()
            assert process.wait() == 0
    trace = project.trace()
    assert [(note.replies, note.end) for note in trace.of(PipedInput)] == [
        (0, False),
        (1, False),
        (2, True),
    ]
    assert TOKEN not in everything_in(trace)
    assert project.replayed()["reused"] == 2


def test_a_file_of_bytes_arrives_whole_and_an_endless_one_is_refused(project, tmp_path):
    data = bytes(range(256)) * 1000
    (tmp_path / "input").write_bytes(data)
    with open(tmp_path / "input") as file:
        project.orca("record", "generic-openai", "--", "sh", "-c", "cat > copy", stdin=file)
    assert (project.dir / "copy").read_bytes() == data
    project.replayed()
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as yes:
        done = project.orca("record", "generic-openai", "--", "wc", stdin=yes.stdout, code=1)
    assert "the piped input is over 32 MiB" in done.err
