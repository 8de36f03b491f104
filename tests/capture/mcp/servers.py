"""The SDK's servers, and projects that can run them."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from orca.trace.events import McpResponse
from tests.support.project import Project

PROGRAMS = Path(__file__).with_name("programs")
TOKEN = "open-sesame"  # no detector would take it for a secret


def sdk_project(folder):
    """A project with the two programs, and a `python` on PATH that has the SDK."""
    project = Project.under(folder)
    project.write({path.name: path.read_text() for path in PROGRAMS.glob("*.py")})
    project.on_path(Path(sys.executable).parent)
    return project


@contextmanager
def http_server():
    """Yields its `host:port`."""
    command, env = [sys.executable, PROGRAMS / "notes.py", "http"], os.environ | {"NOTES_TOKEN": TOKEN}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def calls(trace, source):
    """The tool calls that were answered from this source."""
    answers = (e.attrs for e in trace.of(McpResponse) if e.method == "tools/call")
    return [(attrs["server"], attrs["tool"]) for attrs in answers if attrs["source"] == source]


def holds(trace, text):
    """Whether a text is in any of a run's files, or in any payload."""
    stored = any(text.encode() in path.read_bytes() for path in trace.dir.rglob("*") if path.is_file())
    return stored or any(text in str(trace.payload(event)) for event in trace.events)
