"""HTTP/1.1 on one accepted socket. All use of aiohttp's server is here."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from orca.net.codings import Decompressor, coding_of
from orca.net.http import Rejected, error_body, send_error

MAX_BODY = 128 << 20
"""The largest request, before decoding and after."""
MAX_HELD = 512 << 20
"""All the requests that one proxy holds in memory, together."""
MAX_HEADER = 1 << 16

_SILENT = logging.Logger("orca.proxy", logging.CRITICAL + 1)

Serve = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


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
        self._lost = asyncio.Event()

    async def run(self, sock: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Serve until the client leaves. Raises `OSError` if TLS fails, and `Rejected` for HTTP/2."""
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: self, sock, ssl=tls)
        try:
            if self._wants_h2:
                raise Rejected(505, "the client offers only HTTP/2, and orca decrypts only HTTP/1.1")
            await self._lost.wait()
        finally:
            if not self._lost.is_set():
                transport.abort()
                await self._lost.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        tls = transport.get_extra_info("ssl_object")
        self._wants_h2 = tls is not None and tls.selected_alpn_protocol() == "h2"
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if not self._wants_h2:
            super().data_received(data)
            self._end_broken_body()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._lost.set()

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


class HttpResponder:
    """The `Responder` for one request."""

    def __init__(self, request: web.BaseRequest) -> None:
        self.response = web.StreamResponse()
        self.ended = False
        self._request = request

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """Send the status and headers. A value of several lines is a header sent several times."""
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

    async def fail(self, status: int, reason: str) -> None:
        """End the answer as an error, in the only way that is still open."""
        if self.ended:
            return
        if self.response.prepared:
            self.abort()
        else:
            self.response = web.StreamResponse()
            await send_error(self, status, error_body(reason))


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

    @asynccontextmanager
    async def read(self, request: web.BaseRequest) -> AsyncIterator[bytes]:
        """A request's whole body, decoded. It counts against `MAX_HELD` until the block ends."""
        body, size = bytearray(), 0
        try:
            async for piece in _pieces(request):
                body += piece
                size, self._held = size + len(piece), self._held + len(piece)
                if self._held > MAX_HELD:
                    raise Rejected(429, f"the requests in progress come to over {MAX_HELD >> 20} MiB")
            whole = bytes(body)
            body.clear()
            yield whole
        finally:
            self._held -= size


async def _pieces(request: web.BaseRequest) -> AsyncIterator[bytes]:
    too_large = Rejected(413, f"the request is larger than {MAX_BODY >> 20} MiB")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    if request.headers.get("transfer-encoding", "chunked").lower() != "chunked":
        raise Rejected(400, "the only transfer encoding that orca reads is chunked")
    size = 0
    try:
        decoder = Decompressor(coding_of(", ".join(request.headers.getall("content-encoding", ()))))
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async for data in request.content.iter_any():
            for piece in decoder.feed(data):
                if (size := size + len(piece)) > MAX_BODY:
                    raise too_large
                yield piece
            if request.content.total_bytes > MAX_BODY:
                raise too_large
        decoder.finish()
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
