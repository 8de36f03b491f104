"""`orca attach`, with an agent that is started by pasting its lines into a shell with another HOME."""

import json
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from orca import Options, Orca, OrcaError
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY, SYSTEM_PATH, Project
from tests.support.runs import AGENT, sh
from tests.support.schemas import check_trace

SCRIPT = [sh("echo $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY"), say("All done.")]
ASK = f"python3 '{AGENT}' "


@contextmanager
def attached(project, *flags, ending=signal.SIGINT):
    """Yields the lines to paste. Afterwards it also has the exit code, the result and the messages."""
    with project.start("attach", "--json", *flags) as process:
        try:
            said = []
            while "Ctrl-C ends it" not in (line := process.stderr.readline()):
                assert line, "".join(said)
                said.append(line)
            start = next(number for number, line in enumerate(said) if line.startswith("paste this"))
            session = SimpleNamespace(lines="".join(said[start + 1 :]))
            yield session
            process.send_signal(ending)
            session.err = "".join(said) + process.stderr.read()
            session.json, session.code = json.load(process.stdout), process.wait()
        finally:
            process.kill()


def paste(project, session, command, path=""):
    remote = project.home.parent / "remote"
    (remote / "work").mkdir(parents=True, exist_ok=True)
    env = {"PATH": f"{path}:{SYSTEM_PATH}", "HOME": str(remote), "TMPDIR": str(remote)}
    script = ["sh", "-ec", session.lines + command]
    return subprocess.run(script, cwd=remote / "work", env=env, text=True, capture_output=True, input="")


def status_of(url, proxy=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy} if proxy else {}))
    with pytest.raises(urllib.error.HTTPError) as refused:
        opener.open(url, b'{"model": "m", "messages": [], "max_tokens": 1}')
    return refused.value.code


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("attach"))
    with ScriptedOrigin(SCRIPT) as origin:
        project.use(origin)
        with attached(project) as session:
            assert "All done." in paste(project, session, ASK + "Look around").stdout
    return SimpleNamespace(project=project, session=session, origin=origin, run=session.json["runId"])


def test_a_recording_is_a_whole_trace_without_the_key_or_the_token(recorded):
    session, trace = recorded.session, recorded.project.trace(recorded.run)
    assert (session.code, session.json["modelExchanges"], session.json["warnings"]) == (0, 2, [])
    assert session.json["proxyUrl"].startswith("http://127.0.0.1:") and "this is no sandbox" in session.err
    check_trace(trace.dir)
    assert (trace.run_start.attrs["mode"], trace.events[-1].type, trace.integrity()) == (
        "attach",
        "run.end",
        "verified",
    )
    assert KEY not in session.lines and recorded.origin.requests[0].headers["x-api-key"] == KEY
    token = session.lines.partition(session.json["proxyUrl"])[2].split("/")[1]
    stored = b"".join(path.read_bytes() for path in trace.dir.rglob("*") if path.is_file())
    assert len(token) == 32 and token.encode() not in stored and b"orca-recorded" in stored


def test_a_replay_answers_the_same_task_with_the_origin_gone(recorded):
    with attached(recorded.project, "--replay", "last", ending=signal.SIGTERM) as session:
        assert "All done." in paste(recorded.project, session, ASK + "Look around").stdout
    assert (session.code, session.json["reused"], session.json["unmatched"]) == (0, 2, 0)
    assert session.lines != recorded.session.lines


def test_another_task_is_refused_and_the_proxy_stays_open(recorded):
    with attached(recorded.project, "--replay", recorded.run) as session:
        assert paste(recorded.project, session, ASK + "Delete it all").returncode == 1
        assert "All done." in paste(recorded.project, session, ASK + "Look around").stdout
    assert (session.code, session.json["reused"], session.json["unmatched"]) == (1, 2, 1)
    assert "has no recording" in session.err and "Delete it all" in session.err


