"""The host's end of the channel to the supervisor. It routes frames, and closes on the first invalid one."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from orca.base.errors import SandboxError
from orca.base.text import printable
from orca.runtime.frames import (
    CHUNK,
    MAX_PAYLOAD,
    MAX_STREAMS,
    Decoder,
    Frame,
    Kind,
    Violation,
    field,
    parse_message,
)
from orca.runtime.reports import ReportFilter
from orca.runtime.spec import Dialed, Host, Output, Traced
from orca.runtime.streams import ByteReader, ByteWriter, ChannelConnection, Process, StreamSender

Explain = Callable[[], Awaitable[SandboxError | None]]


class SupervisorError(Exception):
    """The supervisor could not do what was asked. The message is the system's reason."""


class Channel:
    """Requests, connections and programs over one byte stream."""

    def __init__(self, reader: ByteReader, writer: ByteWriter, host: Host, explain: Explain | None) -> None:
        self._reader, self._writer, self._host, self._explain = reader, writer, host, explain
        self._reports = ReportFilter(host)
        self._requests = itertools.count(1)
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._connections: dict[int, ChannelConnection] = {}
        self._processes: dict[int, Process] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._newest = [0, -1]  # The last stream numbers used: the host's even, the supervisor's odd.
        self._error: Exception | None = None
        self._listening: dict[int, object] = {}
        self._ports: set[object] = set()
        self.any_port = False
        """Whether the supervisor may open ports by itself."""
        self.on_traced: Traced | None = None

    def start(self) -> None:
        """Begin to read."""
        self._keep(asyncio.create_task(self._read()))

    async def close(self) -> None:
        """End every stream, and the channel."""
        self._fail(SandboxError("the sandbox is closed"))
        if self._tasks:
            await asyncio.wait(self._tasks)

    def notify(self, operation: str, request: int = 0, /, **arguments: object) -> None:
        """Send a request. The supervisor replies only if `request` is not 0."""
        payload = json.dumps({"operation": operation, **arguments}).encode()
        if len(payload) > MAX_PAYLOAD:
            raise SupervisorError("the request is too long")
        if not self._error:
            self._writer.write(Frame(Kind.MESSAGE, request, payload).encode())

    async def ask(self, operation: str, *types: type | None, **arguments: object) -> Any:
        """Send a request, and return its result, which must have one of `types` if any are given."""
        if self._error:
            raise self._error
        request = next(self._requests)
        self.notify(operation, request, **arguments)
        if operation == "listen":
            self._listening[request] = arguments["port"]
        self._replies[request] = future = asyncio.get_running_loop().create_future()
        reply = await future
        try:
            if reason := field(reply, "error", str, None):
                raise SupervisorError(printable(reason[:256]))
            return field(reply, "result", *types) if types else reply.get("result")
        except Violation as violation:
            raise self.violated(violation) from None

    def violated(self, violation: Violation) -> SandboxError:
        """End the session, because the sandbox broke the protocol."""
        error = SandboxError(
            f"the sandbox was stopped: it sent {violation}",
            "a program inside may be tampering with it; treat this run as hostile",
        )
        self._fail(error)
        return error

    def new_process(self, output: Output) -> tuple[int, Process]:
        """A stream for a program that is about to start."""
        number = self._number()
        notify, ask = partial(self.notify, stream=number), partial(self.ask, stream=number)
        process = self._processes[number] = Process(StreamSender(self._writer, number), output, notify, ask)
        return number, process

    def new_connection(self, number: int | None = None) -> tuple[int, ChannelConnection]:
        """A stream for a connection: the supervisor's `number`, or one that the host is about to make."""
        if self._error:
            raise self._error
        number = number or self._number()
        connection = self._connections[number] = ChannelConnection(StreamSender(self._writer, number))
        task = asyncio.create_task(connection.run())
        task.add_done_callback(lambda _: self._connections.pop(number).close(last_frame=not self._error))
        self._keep(task)
        return number, connection

    def _number(self) -> int:
        self._newest[0] += 2
        return self._newest[0]

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _read(self) -> None:
        decoder = Decoder()
        try:
            while data := await self._next():
                for frame in decoder.feed(data):
                    self._route(frame)
                await asyncio.sleep(0)  # so that a flood of frames cannot starve the run's timers
            error = await self._explain() if self._explain else None
            self._fail(error or SandboxError("the sandbox ended unexpectedly", "run `orca doctor`"))
        except Violation as violation:
            self.violated(violation)
        except Exception as error:  # raised by a host callback; pass it to whoever awaits the sandbox
            self._fail(error)
        finally:  # after a second Ctrl-C, nothing may go on waiting for a reply
            self._fail(SandboxError("the sandbox is closed"))

    async def _next(self) -> bytes:
        with suppress(OSError):
            return await self._reader.read(2 * CHUNK)
        return b""

    def _route(self, frame: Frame) -> None:
        if frame.kind is Kind.MESSAGE:
            self._take_message(frame.stream, parse_message(frame.payload), len(frame.payload))
        elif frame.kind is Kind.REPORT:
            self._reports.receive(frame.payload)
        elif stream := self._connections.get(frame.stream) or self._processes.get(frame.stream):
            stream.receive(frame)
        elif not 0 < frame.stream <= self._newest[frame.stream % 2]:  # Frames may follow our CLOSE.
            raise Violation("a frame for a stream that was never opened")

    def _take_message(self, number: int, message: dict[str, Any], size: int) -> None:
        event = message.get("event")
        if event == "reply" and number in self._replies:
            # Record the port now, since its first client may arrive in the next frame.
            if (asked := self._listening.pop(number, None)) is not None and "error" not in message:
                self._ports.add(asked or field(message, "result", int))
            if not (future := self._replies.pop(number)).done():
                future.set_result(message)
        elif event == "exit" and number in self._processes:
            self._processes[number].exited(message)
        elif event == "open" and number == self._newest[1] + 2:
            self._opened(number, Dialed(field(message, "port", int), field(message, "host", str, None)))
        elif event == "traced" and self.on_traced:
            self._reports.count(size)
            self.on_traced([row for row in field(message, "rows", list) if isinstance(row, dict)])
        else:
            raise Violation("a message that nothing asked for")

    def _opened(self, number: int, dialed: Dialed) -> None:
        is_open = dialed.port in self._ports or (self.any_port and 0 < dialed.port < 1 << 16)
        if not is_open or len(dialed.host or "") > 253:
            raise Violation("a connection to an address that was never opened")
        if sum(stream % 2 for stream in self._connections) >= MAX_STREAMS:
            raise Violation(f"more than {MAX_STREAMS} connections at once")
        self._newest[1] = number
        try:
            _, connection = self.new_connection(number)
        except OSError as error:
            raise SandboxError(
                f"cannot take a connection from the sandbox: {error.strerror}", "raise `ulimit -n`"
            ) from error
        self._host.connected(connection.hand_over(), dialed)

    def _fail(self, error: Exception) -> None:
        if self._error:
            return
        self._error = error
        for future in self._replies.values():
            if not future.done():
                future.set_exception(error)
        for process in self._processes.values():
            process.end(error)
        for task in self._tasks:
            task.cancel()
        self._writer.close()
