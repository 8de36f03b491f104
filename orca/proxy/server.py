"""Accept each connection from a sandbox, and then read its requests, tunnel it or refuse it."""

import asyncio
import re
import socket
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from aiohttp import web

from orca.net.addresses import AddressError, HostPort, parse_host, parse_host_port
from orca.net.egress import WEB_PORTS, EgressRules
from orca.net.http import ClientResponder, Handler, HttpRequest, Rejected, end_to_end, tokens
from orca.net.peek import connect_head, server_name, speaks_http2, speaks_tls
from orca.net.serving import (
    HttpConnection,
    HttpResponder,
    RequestBodies,
    Served,
    raw_rejection,
    rejection,
    serve_socket,
)
from orca.net.tls import Interception
from orca.net.upstream import Upstream, UpstreamError
from orca.proxy.destinations import ConnectionInfo, DestinationFinder, is_proxy_itself
from orca.proxy.sink import Sink
from orca.proxy.sockets import ResponsesSocket, is_served
from orca.proxy.tunnels import Tunnels, check_server_name
from orca.record.netlog import NetLog

if TYPE_CHECKING:
    from orca.net.http2 import Http2Stream

_CONNECT_LINE = re.compile(r"CONNECT (\S+) HTTP/1\.[01]\r\n")
_LOGIN = re.compile(r"\r\nproxy-authorization:([^\r\n]*)", re.IGNORECASE)
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_TLS_ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"
_NO_WEBSOCKETS = "of all WebSocket traffic, only the Responses API can be recorded; use HTTP streaming"
_NO_GRPC = "gRPC needs HTTP/2 all the way to its server, and orca calls servers over HTTP/1.1"


