"""--publish: a server inside a real container, reached from the host."""

import http.client
import re
import socket
import subprocess
from contextlib import closing

import pytest

from orca.base.errors import UsageError
from orca.base.options import Options
from orca.run.publishing import ports_of
from orca.trace.notes import PublishedPort

SERVER = """
import http.server, sys, threading
handler = http.server.SimpleHTTPRequestHandler
server = http.server.ThreadingHTTPServer(("127.0.0.1", 3000), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("up", flush=True)
sys.stdin.read()
"""


def get(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read()


@pytest.mark.docker
def test_a_dev_server_is_reached_and_the_proxy_is_not(project):
    project.write({"server.py": SERVER, "big.txt": "0123456789" * 300_000})
    flags = ("--publish", "0:3000", "--publish", "0:3001", "--publish", "0:80")
    command = ("record", "generic-openai", *flags, "--", "python3", "server.py")
    with project.start(*command, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "up\n"
        lines = (line for line in process.stderr if "inside is at" in line)
        served, unused, proxy = (int(re.search(r"127\.0\.0\.1:(\d+)", next(lines))[1]) for _ in range(3))
        assert get(served, "/big.txt") == (project.dir / "big.txt").read_bytes()
        for port in (unused, proxy):
            with pytest.raises(ConnectionError):
                get(port, "/")
        process.communicate()
    assert process.returncode == 0
    assert project.trace().of(PublishedPort)[0].attrs == {
        "rule": "published",
        "port": 3000,
        "host_port": served,
    }


@pytest.mark.docker
def test_a_port_that_is_taken_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = project.orca("record", "generic-openai", "--publish", port, "--", "true", code=1)
    assert f"127.0.0.1:{port}: Address already in use" in done.err and f"--publish 0:{port}" in done.err


@pytest.mark.parametrize("text", ["0", "70000", "web", "0.0.0.0:80:80", "70000:80", ""])
def test_what_is_no_port_is_refused(text):
    with pytest.raises(UsageError, match="not a port"):
        ports_of(Options(publish=[text]))
