"""Calls are recorded into a real trace, and replayed from it with the origin stopped."""

import asyncio
import base64
import gzip
import io
import json
import os
import random
import subprocess
import sys
import zipfile
from contextlib import asynccontextmanager
from hashlib import sha256

import aiohttp
import pytest

from orca import Options
from orca.match.rules import Rules
from orca.permissions import permissions_for
from orca.providers.budget import Budget
from orca.providers.routes import Routes
from orca.proxy.forwarder import Forwarder
from orca.proxy.handler import RequestHandler
from orca.record.flow import HttpFlow
from orca.redact.placeholder import placeholders
from orca.redact.redactor import Redactor
from orca.replay.replayer import Replayer
from orca.trace.reader import Trace
from orca.trace.store import Store, new_run_id
from orca.trace.writer import TraceWriter
from tests.proxy.rig import Notebook, rigged
from tests.support.tls import WebOrigin

JSON = {"Content-Type": "application/json"}
NOISE = random.Random(0).randbytes(300_000)
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
OPAQUE = base64.b64encode(NOISE[:33]).decode().replace("+", "x").replace("/", "Y")


@pytest.fixture
def run(tmp_path):
    """Opens a recording of calls to `origin`, or with `after` a replay of that earlier run."""

    @asynccontextmanager
    async def open_run(origin, after=None, key="", allow=None, values=None):
        redactor = Redactor()
        details = {"adapter": {"id": "exec"}, "argv": [], "cwd": "/w", "env": {}}
        writer = TraceWriter(Store(tmp_path), redactor, run_id=new_run_id(), **details)
        journal = Notebook(writer, redactor)
        recorder, replayer, forwarder = journal.recorder, None, None
        options = {"allow": allow or [origin.host], "decrypt": [origin.host], "journal": journal}
        async with rigged(mode="replay" if after else "record", **options) as rig:
            if after:
                replayer = Replayer(recorder, after.trace, Rules(), values or {})
            else:
                forwarder = Forwarder(
                    recorder=recorder,
                    netlog=rig.netlog,
                    routes=Routes(
                        dict.fromkeys(("anthropic", "openai"), origin.url), None, {"OPENAI_API_KEY": key}
                    ),
                    upstream=rig.upstream,
                    permissions=permissions_for("record", Options(), {}, tmp_path),
                    budget=Budget(None, None),
                    unasked_tools=(),
                    override=None,
                )
            rig.handler = RequestHandler(recorder, rig.netlog, lambda request: False, replayer, forwarder)
            yield rig
        rig.served = sum("source_seq" in attrs for attrs in journal.attrs("net.response"))
        writer.seal(0)
        rig.trace = Trace(writer.dir)

    return open_run


async def get(rig, url, method="GET", **options):
    async with rig.fetch(method, url, allow_redirects=False, **options) as reply:
        return reply.status, reply.headers, await reply.read()


async def post(rig, url, body):
    """A path alone is sent to the proxy as a model API's base URL."""
    sending = (
        rig.client.post(rig.url + url, json=body) if url[0] == "/" else rig.fetch("POST", url, json=body)
    )
    async with sending as reply:
        return reply.status, await reply.json()


def stored(trace):
    bodies = (trace.body_bytes(event) or b"" for event in trace.events)
    return (trace.dir / "events.jsonl").read_bytes() + b"".join(bodies)


