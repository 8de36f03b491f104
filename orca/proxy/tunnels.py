"""Tunnels: traffic that passes the proxy unread. The trace gets its host, sizes and duration."""

import asyncio
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orca.net.addresses import AddressError, HostPort, Origin
from orca.net.egress import EgressRules
from orca.net.http import HttpRequest, Responder
from orca.net.peek import server_name, speaks_tls
from orca.net.upstream import Refused, Streams, Upstream, UpstreamError
from orca.record.netlog import NetLog, TunnelCounts

READ_SIZE = 1 << 18


class Tunnels:
    """Opens the tunnels that the egress rules allow, and writes each one and each refusal to the trace."""

    def __init__(self, egress: EgressRules, upstream: Upstream | None, netlog: NetLog) -> None:
        self._egress = egress
        self._upstream = upstream
        self._netlog = netlog

    async def splice(self, sock: socket.socket, peer: HostPort, greeting: bytes = b"") -> None:
        """Dial, greet the client, and copy both ways. Raises `UpstreamError` if it cannot dial."""
        with self._noting_failure(peer):
            origin = await self._upstream_for(peer).connect(peer)
        try:
            with self._netlog.tunnel(peer) as counts:
                await asyncio.get_running_loop().sock_sendall(sock, greeting)
                await self._copy(sock, origin, peer, counts)
        except BaseException:
            origin[1].transport.abort()
            raise
        origin[1].close()

    async def relay(self, origin: Origin, http: HttpRequest, responder: Responder) -> None:
        """Pass on one HTTP call. Raises `UpstreamError` if there is no answer to pass back."""
        peer = origin.host_port
        with self._noting_failure(peer):
            upstream, url = self._upstream_for(peer), f"{origin}{http.target}"
            sending = upstream.request(http.method, url, http.headers, http.body, granted=False)
            with self._netlog.tunnel(peer) as counts:
                try:
                    async with sending as reply:
                        counts.bytes_to_origin = len(http.body)
                        await responder.start(reply.status, reply.headers, reply.length)
                        async for chunk in reply.chunks():
                            counts.bytes_to_client += len(chunk)
                            await responder.write(chunk)
                except UpstreamError as error:
                    counts.error = error.message
                    raise
        await responder.finish()

    def _upstream_for(self, peer: HostPort) -> Upstream:
        reason = self._egress.refusal(peer)
        if reason or self._upstream is None:
            raise Refused(reason or "this run has no way out")
        return self._upstream

    @contextmanager
    def _noting_failure(self, peer: HostPort) -> Iterator[None]:
        try:
            yield
        except UpstreamError as error:
            note = self._netlog.refused if isinstance(error, Refused) else self._netlog.failed
            note(peer, error.message)
            raise

    async def _copy(self, sock: socket.socket, origin: Streams, peer: HostPort, counts: TunnelCounts) -> None:
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(_send(sock, origin[1], peer, counts))
                directions.create_task(_receive(origin[0], sock, counts))
        except* AddressError as errors:
            counts.error = str(errors.exceptions[0])
            self._netlog.refused(peer, counts.error)
        except* OSError:
            counts.error = "the connection was reset"
            with suppress(OSError):  # pass the reset on: after a clean close, half a file looks whole
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


async def check_server_name(sock: socket.socket, peer: HostPort) -> None:
    """Refuse a TLS client that asks, inside a connection to one host, for another."""
    if (name := await server_name(sock)) not in (None, peer.host):
        raise AddressError(f"the connection is to {peer.host}, but TLS asks for {name}")


async def _send(
    sock: socket.socket, origin: asyncio.StreamWriter, peer: HostPort, counts: TunnelCounts
) -> None:
    if peer.port == 443 and await speaks_tls(sock):
        await check_server_name(sock, peer)
    while data := await asyncio.get_running_loop().sock_recv(sock, READ_SIZE):
        counts.bytes_to_origin += len(data)
        origin.write(data)
        await origin.drain()
    with suppress(OSError):  # the origin may have gone first
        origin.write_eof() if origin.can_write_eof() else origin.close()


async def _receive(origin: asyncio.StreamReader, sock: socket.socket, counts: TunnelCounts) -> None:
    while data := await origin.read(READ_SIZE):
        counts.bytes_to_client += len(data)
        await asyncio.get_running_loop().sock_sendall(sock, data)
    with suppress(OSError):
        sock.shutdown(socket.SHUT_WR)
