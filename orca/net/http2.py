"""HTTP/2 from a client. All use of the h2 library is here. Calls go on to their server over HTTP/1.1."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError

from orca.net.http import TOKEN, ClientResponder, Rejected

WINDOW = 1 << 20
"""How much a client may send ahead of the proxy's reading, on one connection."""
_TARGET = re.compile(r"[!-~]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Http2Connection(asyncio.Protocol):
    """One client. `serve` gets each request in a task, which is cancelled if the client gives it up."""

    def __init__(
        self, serve: Callable[["Http2Stream"], Awaitable[None]], malformed: Callable[[str], None]
    ) -> None:
        self.lost = asyncio.Event()
        self.h2 = H2Connection(H2Configuration(client_side=False))
        self._serve, self._malformed = serve, malformed
        self._streams: dict[int, tuple[Http2Stream, asyncio.Future[None]]] = {}
        self._paused = False
        self._room = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(WINDOW)
        self.flush()

    def data_received(self, data: bytes) -> None:
        try:
            for event in self.h2.receive_data(data):
                self._take(event)
        except ProtocolError:  # its message may quote a header
            self._malformed("the request is not well-formed HTTP/2")
            self.flush()
            self._transport.close()
        else:
            self.flush()
            self._room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        for _, task in self._streams.values():
            task.cancel()
        self.lost.set()

    def pause_writing(self) -> None:
        """Stop reading too, or a client could pile up the answers to its pings."""
        self._paused = True
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._paused = False
        self._transport.resume_reading()
        self._room.set()

    def flush(self) -> None:
        """Send the frames that are ready."""
        if (data := self.h2.data_to_send()) and not self._transport.is_closing():
            self._transport.write(data)

    async def room_on(self, stream: int) -> int:
        """Wait until the client takes more of this stream, and return the size of the next frame."""
        while self._paused or (window := self.h2.local_flow_control_window(stream)) <= 0:
            self._room.clear()
            await self._room.wait()
        return min(window, self.h2.max_outbound_frame_size)

    def _take(self, event: events.Event) -> None:
        match event:
            case events.RequestReceived(stream_id=number):
                stream = Http2Stream(self, number, event.headers)
                task = asyncio.ensure_future(self._serve(stream))
                self._streams[number] = stream, task
                task.add_done_callback(lambda _: self._streams.pop(number)[0].release())
            case events.DataReceived(stream_id=number) if number in self._streams:
                self._streams[number][0].arrived.put_nowait(event)
            case events.DataReceived(stream_id=number):
                self.h2.acknowledge_received_data(event.flow_controlled_length, number)
            case events.StreamEnded(stream_id=number) if number in self._streams:
                self._streams[number][0].arrived.put_nowait(None)
            case events.StreamReset(stream_id=number) if number in self._streams:
                self._streams[number][1].cancel()
            case events.ConnectionTerminated():
                self._transport.close()


class Http2Stream(ClientResponder):
    """One request, and the way back for its answer."""

    def __init__(
        self, connection: Http2Connection, number: int, fields: Iterable[tuple[bytes, bytes]]
    ) -> None:
        pairs = [(name.decode("latin-1"), value.decode(errors="surrogateescape")) for name, value in fields]
        given = dict(pairs)
        self.method, self.target = given.get(":method", ""), given.get(":path", "/")
        self.host = given.get(":authority") or given.get("host", "")
        self.headers = [(name, value) for name, value in pairs if not name.startswith(":")]
        self.arrived: asyncio.Queue[events.DataReceived | None] = asyncio.Queue()
        self._connection, self._h2, self._number = connection, connection.h2, number
        self._bodiless = self.method == "HEAD"

    def check(self) -> None:
        """Refuse what only HTTP/2 can carry: in HTTP/1.1 a server would read it as another request."""
        names = (self.method, *(name for name, _ in self.headers))
        plain = all(map(TOKEN.fullmatch, names)) and _TARGET.fullmatch(self.target)
        if not plain or any(_CONTROL.search(value) for _, value in self.headers):
            raise Rejected(400, "the request's method, path or headers hold a character that is not allowed")

    async def chunks(self) -> AsyncIterator[bytes]:
        """The request's body, as it arrives."""
        while (event := await self.arrived.get()) is not None:
            self._acknowledge(event)
            yield event.data

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """Send the status and headers. A value of several lines is a header sent several times."""
        self.started, self._bodiless = True, self._bodiless or status in (204, 304)
        fields = [(":status", str(status)), *([] if length is None else [("content-length", str(length))])]
        fields += [(name, value) for name, values in headers.items() for value in values.split("\n")]
        encoded = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in fields]
        try:
            self._h2.send_headers(self._number, encoded)
        except ProtocolError:  # the client has left
            raise asyncio.CancelledError from None
        self._connection.flush()

    async def write(self, chunk: bytes) -> None:
        rest = memoryview(b"" if self._bodiless else chunk)
        try:
            while rest:
                size = await self._connection.room_on(self._number)
                self._h2.send_data(self._number, rest[:size].tobytes())
                self._connection.flush()
                rest = rest[size:]
        except ProtocolError:
            raise asyncio.CancelledError from None

    async def finish(self) -> None:
        self.ended = True
        with suppress(ProtocolError):
            self._h2.end_stream(self._number)
        self._connection.flush()

    def abort(self) -> None:
        """Reset this stream alone, after what was written."""
        self.ended = True
        with suppress(ProtocolError):
            self._h2.reset_stream(self._number, ErrorCodes.INTERNAL_ERROR)
        self._connection.flush()

    def release(self) -> None:
        """Give the connection back the room that an unread body takes up."""
        if not self.ended:
            self.abort()
        while not self.arrived.empty():
            if event := self.arrived.get_nowait():
                self._acknowledge(event)

    def _acknowledge(self, event: events.DataReceived) -> None:
        with suppress(ProtocolError):
            self._h2.acknowledge_received_data(event.flow_controlled_length, self._number)
        self._connection.flush()
