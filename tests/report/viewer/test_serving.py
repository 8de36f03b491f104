"""`orca ui` and `replay --ui`."""

import http.client
import json
import re
import signal
import socket
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from orca.api import Orca
from orca.trace.events import ToolResultEvent
from tests.report.viewer.hostile import write_run


@pytest.fixture
def url(tmp_path_factory):
    orca = Orca(tmp_path_factory.mktemp("served"))
    with orca.ui(write_run(orca.cwd, "confidential")) as url:
        yield urlsplit(url)


def ask(url, target="/?{query}", host="{netloc}", method="GET"):
    fields = {"query": url.query, "netloc": url.netloc, "port": url.port}
    with closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
        connection.putrequest(method, target.format(**fields), skip_host=True)
        if host is not None:
            connection.putheader("Host", host.format(**fields))
        connection.endheaders()
        reply = connection.getresponse()
        return reply, reply.read()


@contextmanager
def running(project, *args):
    with project.start(*args) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("host", ["{netloc}", "localhost:{port}", "localhost:8080"])
def test_the_token_opens_the_page_also_through_a_tunnel(url, host):
    reply, body = ask(url, host=host)
    assert reply.status == 200 and b"confidential" in body
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert reply.headers["Cache-Control"] == "no-store"
    assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize(
    "change",
    [
        {"target": "/"},
        {"target": "/?token="},
        {"target": "/?{query}x"},
        {"target": "/?token=&search=confidential"},
        {"target": "/?{query}&search=confidential", "host": "rebound.example:{port}"},
        {"target": "/../manifest.json?{query}"},
        {"host": "rebound.example:{port}"},
        {"host": "127.0.0.1.example"},
        {"host": None},
        {"method": "POST"},
    ],
)
def test_anything_else_is_refused(url, change):
    reply, body = ask(url, **change)
    assert reply.status == (501 if "method" in change else 403)
    assert b"confidential" not in body


def test_it_listens_on_loopback_only(url):
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    if not tables:
        pytest.skip("needs /proc/net")
    assert re.findall(rf"(\w+):{url.port:04X} \w+:0000 0A", "".join(tables)) == ["0100007F"]


def test_ui_prints_a_fresh_address_and_serves_until_interrupted(project, url, visit):
    write_run(project.dir, "my-task")
    with running(project, "ui") as process:
        address = process.stdout.readline().strip()
        expect(visit(address)["h1"]).to_have_text("my-task")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    token = urlsplit(address).query
    assert len(token) > 32 and token != url.query and token not in err
    assert (process.returncode, out) == (130, "")


def test_a_port_in_use_is_named(project, url):
    write_run(project.dir)
    done = project.orca("ui", "--port", url.port, code=1)
    assert f"cannot listen on {url.netloc}" in done.err and "--port" in done.err


@pytest.mark.docker
def test_replay_ui_shows_where_the_replay_diverged(dice, visit):
    with running(dice, "replay", dice.run, "--ui", "--json") as process:
        address = next(
            found[0] for line in process.stderr if (found := re.search(r"http://\S+token=\S+", line))
        )
        tab = visit(address, "#divergences")
        expect(tab[".facts"]).to_contain_text(f"replay of {dice.run}")
        recorded, live = (tab[f".difference .{side} .code"].inner_text() for side in ("removed", "added"))
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    rolled = dice.trace(dice.run).payload(dice.trace(dice.run).of(ToolResultEvent)[-1])
    assert recorded != live and recorded.split("rolled")[-1].strip("…\\n") in rolled
    assert process.returncode == json.loads(out)["exitCode"]


@pytest.mark.docker
def test_a_replays_result_stands_when_its_viewer_cannot_start(dice):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = dice.orca("replay", dice.run, "--ui", "--port", taken.getsockname()[1], "--json", code=None)
    assert done.code == done.json["exitCode"]
    assert f"orca ui {done.json['traceRunId']}" in done.err