async def tool(rig, folder, *argv):
    """Run a real client that knows only the proxy and the trust variables."""
    folder.mkdir(exist_ok=True)
    for path, content in rig.interception.files(str(folder)).items():
        (folder / path).write_bytes(content)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "https_proxy": rig.url,
        "PIP_CONFIG_FILE": os.devnull,
    }
    env |= {"GIT_CONFIG_NOSYSTEM": "1", **rig.interception.env(str(folder))}
    done = await asyncio.to_thread(subprocess.run, argv, env=env, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


async def test_downloads_replay_byte_for_byte_with_the_headers_that_clients_need(run, ca):
    source, packed = f'DIGEST = "{OPAQUE}"\r\n'.encode(), gzip.compress(NOISE)

    def answer(seen):
        if "range" in seen.headers:
            return 206, {"Content-Range": f"bytes 10-19/{len(NOISE)}"}, NOISE[10:20]
        return {
            "/blob": (200, {"ETag": '"v1"', "Content-Type": "application/zip"}, NOISE),
            "/setup.py": (200, {"Content-Type": "text/plain"}, source),
            "/a.tar.gz": (200, {"Content-Encoding": "gzip", "Content-Type": "application/x-tar"}, packed),
            "/moved": (302, {"Location": "/blob"}, b""),
        }.get(seen.target, (404, {}, b"gone"))

    asks = [(path, "GET", {}) for path in ("/blob", "/setup.py", "/moved", "/missing")]
    asks += [("/blob", "HEAD", {}), ("/blob", "GET", {"Range": "bytes=10-19"})]
    asks += [("/a.tar.gz", "GET", {"Accept-Encoding": "identity"})]

    async def browse(rig, order):
        return {n: await get(rig, origin.url + asks[n][0], asks[n][1], headers=asks[n][2]) for n in order}

    with WebOrigin(answer, ca.server_context("localhost")) as origin:
        async with run(origin) as recording:
            live = await browse(recording, range(7))
    assert [body for _, _, body in live.values()] == [NOISE, source, b"", b"gone", b"", NOISE[10:20], packed]
    assert live[4][1]["content-length"] == str(len(NOISE)) and live[6][1]["content-encoding"] == "gzip"
    async with run(origin, recording) as replay:
        replayed = await browse(replay, reversed(range(7)))
        assert (await get(replay, origin.url + "/other"))[0] == 403
    async with run(origin, replay) as second:
        again = await browse(second, range(7))
    for copy in (replayed, again):
        assert {n: (s, dict(h), b) for n, (s, h, b) in copy.items()} == {
            n: (s, dict(h), b) for n, (s, h, b) in live.items()
        }
    assert (replay.served, replay.netlog.blocked) == (7, [origin.host])
    assert not replay.journal.attrs("divergence") and not recording.journal.warnings


async def test_pip_and_curl_replay_with_the_origin_stopped(run, ca, tmp_path):
    wheel, name = io.BytesIO(), "demo-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("demo.bin", NOISE)
        archive.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        archive.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("demo-1.0.dist-info/RECORD", "")
    link = f'<a href="/{name}#sha256={sha256(wheel.getvalue()).hexdigest()}">{name}</a>'
    pages = {
        "/simple/demo/": (
            200,
            {"Content-Type": "text/html", "Content-Encoding": "gzip"},
            gzip.compress(link.encode()),
        ),
        f"/{name}": (200, {"Content-Type": "application/octet-stream"}, wheel.getvalue()),
        "/upload": (303, {"Location": f"/{name}"}, b""),
    }

    async def work(rig, folder):
        pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--target", "site"]
        await tool(rig, folder, *pip, "--index-url", origin.url + "/simple", "demo")
        assert (folder / "site/demo.bin").read_bytes() == NOISE
        fetched = await tool(rig, folder, "curl", "-sSfL", "-F", "f=@site/demo.bin", origin.url + "/upload")
        assert fetched == wheel.getvalue()

    with WebOrigin(pages, ca.server_context("localhost")) as origin:
        async with run(origin) as recording:
            await work(recording, tmp_path / "first")
    async with run(origin, recording) as replay:
        await work(replay, tmp_path / "second")
    assert replay.served == 4 and not replay.journal.attrs("divergence")


async def test_git_clone_replays_with_the_origin_stopped(run, ca, tmp_path):
    project, env = tmp_path / "project", {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    project.mkdir()
    (project / "data.bin").write_bytes(NOISE)
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm one"):
        subprocess.run(["git", *command.split()], cwd=project, env=env, check=True)

    def smart_http(seen):
        refs = seen.method == "GET"
        argv = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * refs, project]
        protocol = {"GIT_PROTOCOL": seen.headers["git-protocol"]}
        done = subprocess.run(argv, input=seen.body, env=env | protocol, capture_output=True, check=True)
        kind = "advertisement" if refs else "result"
        return 200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, [done.stdout]

    with WebOrigin(smart_http, ca.server_context("localhost")) as origin:
        async with run(origin) as recording:
            await tool(recording, tmp_path / "first", "git", "clone", origin.url + "/project.git")
    async with run(origin, recording) as replay:
        await tool(replay, tmp_path / "second", "git", "clone", origin.url + "/project.git")
    assert (tmp_path / "second/project/data.bin").read_bytes() == NOISE
    assert not replay.journal.attrs("divergence")


async def test_credentials_pass_but_are_never_written(run):
    mine, key = "plain-words-as-a-password", "the-hosts-own-key-1234"

    def answer(seen):
        echo = seen.headers["authorization"]
        headers = {"Set-Cookie": "sid=crumb2"} | ({"X-Echo": echo} if key in echo else {})
        return 200, headers, [bytes([byte]) for byte in echo.encode()]

    with WebOrigin(answer) as origin:
        async with run(origin, key=key) as recording:
            sent = {"Authorization": f"Bearer {mine}", "Cookie": "sid=crumb1"}
            _, headers, body = await get(recording, f"{origin.url}/?t={TOKEN}", headers=sent)
            _, keyed_headers, keyed_body = await get(recording, recording.url + "/v1/models")
    assert origin.requests[0].headers["cookie"] == "sid=crumb1" and headers["set-cookie"] == "sid=crumb2"
    assert mine.encode() in body and origin.requests[1].headers["authorization"] == f"Bearer {key}"
    assert (
        keyed_body.startswith(b"Bearer ") and key.encode() not in keyed_body and "x-echo" not in keyed_headers
    )
    assert [word for word in (mine, key, "crumb", TOKEN) if word.encode() in stored(recording.trace)] == []


async def test_placeholders_are_restored_or_else_are_a_major_divergence(run):
    pages = {
        "/echo": (200, JSON, json.dumps({"you": TOKEN}).encode()),
        "/login": (200, JSON, json.dumps({"session": OPAQUE}).encode()),
        "/file": (200, {}, b"\xff\0 " + TOKEN.encode() + b" \0"),
    }
    with WebOrigin(pages) as origin:
        async with run(origin) as recording:
            await post(recording, origin.url + "/echo", {"token": TOKEN})
            await post(recording, origin.url + "/login", {})
            await get(recording, origin.url + "/file")
    assert TOKEN.encode() not in stored(recording.trace) and OPAQUE.encode() not in stored(recording.trace)
    assert "/file holds a secret" in recording.journal.warnings[0]

    async with run(origin, recording) as replay:
        assert b"<secret:" in (await get(replay, origin.url + "/file"))[2]
        assert await post(replay, origin.url + "/echo", {"token": TOKEN}) == (200, {"you": TOKEN})
        assert (await get(replay, origin.url + "/file"))[2] == pages["/file"][2]
        [placeholder] = placeholders((await post(replay, origin.url + "/login", {}))[1]["session"])
    assert [attrs["level"] for attrs in replay.journal.attrs("divergence")] == ["major", "major"]
    assert TOKEN.encode() not in stored(replay.trace)

    async with run(origin, recording, values={placeholder: OPAQUE}) as informed:
        assert await post(informed, origin.url + "/login", {}) == (200, {"session": OPAQUE})
    assert not informed.journal.attrs("divergence")


async def test_side_requests_replay_through_drift_and_in_any_order(run):
    def answer(seen):
        texts = json.loads(seen.body).get("input", [])
        data = [{"index": n, "embedding": OPAQUE * 4 + text} for n, text in enumerate(texts)]
        return 200, JSON, json.dumps({"data": data} if texts else {"input_tokens": 7}).encode()

    def count(day, ask="Fix add()"):
        return {"system": f"Today's date is {day}.", "messages": [ask], "metadata": {"user_id": day[-1]}}

    with WebOrigin(answer) as origin:
        async with run(origin) as recording:
            await post(recording, "/v1/messages/count_tokens", count("2026-01-01"))
            await post(recording, "/v1/embeddings", {"model": "m", "input": ["a", "b", "c"]})
            await post(recording, "/v1/embeddings", {"model": "m", "input": ["d"]})
    async with run(origin, recording) as replay:
        for texts in (["d"], ["c", "a", "b"]):
            _, reply = await post(replay, "/v1/embeddings", {"input": texts, "model": "m"})
            assert reply["data"] == [{"index": n, "embedding": OPAQUE * 4 + t} for n, t in enumerate(texts)]
        path = "/v1/messages/count_tokens"
        assert (await post(replay, path, count("2026-02-02", "Fix sub()")))[0] == 403
        assert await post(replay, path, count("2026-02-02")) == (200, {"input_tokens": 7})
        assert (await post(replay, path, count("2026-02-02")))[0] == 403
    assert [attrs["level"] for attrs in replay.journal.attrs("divergence")] == ["minor"]


async def test_failures_replay_as_they_happened(run):
    async def try_both(rig):
        async with rig.fetch("GET", origin.url + "/cut") as reply:
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()
        status, _, body = await get(rig, origin.url + "/silent")
        assert status == 502 and b"closed early" in body

    with WebOrigin(lambda seen: {"/cut": (200, {}, [b"half", None])}[seen.target]) as origin:
        async with run(origin) as recording:
            await try_both(recording)
    async with run(origin, recording) as replay:
        await try_both(replay)
    assert replay.served == 2 and recording.journal.events[1].body == b"half"


async def test_a_decrypted_host_is_still_bound_by_the_policy(run):
    with WebOrigin({}) as origin:
        async with run(origin, allow=["other.test"]) as recording:
            assert (await get(recording, origin.url + "/x"))[0] == 403
    assert not origin.requests and recording.netlog.blocked == [origin.host]
    assert [event.attrs.get("blocked") for event in recording.journal.events] == [True]


async def test_a_reply_past_the_limit_passes_with_a_warning_and_is_not_replayed(run, monkeypatch):
    monkeypatch.setattr(HttpFlow, "MAX_KEPT", 1000)
    with WebOrigin({"/big": (200, {}, NOISE)}) as origin:
        async with run(origin) as recording:
            assert (await get(recording, origin.url + "/big"))[2] == NOISE
    assert "is not recorded" in recording.journal.warnings[0]
    async with run(origin, recording) as replay:
        assert (await get(replay, origin.url + "/big"))[0] == 403


async def test_a_doctored_trace_cannot_shape_the_connection(run):
    origin = WebOrigin({})
    with origin:
        async with run(origin) as recording:
            headers = {
                "Transfer-Encoding": "gzip",
                "content-length": "1",
                "a": "1\r\nb: 2",
                "c d": "1",
                "e": 5,
            }
            for path, attrs in [("/a", {"status": 200, "headers": headers}), ("/b", {"status": "200"})]:
                seq = recording.journal.writer.append(
                    "net.request", "agent", turn=0, attrs={"method": "GET", "path": path}
                )
                recording.journal.writer.append(
                    "net.response", "orca", turn=0, attrs=attrs, causes=[seq], body="body"
                )
    async with run(origin, recording) as replay:
        _, headers, body = await get(replay, replay.url + "/a")
        assert body == b"body" and not {"a", "b", "e", "transfer-encoding"} & set(map(str.lower, headers))
        assert (await get(replay, replay.url + "/b"))[0] == 403
