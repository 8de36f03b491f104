"""The host's end of the channel's streams: flow control, connections and running programs."""

import asyncio
import socket
import struct
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

from orca.base.text import printable
from orca.runtime.frames import CHUNK, COUNT, WINDOW, Frame, Kind, Violation, field
from orca.runtime.spec import Exit, Output

_LINGER = struct.Struct("ii")


class ByteReader(Protocol):
    """The supervisor's stdout."""

    async def read(self, n: int, /) -> bytes:
        """The next bytes, or none at the end."""


class ByteWriter(Protocol):
    """The supervisor's stdin."""

    def write(self, data: bytes, /) -> None:
        """Queue bytes."""

    async def drain(self) -> None:
        """Wait until the queue is short."""

    def close(self) -> None:
        """End the stream."""


class StreamSender:
    """The sending half of a stream. At most WINDOW bytes are unacknowledged at a time."""

    def __init__(self, writer: ByteWriter, number: int) -> None:
        self._writer = writer
        self._number = number
        self._credit = WINDOW
        self._granted = asyncio.Event()
        self.closed = False

    def grant(self, payload: bytes) -> None:
        """Take a CREDIT frame."""
        self._credit += COUNT.unpack(payload)[0]
        if self._credit > WINDOW:
            raise Violation("credit for data that it was never given")
        self._granted.set()

    def send(self, kind: Kind, payload: bytes = b"") -> None:
        """Queue one frame."""
        if not self.closed:
            self._writer.write(Frame(kind, self._number, payload).encode())

    async def write(self, data: bytes) -> None:
        """Send data as the window allows. What is left when the stream closes is dropped."""
        start = 0
        while start < len(data) and not self.closed:
            if not self._credit:
                self._granted.clear()
                await self._granted.wait()
                continue
            chunk = data[start : start + min(CHUNK, self._credit)]
            start += len(chunk)
            self._credit -= len(chunk)
            self.send(Kind.DATA, chunk)
            await self.drain()

    async def drain(self) -> None:
        """Wait for the supervisor to read. A write error is ignored here, since the channel reports it."""
        with suppress(OSError):
            await self._writer.drain()

    def close(self) -> None:
        """Send nothing more."""
        self.closed = True
        self._granted.set()


class _Handle(socket.socket):
    """The end of a pair that the proxy gets. As with TCP, closing it with a zero SO_LINGER is a reset."""

    connection: "ChannelConnection | None" = None

    def close(self) -> None:
        if self.connection and self.fileno() >= 0:
            lingers, seconds = _LINGER.unpack(self.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8))
            self.connection.released = True
            self.connection.failed |= bool(lingers and not seconds)
        super().close()