class ProxyServer:
    """Serves accepted sockets. `handler` gets each call that orca reads, and decides what goes live."""

    def __init__(
        self,
        egress: EgressRules,
        handler: Handler,
        netlog: NetLog,
        upstream: Upstream | None,
        interception: Interception | None = None,
        *,
        token: str | None = None,
        captured: Sequence[str] = (),
        sink: Sink | None = None,
    ) -> None:
        self._egress = egress
        self._handler = handler
        self._netlog = netlog
        self._interception = interception
        self._destinations = DestinationFinder(self._decrypts, captured, token)
        self._sink = sink
        self._tunnels = sink or Tunnels(egress, upstream, netlog)
        self._bodies = RequestBodies()
        self._connections: set[asyncio.Task[None]] = set()
        self._responders: dict[asyncio.Task[None], ClientResponder] = {}
        self._warned: set[str] = set()
        self._closed = False
        self.ports = sorted({*egress.ports, *(interception.ports if interception else ())} - set(WEB_PORTS))
        """The ports to listen on besides 80 and 443: those of granted and of decrypted hosts."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """End every connection, and wait until its events are written."""
        self._closed = True
        for task in self._connections:
            task.cancel()
        for task in self._responders:
            self._abandon(task)
        while pending := {*self._connections, *self._responders}:
            await asyncio.wait(pending)

    def accept(self, sock: socket.socket, *, port: int, host: str | None, proxy: bool) -> None:
        """Take over a client's socket. It came to the proxy's port, or else looked up `host`."""
        if self._closed:
            sock.close()
            return
        sock.setblocking(False)
        task = self._spawn(self._at_proxy(sock, port) if proxy else self._by_name(sock, host, port))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: sock.close())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def report(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            if error and not isinstance(error, ConnectionError):
                self._warn(f"the proxy failed: {type(error).__name__}: {error}")

        task = asyncio.create_task(work)
        task.add_done_callback(report)
        return task

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < 20:
            self._warned.add(message)
            self._netlog.warn(message)

    def _decrypts(self, peer: HostPort) -> bool:
        return self._interception is not None and self._interception.covers(peer)

    # Connections

    async def _at_proxy(self, sock: socket.socket, port: int) -> None:
        try:
            while (head := await connect_head(sock)) is not None:
                peer = self._connect_target(head)
                if not (self._decrypts(peer) or is_proxy_itself(peer, port)):
                    return await self._tunnels.splice(sock, peer, _ESTABLISHED)
                await asyncio.get_running_loop().sock_sendall(sock, _ESTABLISHED)
                if not is_proxy_itself(peer, port):
                    return await self._decrypt(sock, peer)
            return await self._serve(sock, ConnectionInfo(port, proxy=True))
        except UpstreamError as error:
            _send_last_bytes(sock, raw_rejection(error.status, error.message))
        except (AddressError, Rejected) as error:
            self._netlog.failed(None, str(error), method="CONNECT")
            _send_last_bytes(sock, raw_rejection(error.status, str(error)))

    def _connect_target(self, head: str) -> HostPort:
        login = _LOGIN.search(head)
        self._destinations.check_login(login[1] if login else "")
        if not (line := _CONNECT_LINE.match(head)):
            raise AddressError("the CONNECT request is not well-formed")
        return parse_host_port(line[1])

    async def _by_name(self, sock: socket.socket, looked_up: str | None, port: int) -> None:
        """A client that ignores proxy variables, or a service that is not HTTP."""
        tls = False
        try:
            host = parse_host(looked_up) if looked_up else None
            if self._sink and host and not self._decrypts(HostPort(host, port)):
                return await self._sink.splice(sock, HostPort(host, port))
            if port in WEB_PORTS:  # on any other port the server may be the first to speak
                if not (tls := await speaks_tls(sock)):
                    return await self._serve(sock, ConnectionInfo(port, host=host))
                host = host or await server_name(sock)
            peer = HostPort(host, port) if host else self._local_service(port)
            if self._decrypts(peer):
                return await self._decrypt(sock, peer, named=host is not None)
            return await self._tunnels.splice(sock, peer)
        except (AddressError, UpstreamError) as error:
            if isinstance(error, AddressError):  # a tunnel writes down its own failure
                self._netlog.failed(None, str(error))
            _send_last_bytes(sock, _TLS_ACCESS_DENIED if tls else b"")

    def _local_service(self, port: int) -> HostPort:
        spellings = [
            self._egress.local_service(port),
            HostPort("localhost", port),
            HostPort("127.0.0.1", port),
        ]
        return next(filter(self._decrypts, spellings), spellings[0])

    async def _decrypt(self, sock: socket.socket, peer: HostPort, *, named: bool = True) -> None:
        if not await speaks_tls(sock):
            await self._serve(sock, ConnectionInfo(peer.port, host=peer.host if named else None))
            return
        try:
            await check_server_name(sock, peer)
            await self._serve(sock, ConnectionInfo(peer.port, host=peer.host, scheme="https"))
        except AddressError as error:
            self._netlog.refused(peer, str(error))
            _send_last_bytes(sock, _TLS_ACCESS_DENIED)
        except OSError:
            reason = "the client gave up the TLS handshake; it may pin certificates or keep its own roots"
            self._netlog.failed(peer, reason, rule="tls_handshake_failed")
            self._warn(f"{peer}: {reason} (tls_handshake_failed)")

    async def _serve(self, sock: socket.socket, connection: ConnectionInfo) -> None:
        tls = None
        if connection.scheme == "https" and connection.host and self._interception:
            tls = self._interception.context_for(connection.host)
        malformed = partial(self._netlog.failed, connection.peer)
        clear_http2 = tls is None and await speaks_http2(sock)

        def choose(http2: bool) -> Served:
            if not (http2 or clear_http2):
                return HttpConnection(partial(self._request, connection), malformed)
            from orca.net.http2 import Http2Connection  # few clients need it, and h2 is slow to load

            return Http2Connection(lambda stream: self._spawn(self._stream(connection, stream)), malformed)

        await serve_socket(sock, tls, choose)

    # Requests

    async def _request(self, connection: ConnectionInfo, request: web.BaseRequest) -> web.StreamResponse:
        peer, headers = connection.peer, request.headers
        try:
            host, login = ",".join(headers.getall("host", ())), headers.get("proxy-authorization", "")
            to = self._destinations.locate(connection, request.method, request.raw_path, host, login)
            peer = to.origin.host_port if to.origin else None
            http = HttpRequest(request.method, to.origin, to.target, end_to_end(headers.items()), b"")
            if "websocket" in tokens(headers.get("upgrade", "")):
                if not (to.read and is_served(to.target)):
                    raise Rejected(426, _NO_WEBSOCKETS)  # the one status at which clients fall back at once
                with self._bodies.holding() as hold:
                    return await ResponsesSocket(http, self._dispatch, hold, self._warn).serve(request)
            async with self._bodies.read(request) as body:
                responder = HttpResponder(request)
                await self._dispatch(replace(http, body=body), responder, read=to.read)
                return responder.response
        except (AddressError, Rejected) as error:
            self._netlog.failed(peer, str(error), method=request.method)
            return rejection(error.status, str(error))

    async def _stream(self, connection: ConnectionInfo, stream: "Http2Stream") -> None:
        """`_request`, for HTTP/2."""
        peer, headers = connection.peer, dict(stream.headers)
        try:
            stream.check()
            login = headers.get("proxy-authorization", "")
            to = self._destinations.locate(connection, stream.method, stream.target, stream.host, login)
            peer = to.origin.host_port if to.origin else None
            if re.match(r"application/grpc($|[+;])", headers.get("content-type", "")):
                self._netlog.failed(peer, _NO_GRPC, rule="tls_h2_only")
                self._warn(
                    f"{peer or 'the model API'}: {_NO_GRPC} (tls_h2_only); leave this host out of --tls-hosts"
                )
                return await stream.fail(505, _NO_GRPC)
            async with self._bodies.collect(stream.chunks(), headers.get("content-encoding", "")) as body:
                http = HttpRequest(stream.method, to.origin, to.target, end_to_end(stream.headers), body)
                await self._dispatch(http, stream, read=to.read)
        except (AddressError, Rejected) as error:
            self._netlog.failed(peer, str(error), method=stream.method)
            await stream.fail(error.status, str(error))

    async def _dispatch(self, http: HttpRequest, responder: ClientResponder, *, read: bool = True) -> None:
        if self._closed:
            raise asyncio.CancelledError
        # A task of its own, so that a client that leaves with its whole answer interrupts nothing.
        task = self._spawn(self._answer(http, responder, read=read))
        self._responders[task] = responder
        task.add_done_callback(self._responders.pop)
        try:
            await asyncio.wait([task])
        finally:
            self._abandon(task)
        if not responder.ended:
            responder.abort()

    def _abandon(self, task: asyncio.Task[None]) -> None:
        if not task.done() and not task.cancelling() and not self._responders[task].ended:
            task.cancel()

    async def _answer(self, http: HttpRequest, responder: ClientResponder, *, read: bool) -> None:
        if http.origin and not read:
            try:
                await self._tunnels.relay(http.origin, http, responder)
            except UpstreamError as error:
                await responder.fail(error.status, error.message)
            return
        try:
            await self._handler(http, responder)
        except Exception as error:
            reason = f"the proxy failed with {type(error).__name__}"
            await responder.fail(500, reason)
            self._netlog.failed(http.host_port, reason)
            raise


def _send_last_bytes(sock: socket.socket, data: bytes) -> None:
    with suppress(OSError):
        sock.send(data)
        sock.recv(1 << 20)  # closing over unread bytes would reset the connection, and lose `data`
