"""The unix sockets that shims and hooks report to."""

from __future__ import annotations

import socket
from collections.abc import Callable

from .channel import CHUNK, MAX_PAYLOAD, Channel
from .loop import Loop


def serve(loop: Loop, path: str, connected: Callable[[socket.socket], object]) -> None:
    """Hand each client of a unix socket to `connected`."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(1024)
    listener.setblocking(False)

    def accept() -> None:
        try:
            link, _ = listener.accept()
        except OSError:
            return
        link.setblocking(False)
        connected(link)

    loop.watch_urgent(listener.fileno(), accept)


class Reporter:
    """A client that sends reports as lines of JSON."""

    def __init__(self, loop: Loop, channel: Channel, link: socket.socket) -> None:
        self._loop, self._channel, self._link = loop, channel, link
        self._line = bytearray()
        loop.watch_urgent(link.fileno(), self._read)

    def _read(self) -> None:
        try:
            data = self._link.recv(CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        *ends, rest = (data or b"\n").split(b"\n")
        for end in ends:
            if line := bytes(self._line + end):
                self._channel.report(line)
            self._line.clear()
        if len(self._line) <= MAX_PAYLOAD:
            self._line += rest
        if not data:
            self._loop.watch_urgent(self._link.fileno())
            self._link.close()
