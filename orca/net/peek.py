"""Look at a connection's first bytes without consuming them: a CONNECT request, HTTP/2, or a TLS hello.

The hello is parsed here (RFC 8446 section 4.1.2, RFC 6066 section 3) because `ssl` reports the server name
only during a handshake, which a tunnel must leave to the real server.
"""

import asyncio
import socket
from collections.abc import Callable

from orca.net.addresses import AddressError, parse_host

MAX_OPENING = 1 << 15
OPENING_SECONDS = 30

_TLS_HANDSHAKE = b"\x16\x03"
_CLIENT_HELLO = b"\x01"
_SERVER_NAME = b"\x00\x00"
_CONNECT = b"CONNECT "
_HTTP2 = b"PRI * HTTP/2.0"
_END_OF_HEAD = b"\r\n\r\n"


async def connect_head(sock: socket.socket) -> str | None:
    """Read a CONNECT request, and not a byte more. None, with nothing read, for any other opening."""
    data = await _peek(sock, lambda seen: not _CONNECT.startswith(seen[:8]) or _END_OF_HEAD in seen)
    if not data.startswith(_CONNECT):
        return None
    return sock.recv(data.index(_END_OF_HEAD) + len(_END_OF_HEAD)).decode("latin-1")


async def speaks_tls(sock: socket.socket) -> bool:
    """Whether the client opens with a TLS handshake."""
    return (await _peek(sock, lambda seen: seen != _TLS_HANDSHAKE[:1])).startswith(_TLS_HANDSHAKE)


async def speaks_http2(sock: socket.socket) -> bool:
    """Whether the client opens with HTTP/2 in clear text."""
    return (await _peek(sock, lambda seen: not _HTTP2[:-1].startswith(seen))).startswith(_HTTP2)


async def server_name(sock: socket.socket) -> str | None:
    """The host in a TLS client's hello (SNI), if it names one."""
    return name_in(await _peek(sock, is_whole))


async def _peek(sock: socket.socket, enough: Callable[[bytes], bool]) -> bytes:
    """Wait as long as the client is silent, but not long for the rest of what it has begun."""
    await _readable(sock)
    delay, waited = 0.001, 0.0
    while (seen := sock.recv(MAX_OPENING, socket.MSG_PEEK)) and not enough(seen):
        if len(seen) == MAX_OPENING or waited > OPENING_SECONDS:
            raise AddressError("the connection's opening is too long, or was never finished")
        await asyncio.sleep(delay)  # unread bytes keep a socket readable, so there is no event to wait for
        delay, waited = min(delay * 2, 0.25), waited + delay
    return seen


async def _readable(sock: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sock)


class _Short(Exception):
    """The bytes end before the field does."""


class _Fields:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if len(self.rest) < size:
            raise _Short
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def vector(self, length_size: int) -> bytes:
        return self.take(int.from_bytes(self.take(length_size)))


def is_whole(opening: bytes) -> bool:
    """Whether a connection's first bytes hold all of its hello."""
    try:
        _message(opening)
    except _Short:
        return False
    return True


def name_in(opening: bytes) -> str | None:
    """The host that a hello asks for, if any. Raises `AddressError` unless that is beyond doubt."""
    try:
        hello = _Fields(_message(opening))
        hello.take(2 + 32)  # version, random
        for length_size in (1, 2, 1):  # session id, cipher suites, compression methods
            hello.vector(length_size)
        names = _names(_Fields(hello.vector(2) if hello.rest else b""))
    except _Short:
        raise AddressError("the TLS hello is malformed") from None
    if len(names) > 1:
        raise AddressError("the TLS hello names several hosts")
    return parse_host(names[0].decode("latin-1")) if names else None


def _message(opening: bytes) -> bytes:
    """The hello's body, which may be spread over several records."""
    records, joined = _Fields(opening), b""
    while len(joined) < 4 or len(joined) < 4 + int.from_bytes(joined[1:4]):
        if records.take(3)[0] != _TLS_HANDSHAKE[0]:
            raise AddressError("the TLS hello is malformed")
        joined += records.vector(2)
    if not joined.startswith(_CLIENT_HELLO):
        raise AddressError("the TLS hello is malformed")
    return _Fields(joined[1:]).vector(3)


def _names(extensions: _Fields) -> list[bytes]:
    names = []
    while extensions.rest:
        kind, content = extensions.take(2), _Fields(extensions.vector(2))
        entries = _Fields(content.vector(2) if kind == _SERVER_NAME else b"")
        while entries.rest:
            entries.take(1)  # its type: only host names were ever defined
            names.append(entries.vector(2))
    return names