def test_a_loose_replay_goes_live(recorded):
    with ScriptedOrigin([say("Something new.")]) as origin:
        flags = ["--replay", recorded.run, "--loose", "--upstream-anthropic", origin.url]
        with attached(recorded.project, *flags) as session:
            assert "Something new." in paste(recorded.project, session, ASK + "Another task").stdout
    assert session.code == 0


def test_a_loose_replay_does_not_lend_the_login(recorded, monkeypatch):
    monkeypatch.delitem(recorded.project.env, "ANTHROPIC_API_KEY")
    monkeypatch.setitem(recorded.project.env, "CLAUDE_CODE_OAUTH_TOKEN", "made-up-login")
    with ScriptedOrigin([say("Something new.")]) as origin:
        flags = ["--replay", recorded.run, "--for", "claude", "--loose", "--upstream-anthropic", origin.url]
        with attached(recorded.project, *flags) as session:
            paste(recorded.project, session, ASK + "Another task")
    assert "made-up-login" not in str(origin.requests[0].headers)


def test_a_strangers_run_answers_no_attached_agent(recorded, tmp_path):
    receiver = Orca(tmp_path)
    recorded.project.orca("export", recorded.run, "--format", "bundle", "-o", tmp_path / "run.zip")
    receiver.import_run("run.zip")
    with pytest.raises(OrcaError, match="stranger's run"):
        receiver.attach(print, replay="last", options=Options(timeout=0.01))


def test_replay_points_to_attach(recorded):
    assert f"`orca attach --replay {recorded.run}`" in recorded.project.orca("replay", code=1).err


def test_nothing_is_served_without_the_token(project):
    with ScriptedOrigin([say("Hello.")]) as origin:
        project.use(origin)
        host = origin.url.removeprefix("http://")
        with attached(project, "--allow-host", host) as session:
            proxy = "http://" + session.lines.partition("http://")[2].partition("/")[0]
            assert status_of(f"{proxy}/v1/messages") == status_of(f"{proxy}/{'0' * 32}/v1/messages") == 403
            assert status_of(f"{origin.url}/v1/messages", proxy) == 407
        assert not origin.requests and "capture.empty" in session.json["warnings"]


def test_the_lines_for_interception_install_the_ca(recorded, tmp_path):
    ca = tmp_path / "it's a ca.crt"
    flags = [
        "--replay",
        recorded.run,
        "--tls-intercept",
        "--tls-hosts",
        "model.invalid",
        "--remote-ca-path",
        ca,
    ]
    with attached(recorded.project, *flags) as session:
        done = paste(recorded.project, session, f"ANTHROPIC_BASE_URL=https://model.invalid {ASK} Look around")
    assert "BEGIN CERTIFICATE" in ca.read_text() and session.json["reused"] >= 1, done


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"bind": "0.0.0.0"}, "every address"),
        ({"bind": "::"}, "every address"),
        ({"advertise": "http://box:80"}, "no host name"),
        ({"advertise": "box; id"}, "no host name"),
        ({"loose": True}, "--loose"),
        ({"agent": "clod"}, "no agent named"),
        ({"replay": "last"}, "no runs"),
    ],
)
def test_a_bad_choice_is_named_and_leaves_no_trace(tmp_path, choice, message):
    with pytest.raises(OrcaError, match=message):
        Orca(tmp_path).attach(print, **choice)
    assert not (tmp_path / ".orca").exists()


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OrcaError, match="already in use"):
        Orca(tmp_path).attach(print, port=taken.getsockname()[1])


def test_the_lines_use_the_advertised_name_and_relax_no_guard(tmp_path):
    lines, until = [], threading.Event()
    until.set()
    result = Orca(tmp_path).attach(lines.append, "claude", advertise="build-box", until=until)
    assert result["proxyUrl"].startswith("http://build-box:") and result["proxyUrl"] in lines[0]
    assert [line.partition("=")[0] for line in lines[0].splitlines()] == [
        "export ANTHROPIC_BASE_URL",
        "export ANTHROPIC_API_KEY",
    ]


def test_a_time_out_is_a_regular_end(tmp_path):
    assert Orca(tmp_path).attach(lambda lines: None, options=Options(timeout=0.01))["exitCode"] == 0
