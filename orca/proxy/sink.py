"""An experiment's fake network. It takes the place of `Tunnels`, accepts all, and has no way to dial."""

import asyncio
import re
import socket
from contextlib import suppress

from aiohttp import web

from orca.net.addresses import HostPort, Origin
from orca.net.http import HttpRequest, Rejected, Responder, end_to_end
from orca.net.peek import server_name, speaks_tls
from orca.net.serving import (
    MAX_BODY,
    HttpConnection,
    HttpResponder,
    RequestBodies,
    Serve,
    rejection,
    serve_socket,
)
from orca.net.tls import Interception
from orca.record.netlog import NetLog

QUIET_SECONDS = 2.0
"""How long a client that does not speak HTTP may be silent. It may be waiting for the server to speak."""
_HTTP2 = b"PRI * HTTP/2"
_REQUEST_LINE = re.compile(rb"[A-Z]{3,12} \S")


class Sink:
    """Answers every HTTP call with an empty 200, and listens to any other client until it falls silent."""

    def __init__(self, netlog: NetLog, authority: Interception) -> None:
        self._netlog = netlog
        self._authority = authority
        self._bodies = RequestBodies()

    async def relay(self, origin: Origin, http: HttpRequest, responder: Responder) -> None:
        """Take one HTTP call."""
        await self.take(origin, http, responder)
        await responder.finish()

    async def take(self, origin: Origin, http: HttpRequest, responder: Responder) -> None:
        """The same, for a caller that finishes the reply itself."""
        self._netlog.sunk(origin.host_port, http)
        await responder.start(200, {"content-type": "text/plain"}, 0)

    async def splice(self, sock: socket.socket, peer: HostPort, greeting: bytes = b"") -> None:
        """Take a whole connection. Whatever in it is not read as a request is written down as bytes."""
        unread, heard = bytearray(), False
        try:
            await asyncio.get_running_loop().sock_sendall(sock, greeting)
            async with asyncio.timeout(QUIET_SECONDS):
                tls = await speaks_tls(sock)
            if heard := tls or bool(_REQUEST_LINE.match(sock.recv(16, socket.MSG_PEEK))):
                await self._serve(sock, peer, unread, tls=tls)
            while not heard and len(unread) < MAX_BODY:
                async with asyncio.timeout(QUIET_SECONDS):
                    if not (data := await asyncio.get_running_loop().sock_recv(sock, 1 << 18)):
                        break
                unread += data
        except (TimeoutError, ConnectionError):
            pass
        finally:
            with suppress(OSError):  # The run may have ended with the client's last bytes on their way.
                unread += b"" if heard else sock.recv(1 << 20)
            if unread or not heard:
                self._netlog.sunk(peer, bytes(unread))

    async def _serve(self, sock: socket.socket, peer: HostPort, unread: bytearray, *, tls: bool) -> None:
        origin = Origin("https" if tls else "http", *peer)

        async def take(request: web.BaseRequest) -> web.StreamResponse:
            headers = end_to_end(request.headers.items()) | {"host": request.headers.get("host", "")}
            responder = HttpResponder(request)
            try:
                async with self._bodies.read(request) as body:
                    unread.clear()
                    http = HttpRequest(request.method, origin, request.raw_path, headers, body)
                    await self.relay(origin, http, responder)
            except Rejected as error:
                return rejection(error.status, str(error))
            return responder.response

        context = self._authority.context_for(await server_name(sock) or peer.host) if tls else None
        try:
            await serve_socket(sock, context, lambda http2: _Tapped(take, unread))
        except OSError:
            self._netlog.failed(peer, "the client keeps its own certificates", rule="tls_handshake_failed")
        if unread.startswith(_HTTP2):
            self._netlog.failed(peer, "the client speaks only HTTP/2", rule="tls_h2_only")


class _Tapped(HttpConnection):
    """Keeps what arrives, since a client may send something else than HTTP, or leave before it is served."""

    def __init__(self, serve: Serve, unread: bytearray) -> None:
        super().__init__(serve, lambda reason: None)
        self._unread = unread

    def data_received(self, data: bytes) -> None:
        self._unread += data[: max(MAX_BODY - len(self._unread), 0)]
        super().data_received(data)
