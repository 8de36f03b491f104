"""A program with a hard-coded API address, recorded in a real container with no TLS interception."""

import shutil
from pathlib import Path

import pytest

from orca.trace.events import ModelRequest, NetRequest
from orca.trace.notes import TlsIntercept
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY
from tests.support.runs import sh

pytestmark = pytest.mark.docker

AGENT = Path(__file__).with_name("programs") / "fixed_address.mjs"


@pytest.fixture(autouse=True)
def agent(project):
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    project.on_path(Path(shutil.which("node")).parent)
    project.write({"agent.mjs": AGENT.read_text()})


def test_it_records_and_replays_and_keeps_the_users_options(project, runtime):
    project.on_path(runtime.parent)
    script = [sh("""node -e 'process.stdout.write(process.title)' > greeting.txt"""), say("Done.")]
    with ScriptedOrigin(script, key=KEY) as origin:
        project.use(origin)
        project.orca("record", "node", "--env", "NODE_OPTIONS=--title=hello", "--", runtime.name, "agent.mjs")
    trace = project.trace()
    assert (project.dir / "greeting.txt").read_text() == "hello"
    assert [event.attrs["origin"] for event in trace.of(ModelRequest)] == ["https://api.openai.com"] * 2
    assert not trace.of(TlsIntercept) and not trace.of(NetRequest)
    assert project.replayed()["reused"] == 2


def test_a_hooked_host_gets_no_grant_and_no_key(project):
    with ScriptedOrigin([say("Hello.")]) as origin:
        host = f"127.0.0.1:{origin.port}"
        project.env["ORCA_INSTRUMENT_HOSTS"] = f" api.one.test, {host},"
        command = ["--", "node", "agent.mjs", f"{origin.url}/v1/chat/completions"]
        assert f"--allow-host {host}" in project.orca("record", "generic", *command, code=1).err
        assert not origin.requests

        run = project.orca("record", "generic", "--json", "--allow-host", host, *command).json["runId"]
        (request,) = origin.requests
        assert KEY not in str(request.headers.values())

        # The replay knows the hosts from the trace. In someone else's hands, a live run does not.
        del project.env["ORCA_INSTRUMENT_HOSTS"]
        project.env["ORCA_HOME"] = str(project.home / "someone else")
        assert project.replayed(run)["reused"] == 1
        done = project.orca("replay", run, "--loose", code=None)
        assert f"set ORCA_INSTRUMENT_HOSTS=api.one.test,{host}" in done.err
        assert len(origin.requests) == 1


def test_a_bad_host_is_refused_by_name(project):
    project.env["ORCA_INSTRUMENT_HOSTS"] = "https://api.one.test/v1"
    done = project.orca("record", "node", "--", "node", "-v", code=2)
    assert "ORCA_INSTRUMENT_HOSTS" in done.err and "no scheme or path" in done.err
    assert not list(project.dir.glob(".orca/runs/*"))
