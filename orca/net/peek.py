"""A connection's first bytes, looked at but left unread for whoever serves it."""

import asyncio
import socket
from collections.abc import Callable

from orca.net.addresses import AddressError
from orca.net.hello import is_whole, name_in

MAX_OPENING = 1 << 15
OPENING_SECONDS = 30

_TLS_HANDSHAKE = b"\x16\x03"
_CONNECT = b"CONNECT "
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
