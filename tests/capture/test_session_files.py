"""The real agents' own --continue and --resume, from one recording to the next."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from orca.adapters.claude import CLAUDE
from orca.adapters.codex import CODEX
from orca.adapters.sessions import ANY, LATEST
from orca.base.errors import OrcaError
from orca.capture.session_files import _from_trace
from tests.capture.input.test_terminal import TOKEN, everything_in
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project

ID = "127da1fc-cabc-4786-b4cc-c2aa1a5e2d39"


@pytest.mark.docker
@pytest.mark.agents
def test_claude_code_continues_and_resumes_and_a_stranger_replays_it(tmp_path):
    project = Project.under(tmp_path / "x290a5Wkj4Qz7", "my project 8fK2mQ9x")  # it looks like a secret
    project.on_path(agents.claude_bin())
    script = [call("Bash", {"command": "echo hi"}, thinking="Hmm."), say("Noted."), say("I remember.")]
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        with project.start(
            "record", "claude", "--", "-p", "--output-format=json", stdin=subprocess.PIPE
        ) as piped:
            first = json.loads(piped.communicate(f"apples, and {TOKEN}\n")[0])["session_id"]
        piped_run = project.trace().run_id
        project.orca("record", "claude", "--", "-p", "quinces")
        project.orca("record", "claude", "--", "-p", "and then?", "--resume", first)
        done = project.orca("record", "claude", "--", "-p", "--continue", "and last?")
        asked = origin.requests[-1].body.decode()
        assert not origin.rejections
    assert "I remember." in done.out
    assert TOKEN in asked and "and then?" in asked and "quinces" not in asked
    stored = everything_in(project.trace())
    assert TOKEN not in stored and "quinces" not in stored

    receiver = Project.under(tmp_path / "other")
    receiver.on_path(agents.claude_bin())
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.orca")
    assert receiver.replayed(tmp_path / "run.orca")["reused"] == 1
    assert project.replayed(piped_run)["reused"] == 2


@pytest.mark.docker
@pytest.mark.agents
def test_codex_resumes_its_last_conversation_and_that_replays(project):
    project.on_path(agents.codex_bin())
    project.write({"a.txt": "a\n"})
    project.commit()
    with ScriptedOrigin([say("Noted.", thinking="Hmm."), say("I remember.")]) as origin:
        project.use(origin)
        project.orca("record", "codex", "--", "exec", "apples")
        done = project.orca("record", "codex", "--", "exec", "resume", "--last", "and then?")
    assert "I remember." in done.out
    assert project.replayed()["reused"] == 1


@pytest.mark.parametrize(
    ("sessions", "arguments", "wanted"),
    [
        (CLAUDE.sessions, "-p hello", None),
        (CLAUDE.sessions, f"--session-id {ID}", None),
        (CLAUDE.sessions, "-pc", LATEST),
        (CLAUDE.sessions, "--resume", ANY),
        (CLAUDE.sessions, "-r my-name", ANY),
        (CLAUDE.sessions, f"--resume={ID}", ID),
        (CODEX.sessions, "exec -c a=b hello", None),
        (CODEX.sessions, "resume", ANY),
        (CODEX.sessions, f"exec resume {ID} hello", ID),
    ],
)
def test_the_command_line_says_which_conversation(sessions, arguments, wanted):
    assert sessions.resumed(arguments.split()) == wanted


@pytest.mark.parametrize(
    "path",
    [f"/tmp/a/b/{ID}", f".claude/projects/../../a/{ID}", ".claude/settings.json", ".claude/projects/a/b"],
)
def test_a_trace_cannot_put_a_file_anywhere_else(path):
    def parent(path):
        note = SimpleNamespace(seq=3, path=path)
        trace = SimpleNamespace(run_id="run_1", of=lambda _: [note], payload=lambda _: [{"a": 1}, ""])
        return SimpleNamespace(trace=trace, secrets={}, workdir="/work")

    good = f".claude/projects/a/{ID}.jsonl"
    assert _from_trace(parent(good), CLAUDE.sessions) == {good: b'{"a":1}\n'}
    with pytest.raises(OrcaError, match="seq 3 of run_1 is damaged"):
        _from_trace(parent(path), CLAUDE.sessions)
