"""Traffic that passes unread. The trace gets its host, port, sizes and duration, and no content."""

import asyncio
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from orca.net.addresses import AddressError, HostPort, endpoint_of
from orca.net.egress import EgressRules
from orca.net.http import HttpRequest, Origin, Responder
from orca.net.peek import server_name, speaks_tls
from orca.net.upstream import Refused, Streams, Upstream, UpstreamError
from orca.record.journal import Journal, Refusals

READ_SIZE = 1 << 18


@dataclass
class _Tally:
    bytes_to_origin: int = 0
    bytes_to_client: int = 0
    error: str | None = None


class Tunnels:
    """Carries what the policy allows, and writes down each passage and each refusal."""

    def __init__(
        self, policy: EgressRules, upstream: Upstream | None, journal: Journal, refusals: Refusals
    ) -> None:
        self.tunnelled: list[str] = []
        self._policy = policy
        self._upstream = upstream
        self._journal = journal
        self._refusals = refusals

    async def splice(self, sock: socket.socket, endpoint: HostPort, greeting: bytes = b"") -> None:
        """Dial, greet the client, and copy both ways. Raises `UpstreamError` if it cannot dial."""
        with self._noting_failure(endpoint):
            origin = await self._way_to(endpoint).connect(endpoint)
        try:
            with self._passage(endpoint) as tally:
                await asyncio.get_running_loop().sock_sendall(sock, greeting)
                await self._copy(sock, origin, endpoint, tally)
        except BaseException:
            origin[1].transport.abort()
            raise
        origin[1].close()

    async def relay(self, origin: Origin, call: HttpRequest, responder: Responder) -> None:
        """Pass on one HTTP call. Raises `UpstreamError` if there is no answer to pass back."""
        endpoint = endpoint_of(origin)
        with self._noting_failure(endpoint):
            url = f"{origin}{call.target}"
            sending = self._way_to(endpoint).request(call.method, url, call.headers, call.body, granted=False)
            with self._passage(endpoint) as tally:
                async with sending as reply:
                    tally.bytes_to_origin = len(call.body)
                    length = {} if reply.length is None else {"content-length": str(reply.length)}
                    await responder.start(reply.status, reply.headers | length)
                    async for chunk in reply.chunks():
                        tally.bytes_to_client += len(chunk)
                        await responder.write(chunk)
        await responder.finish()

    def _way_to(self, endpoint: HostPort) -> Upstream:
        reason = self._policy.refusal(endpoint)
        if reason or self._upstream is None:
            raise Refused(reason or "this run has no way out")
        return self._upstream

    @contextmanager
    def _noting_failure(self, endpoint: HostPort) -> Iterator[None]:
        try:
            yield
        except UpstreamError as error:
            note = self._refusals.refused if isinstance(error, Refused) else self._refusals.failed
            note(endpoint, error.message)
            raise

    @contextmanager
    def _passage(self, endpoint: HostPort) -> Iterator[_Tally]:
        where = {**endpoint._asdict(), "intercepted": False}
        request = self._journal.event(
            "net.request", "agent", attrs=where | {"reason": "not a decrypted host"}
        )
        tally, began = _Tally(), time.monotonic()
        try:
            yield tally
        except UpstreamError as error:
            tally.error = error.message
            raise
        finally:
            if str(endpoint) not in self.tunnelled and (tally.bytes_to_client or not tally.error):
                self.tunnelled.append(str(endpoint))
            counts = {name: value for name, value in vars(tally).items() if value is not None}
            counts["duration_ms"] = round((time.monotonic() - began) * 1000)
            self._journal.event("net.response", "orca", attrs=where | counts, causes=[request])

    async def _copy(self, sock: socket.socket, origin: Streams, endpoint: HostPort, tally: _Tally) -> None:
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(_send(sock, origin[1], endpoint, tally))
                directions.create_task(_receive(origin[0], sock, tally))
        except* AddressError as errors:
            tally.error = str(errors.exceptions[0])
            self._refusals.refused(endpoint, tally.error)
        except* OSError:
            tally.error = "the connection was reset"
            with suppress(OSError):  # pass the reset on: after a clean close, half a file looks whole
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


async def check_server_name(sock: socket.socket, endpoint: HostPort) -> None:
    """Refuse a TLS client that asks, inside a connection to one host, for another."""
    if (name := await server_name(sock)) not in (None, endpoint.host):
        raise AddressError(f"the connection is to {endpoint.host}, but TLS asks for {name}")


async def _send(sock: socket.socket, origin: asyncio.StreamWriter, endpoint: HostPort, tally: _Tally) -> None:
    if endpoint.port == 443 and await speaks_tls(sock):
        await check_server_name(sock, endpoint)
    while data := await asyncio.get_running_loop().sock_recv(sock, READ_SIZE):
        tally.bytes_to_origin += len(data)
        origin.write(data)
        await origin.drain()
    with suppress(OSError):  # the origin may have gone first
        origin.write_eof() if origin.can_write_eof() else origin.close()


async def _receive(origin: asyncio.StreamReader, sock: socket.socket, tally: _Tally) -> None:
    while data := await origin.read(READ_SIZE):
        tally.bytes_to_client += len(data)
        await asyncio.get_running_loop().sock_sendall(sock, data)
    with suppress(OSError):
        sock.shutdown(socket.SHUT_WR)