class ChannelConnection:
    """One TCP connection inside, joined to a socket pair here."""

    def __init__(self, sender: StreamSender) -> None:
        self._sender = sender
        self._sock, theirs = socket.socketpair()
        self._sock.setblocking(False)
        self._handed: weakref.ref[_Handle] | None = None
        self._theirs = theirs
        self._pending = bytearray()
        self._room = WINDOW
        self._ending: Kind | None = None
        self._arrived = asyncio.Event()
        self._done = asyncio.Event()
        self._halves = 2
        self.released = False
        self.failed = False

    def hand_over(self) -> socket.socket:
        """The other end of the pair, which the caller then owns."""
        handle = _Handle(fileno=self._theirs.detach())
        handle.connection = self
        self._handed = weakref.ref(handle)
        return handle

    def receive(self, frame: Frame) -> None:
        """Take a frame from inside."""
        if frame.kind is Kind.CREDIT:
            self._sender.grant(frame.payload)
            return
        if frame.kind is Kind.DATA and not self._ending:
            self._room -= len(frame.payload)
            if self._room < 0:
                raise Violation("more data than its window allows")
            self._pending += frame.payload
        elif frame.kind is Kind.RESET or (frame.kind is Kind.EOF and not self._ending):
            self._ending = frame.kind
        else:
            raise Violation(f"a {frame.kind.name} frame out of turn")
        self._arrived.set()

    async def run(self) -> None:
        """Copy both ways until the connection is over."""
        tasks = [asyncio.create_task(self._inward()), asyncio.create_task(self._outward())]
        try:
            await self._done.wait()
            await self._sender.drain()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def close(self, last_frame: bool) -> None:
        """Close our end, once `run` has returned, and free the stream inside."""
        if last_frame:
            self._sender.send(Kind.RESET if self.failed else Kind.CLOSE)
        handle = self._handed and self._handed()
        if handle and (self._ending is Kind.RESET or not last_frame):
            # A unix socket that is closed with a byte unread gives its peer ECONNRESET, after any data.
            with suppress(OSError):
                handle.send(b"\0", socket.MSG_DONTWAIT)
        self._sock.close()
        self._theirs.close()

    async def _inward(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while data := await loop.sock_recv(self._sock, CHUNK):
                await self._sender.write(data)
                await asyncio.sleep(0)  # Neither call above yields while there is data and credit.
        except OSError:
            self.failed = True
        if self.failed or self.released:
            self._done.set()
        else:
            self._sender.send(Kind.EOF)
            self._half_done()

    async def _outward(self) -> None:
        try:
            await self._deliver()
            if self._ending is Kind.EOF:
                self._sock.shutdown(socket.SHUT_WR)
                self._half_done()
        except OSError:
            self.failed = True
            self._half_done()  # What the proxy wrote before it closed still goes first.
        while self._ending is not Kind.RESET:
            self._arrived.clear()
            await self._arrived.wait()
        self._done.set()

    async def _deliver(self) -> None:
        loop, owed = asyncio.get_running_loop(), 0
        while self._pending or not self._ending:
            if not self._pending:
                self._arrived.clear()
                await self._arrived.wait()
                continue
            data, self._pending = self._pending, bytearray()
            await loop.sock_sendall(self._sock, data)
            owed += len(data)
            if owed >= CHUNK:
                self._room += owed
                self._sender.send(Kind.CREDIT, COUNT.pack(owed))
                owed = 0
                await self._sender.drain()

    def _half_done(self) -> None:
        self._halves -= 1
        if not self._halves:
            self._done.set()


class Process:
    """A program that runs inside. `notify` sends a request about it, and `ask` awaits the answer too."""

    def __init__(
        self,
        sender: StreamSender,
        output: Output,
        notify: Callable[..., None],
        ask: Callable[..., Awaitable[Any]],
    ) -> None:
        self._sender, self._output, self._notify, self._ask = sender, output, notify, ask
        self._writing = asyncio.Lock()
        self._ended = asyncio.Event()
        self._end: Exit | Exception | None = None

    async def write(self, data: bytes) -> None:
        """Send input. It is dropped if the program has ended."""
        async with self._writing:
            await self._sender.write(data)

    def close_stdin(self) -> None:
        """End the input. On a terminal this types its end-of-file key."""
        self._sender.send(Kind.EOF)
        self._sender.close()

    def resize(self, rows: int, columns: int) -> None:
        self._notify("resize", rows=rows, columns=columns)

    def signal(self, number: int) -> None:
        self._notify("signal", number=number)

    async def hidden_input(self) -> bool:
        """Whether its terminal is reading a line without showing it, as a password prompt does."""
        return bool(await self._ask("hidden_input"))

    async def wait(self) -> Exit:
        """Wait for the exit and the last output. Raises `SandboxError` if the sandbox is lost."""
        await self._ended.wait()
        if isinstance(self._end, Exception):
            raise self._end
        assert self._end is not None
        return self._end

    def receive(self, frame: Frame) -> None:
        """Take a frame from inside. Background jobs may write after the program has ended."""
        if frame.kind is Kind.CREDIT:
            self._sender.grant(frame.payload)
        elif frame.kind in (Kind.STDOUT, Kind.STDERR):
            self._output("stdout" if frame.kind is Kind.STDOUT else "stderr", frame.payload)
        else:
            raise Violation(f"a {frame.kind.name} frame for a program")

    def exited(self, message: dict[str, Any]) -> None:
        """Handle the supervisor's exit event for this program."""
        code = field(message, "code", int)
        if not 0 <= code <= 255 or self._end:
            raise Violation("an exit that cannot be")
        signal, cause = (field(message, name, str, None) for name in ("signal", "cause"))
        self.end(Exit(code, signal and printable(signal[:16]), cause and printable(cause[:1024])))

    def end(self, end: Exit | Exception) -> None:
        """Set the result of `wait`, unless it is already set."""
        self._end = self._end or end
        self._sender.close()
        self._ended.set()
