"""HTTP/1.1 on one accepted socket, by aiohttp's server, and the reading of request bodies."""

import asyncio
import io
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Protocol, cast

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from orca.net.codings import Decompressor, coding_of
from orca.net.http import ClientResponder, Rejected, error_body

MAX_BODY = 128 << 20
"""The largest request, before decoding and after."""
MAX_HELD = 512 << 20
"""All the requests that one proxy holds in memory, together."""
MAX_HEADER = 1 << 16

_SILENT = logging.Logger("orca.proxy", logging.CRITICAL + 1)

Serve = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Served(Protocol):
    """An `asyncio.Protocol` that says when its client has left."""

    lost: asyncio.Event

    def connection_made(self, transport: asyncio.BaseTransport) -> None: ...


async def serve_socket(
    sock: socket.socket, tls: ssl.SSLContext | None, choose: Callable[[bool], Served]
) -> None:
    """Serve until the client leaves. `choose` is told if TLS agreed on h2. Failed TLS is an `OSError`."""
    transport, switch = await asyncio.get_running_loop().connect_accepted_socket(
        lambda: _Switch(choose), sock, ssl=tls
    )
    lost = switch.chosen.lost
    try:
        await lost.wait()
    finally:
        if not lost.is_set():
            transport.abort()
            await lost.wait()


class _Switch(asyncio.Protocol):
    """Hands a connection to its protocol once the handshake is over."""

    def __init__(self, choose: Callable[[bool], Served]) -> None:
        self._choose = choose

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        tls = transport.get_extra_info("ssl_object")
        self.chosen = self._choose(tls is not None and tls.selected_alpn_protocol() == "h2")
        transport.set_protocol(cast(asyncio.Protocol, self.chosen))
        self.chosen.connection_made(transport)


class HttpConnection(web.RequestHandler):
    """One client. `malformed` is called for each request that the parser refuses."""

    def __init__(self, serve: Serve, malformed: Callable[[str], None]) -> None:
        super().__init__(
            web.Server(self._serve_one, handler_cancellation=True),
            loop=asyncio.get_running_loop(),
            logger=_SILENT,
            access_log=None,  # type: ignore[arg-type]
            tcp_keepalive=False,
            auto_decompress=False,
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
        )
        self._serve = serve
        self._malformed = malformed
        self._body: StreamReader | None = None
        self.lost = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._end_broken_body()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.lost.set()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        reason = "the request is not well-formed HTTP/1.1, or its length is ambiguous"
        self._malformed(reason)  # the parser's own message quotes the request, auth headers and all
        return rejection(400, reason)

    async def _serve_one(self, request: web.BaseRequest) -> web.StreamResponse:
        self._body = request.content
        self._end_broken_body()
        return await self._serve(request)

    def _end_broken_body(self) -> None:
        """aiohttp queues a bad chunk's error behind its request, which would wait for ever for its body."""
        if self._messages and self._body is not None and not self._body.is_eof():
            self._body.set_exception(web.RequestPayloadError())


class HttpResponder(ClientResponder):
    """The `Responder` for one request."""

    def __init__(self, request: web.BaseRequest) -> None:
        self.response = web.StreamResponse()
        self._request = request

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """Send the status and headers. A value of several lines is a header sent several times."""
        self.started = True
        self.response.set_status(status)
        for name, values in headers.items():
            self.response.headers.extend((name, value) for value in values.split("\n"))
        if length is not None:
            self.response.content_length = length
        await _unless_gone(self.response.prepare(self._request))

    async def write(self, chunk: bytes) -> None:
        if chunk and self._request.method != "HEAD" and self.response.status not in (204, 304):
            await _unless_gone(self.response.write(chunk))

    async def finish(self) -> None:
        self.ended = True
        with suppress(ConnectionError):
            await self.response.write_eof()

    def abort(self) -> None:
        """Close the connection once what was written has gone out, with the body unfinished."""
        self.ended = True
        self._request.protocol.force_close()


async def _unless_gone(sending: Awaitable[object]) -> None:
    """However a client's leaving is noticed, its handler sees the same thing: cancellation."""
    try:
        await sending
    except ConnectionError:
        raise asyncio.CancelledError from None


class RequestBodies:
    """Reads request bodies, so that many connections together cannot fill the host's memory."""

    def __init__(self) -> None:
        self._held = 0

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that counts bytes against `MAX_HELD`, until the block ends."""
        own, over = 0, False

        def hold(size: int) -> None:
            nonlocal own
            if not over:
                own, self._held = own + size, self._held + size
            if size > 0 and self._held > MAX_HELD:
                raise Rejected(429, f"the requests in progress come to over {MAX_HELD >> 20} MiB")

        try:
            yield hold
        finally:
            over, self._held = True, self._held - own

    def read(self, request: web.BaseRequest) -> AbstractAsyncContextManager[bytes]:
        """`collect`, for a request of HTTP/1.1."""
        return self.collect(_chunks(request), ", ".join(request.headers.getall("content-encoding", ())))

    @asynccontextmanager
    async def collect(self, chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
        """A request's whole body, decoded. It counts against `MAX_HELD` until the block ends."""
        body, decoder, sent = io.BytesIO(), Decompressor(coding_of(encoding)), 0
        with self.holding() as hold:
            async for chunk in chunks:
                _check_size(sent := sent + len(chunk))
                for piece in decoder.feed(chunk):
                    _check_size(body.tell() + len(piece))
                    hold(len(piece))
                    body.write(piece)
            decoder.finish()
            yield body.getvalue()  # which makes no copy


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Rejected(413, f"the request is larger than {MAX_BODY >> 20} MiB")


async def _chunks(request: web.BaseRequest) -> AsyncIterator[bytes]:
    _check_size(request.content_length or 0)
    if request.headers.get("transfer-encoding", "chunked").lower() != "chunked":
        raise Rejected(400, "the only transfer encoding that orca reads is chunked")
    try:
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async for data in request.content.iter_any():
            yield data
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Rejected(400, "the request's body is cut short or badly framed") from None


def rejection(status: int, reason: str) -> web.Response:
    """An error that also ends the connection, since the rest of the request may be unread."""
    response = web.Response(status=status, body=error_body(reason), content_type="application/json")
    if status == 407:
        response.headers["Proxy-Authenticate"] = 'Basic realm="orca"'
    response.force_close()
    return response


def raw_rejection(status: int, reason: str) -> bytes:
    """The same, as bytes for a socket that aiohttp does not serve."""
    response, body = rejection(status, reason), error_body(reason)
    headers = {**response.headers, "Content-Length": len(body), "Connection": "close"}
    lines = [f"HTTP/1.1 {status} {response.reason}", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body
