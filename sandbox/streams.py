"""Loopback connections, each carried to the host as a stream with a window of its own."""

from __future__ import annotations

import fcntl
import socket
import struct
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .channel import CHUNK, CLOSE, COUNT, CREDIT, DATA, EOF, MAX_STREAMS, RESET, WINDOW, Channel
from .loop import Loop

LINGER_SECONDS = 60
MAX_ON_DEMAND = 256


class Stream:
    """One TCP connection. It lasts until the host sends CLOSE or RESET."""

    def __init__(self, loop: Loop, channel: Channel, number: int, sock: socket.socket) -> None:
        sock.setblocking(False)
        with suppress(OSError):  # The client may be gone already.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop, self._channel, self._number, self._sock = loop, channel, number, sock
        self._credit = WINDOW
        self._owed = 0
        self._pending = bytearray()
        self._reading = True
        self._broken = False
        self._ending = 0
        self._deadline = 0.0
        self._watch()

    def receive(self, kind: int, payload: bytes) -> None:
        """Take a frame from the host."""
        if kind == CREDIT:
            self._credit += COUNT.unpack(payload)[0]
        elif kind != DATA:
            self._ending = kind
        elif not self._broken:
            self._pending += payload
        self._write()

    def _watch(self) -> None:
        read = self._reading and (self._credit > 0 or self._ending in (CLOSE, RESET))
        self._loop.watch(
            self._sock.fileno(), self._read if read else None, self._write if self._pending else None
        )

    def _read(self) -> None:
        closing = self._ending in (CLOSE, RESET)
        try:
            data = self._sock.recv(CHUNK if closing else min(CHUNK, self._credit))
        except BlockingIOError:
            return
        except OSError:
            data, self._broken = b"", True
        self._reading = bool(data)
        if not closing:
            self._loop.run_urgent()
            self._credit -= len(data)
            self._channel.send(DATA if data else RESET if self._broken else EOF, self._number, data)
        if not data or not self._credit:
            self._watch()

    def _write(self) -> None:
        try:
            sent = self._sock.send(self._pending) if self._pending else 0
        except BlockingIOError:
            sent = 0
        except OSError:
            # If there is more to read, the reset is sent after that data.
            if not self._reading and not self._broken:
                self._channel.send(RESET, self._number)
            sent, self._broken = len(self._pending), True
        del self._pending[:sent]
        self._owed += sent
        if self._owed >= CHUNK:
            self._channel.send(CREDIT, self._number, COUNT.pack(self._owed))
            self._owed = 0
        self._watch()
        if self._ending == EOF and not self._pending:
            self._ending = 0
            with suppress(OSError):
                self._sock.shutdown(socket.SHUT_WR)
        elif self._ending and not self._pending:
            self._deadline = time.monotonic() + LINGER_SECONDS
            if self._ending == CLOSE:
                with suppress(OSError):
                    self._sock.shutdown(socket.SHUT_WR)
            self._close()

    def _close(self) -> None:
        # A reset discards what the kernel has not yet sent.
        if self._unsent() and time.monotonic() < self._deadline:
            self._loop.later(self._close)
            return
        if self._ending == RESET:
            with suppress(OSError):
                self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._loop.watch(self._sock.fileno())
        self._sock.close()

    def _unsent(self) -> bool:
        try:
            self._sock.getpeername()
            return any(fcntl.ioctl(self._sock, termios.TIOCOUTQ, bytes(4)))
        except OSError:
            return False


class Ports:
    """The listening ports and every open stream. At the limit, new clients wait in the backlog."""

    def __init__(self, loop: Loop, channel: Channel, name_of: Callable[[str], str | None] | None) -> None:
        self._loop, self._channel, self._name_of = loop, channel, name_of
        self._listeners: dict[int, socket.socket] = {}
        self._on_demand: list[socket.socket] = []
        self._streams: dict[int, Stream] = {}
        self._last = -1

    def listen(self, port: int) -> int:
        """Open a port, on every loopback address if names are in use."""
        if port not in self._listeners:
            address = "0.0.0.0" if self._name_of else "127.0.0.1"
            listener = socket.create_server((address, port), backlog=1024)
            listener.setblocking(False)
            port = listener.getsockname()[1]
            self._listeners[port] = listener
            self._watch()
        return port

    def open_on_demand(self, address: str, port: int) -> None:
        """From the tracer's thread: open a port on one name's address, unless a server has it already."""
        if port and len(self._on_demand) < MAX_ON_DEMAND:
            with suppress(OSError):
                listener = socket.create_server((address, port))
                listener.setblocking(False)
                self._on_demand.append(listener)
                self._loop.soon(self._watch)

    def connect(self, stream: int, port: int) -> None:
        """Connect to a server inside, as a stream that the host has numbered."""
        try:  # Loopback answers at once, unless the server's backlog is full.
            sock = socket.create_connection(("127.0.0.1", port), 1)
        except ConnectionRefusedError as refused:
            try:  # A Node server on `localhost` may listen only on IPv6.
                sock = socket.create_connection(("::1", port), 1)
            except OSError:
                raise refused from None
        self._streams[stream] = Stream(self._loop, self._channel, stream, sock)

    def receive(self, kind: int, number: int, payload: bytes) -> None:
        """Take a stream's frame from the host."""
        if number in self._streams:
            self._streams[number].receive(kind, payload)
            if kind in (CLOSE, RESET):
                del self._streams[number]
                self._watch()

    def _watch(self) -> None:
        room = len(self._streams) < MAX_STREAMS
        for listener in (*self._listeners.values(), *self._on_demand):
            self._loop.watch(listener.fileno(), partial(self._accept, listener) if room else None)

    def _accept(self, listener: socket.socket) -> None:
        try:
            sock, _ = listener.accept()
        except OSError:
            return
        self._last += 2
        address, port = sock.getsockname()
        host = self._name_of(address) if self._name_of else None
        self._channel.tell("open", self._last, port=port, host=host)
        self._streams[self._last] = Stream(self._loop, self._channel, self._last, sock)
        if len(self._streams) >= MAX_STREAMS:
            self._watch()
