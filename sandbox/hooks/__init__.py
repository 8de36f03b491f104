"""Hooks that run inside the user's own Python programs, and report the agent's structure."""

from __future__ import annotations

import json
import os
import socket
from contextlib import suppress
from importlib import import_module

REPORT_SOCKET = os.environ.get("ORCA_REPORT_SOCKET", "")
PATIENCE = 10.0


def report(kind: str, **fields: object) -> None:
    """Send one report and wait until it is forwarded, so that it reaches the host before later requests.

    Each report uses a new connection, which is safe with threads, forks and closed descriptors.
    """
    line = json.dumps({"kind": kind, **fields}, default=str, ensure_ascii=False).encode(errors="replace")
    # Not only OSError: a test suite that forbids sockets raises errors of its own.
    with suppress(Exception), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(PATIENCE)
        link.connect(REPORT_SOCKET)
        link.sendall(line)
        link.shutdown(socket.SHUT_WR)
        link.recv(1)


def install(hook: str) -> None:
    """Install a hook. If the library is not as expected, the program goes on and the host is told."""
    try:
        import_module(f"{__name__}.{hook}").install()
    except Exception:
        report("hook.failed", hook=hook)
