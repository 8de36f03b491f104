"""Tools' HTTPS traffic, recorded by the real program and replayed with the origin stopped."""

import io
import random
import select
import socket
import subprocess
import threading
import zipfile
from contextlib import contextmanager, suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orca.trace.events import NetResponse
from tests.support.base_image import base_image
from tests.support.project import Project
from tests.support.tls import PrivateCA, WebOrigin

pytestmark = pytest.mark.docker
NOISE = random.Random(0).randbytes(300_000)
FETCH = """
import http.client, pathlib
connection = http.client.HTTPSConnection("files.test")  # knows nothing of proxies
connection.request("GET", "/data")
pathlib.Path("data.bin").write_bytes(connection.getresponse().read())
"""


@contextmanager
def proxy_to(port):
    """A proxy that joins every CONNECT to one local port. Yields its URL, and the hosts asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as origin, suppress(OSError):
                peer = {origin: self.connection, self.connection: origin}
                while data := (ready := select.select(list(peer), [], [])[0][0]).recv(1 << 16):
                    peer[ready].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture
def tls(project, tmp_path):
    authority = PrivateCA(tmp_path)
    project.env["ORCA_TLS_UPSTREAM_CA"] = str(authority.path)
    return authority.server_context("localhost", "files.test")


def record(project, origin, *command, flags=()):
    decrypt = ["--tls-intercept", "--tls-hosts", origin.host, "--allow-host", origin.host]
    return project.orca("record", "exec", *decrypt, *flags, "--", *command)


def replayed_file(project, name, run="last"):
    result = project.replayed(run, "--strict", "--worktree")
    assert result["blocked"] == []
    with open(f"{result['worktree']}/{name}", "rb") as file:
        return file.read()


def record_fetch(project, tls):
    """The user's own proxy is what leads from `files.test` to the origin."""
    project.write({"fetch.py": FETCH})
    pages = {"/data": (200, {"Content-Type": "application/zip"}, NOISE)}
    with WebOrigin(pages, tls) as origin, proxy_to(origin.port) as (url, asked):
        flags = ["--tls-intercept", "--tls-hosts", "files.test"]
        command = ["sh", "-c", "echo started >&2; python3 fetch.py"]
        done = project.orca("record", "exec", *flags, "--", *command, env=project.env | {"HTTPS_PROXY": url})
    assert asked == ["files.test:443"]
    return done, origin


def test_a_script_with_a_hard_coded_url_replays_here_and_for_a_stranger(project, tls, tmp_path):
    done, _ = record_fetch(project, tls)
    assert done.err.index("decrypting, for this run only: files.test") < done.err.index("started")
    assert replayed_file(project, "data.bin") == NOISE
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    assert replayed_file(Project.under(tmp_path / "other"), "data.bin", tmp_path / "run.zip") == NOISE


def test_an_origin_that_cannot_be_verified_gets_no_request(project, tls):
    del project.env["ORCA_TLS_UPSTREAM_CA"]
    _, origin = record_fetch(project, tls)
    assert origin.requests == []
    assert b"certificate" in (project.dir / "data.bin").read_bytes()


def test_without_the_flag_a_tunnel_is_unread_and_its_replay_is_refused(project, tls, tmp_path):
    project.write({"ca.pem": (tmp_path / "origin-ca.pem").read_text()})
    with WebOrigin({"/data": (200, {}, b"private words")}, tls) as origin:
        command = ["curl", "-sSf", "--cacert", "ca.pem", f"{origin.url}/data"]
        done = project.orca("record", "exec", "--allow-host", origin.host, "--", *command)
        assert done.out == "private words" and f"--tls-intercept --tls-hosts +{origin.host}" in done.err
        (reply,) = project.trace().of(NetResponse)
        assert reply.payload is None and reply.attrs["bytes_to_client"] > 0
        replay = project.orca("replay", "--json", code=None).json
        assert (replay["reproduced"], replay["blocked"]) == (False, [origin.host])
        assert len(origin.requests) == 1


def test_pip_installs_from_the_tests_own_index(project, tls):
    wheel, name = io.BytesIO(), "demo-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("demo.bin", NOISE)
        archive.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        archive.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("demo-1.0.dist-info/RECORD", "")
    link = f'<a href="/{name}#sha256={sha256(wheel.getvalue()).hexdigest()}">{name}</a>'
    pages = {
        "/simple/demo/": (200, {"Content-Type": "text/html"}, link.encode()),
        f"/{name}": (200, {"Content-Type": "application/octet-stream"}, wheel.getvalue()),
    }
    with WebOrigin(pages, tls) as origin:
        pip = ["pip", "install", "--target", "site", "--index-url", f"{origin.url}/simple", "demo"]
        record(project, origin, *pip, flags=["--image", base_image()])
    assert replayed_file(project, "site/demo.bin") == NOISE


def test_git_clones(project, tls, tmp_path):
    remote = Project.under(tmp_path / "remote")
    (remote.dir / "data.bin").write_bytes(NOISE)
    remote.commit()

    def smart_http(seen):
        refs = seen.method == "GET"
        argv = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * refs, remote.dir]
        env = remote.env | {"GIT_PROTOCOL": seen.headers["git-protocol"]}
        body = subprocess.run(argv, input=seen.body, env=env, capture_output=True, check=True).stdout
        kind = "advertisement" if refs else "result"
        return 200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, [body]

    with WebOrigin(smart_http, tls) as origin:
        record(project, origin, "git", "clone", f"{origin.url}/remote.git")
    assert replayed_file(project, "remote/data.bin") == NOISE


@pytest.mark.parametrize("flags", [["--tls-intercept", "--tls-hosts", "*"], ["--allow-host", "*"]])
def test_a_bare_star_is_refused_before_anything_starts(project, flags):
    assert "bare *" in project.orca("record", "exec", *flags, "--", "true", code=2).err
    assert not (project.dir / ".orca").exists()
