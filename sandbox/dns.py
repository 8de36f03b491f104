"""A DNS stub that never forwards. Each name gets its own loopback address, which identifies it later."""

from __future__ import annotations

import re
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from .loop import Loop

FIRST_ADDRESS = 0x7F010001  # 127.1.0.1, clear of the addresses that hosts files use
MAX_NAMES = 65_000
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3
A_RECORD = b"\x00\x01\x00\x01"
LABEL = re.compile(rb"[A-Za-z0-9_-]{1,63}")


class Names:
    """The names that were looked up, and their addresses."""

    def __init__(self) -> None:
        self._addresses = {"localhost": socket.inet_aton("127.0.0.1")}
        self._names: dict[bytes, str] = {}
        self._asked: set[bytes] = set()
        self.on_lookup: Callable[[str], object] | None = None
        """Told of each name once, as it was spelled, whether or not it is a valid one."""

    def name_of(self, address: str) -> str | None:
        """The name that was given this address."""
        return self._names.get(socket.inet_aton(address))

    def answer(self, query: bytes) -> bytes | None:
        """The reply to a query, or None if it is not one."""
        labels, end = [], 12
        while end < len(query) and query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]])
            end += 1 + query[end]
        if end + 5 > len(query) or query[2] & 0xF8 or query[4:6] != b"\x00\x01":
            return None
        if self.on_lookup and (name := b".".join(labels)) not in self._asked:
            self._asked.add(name)
            self.on_lookup(name.decode("latin-1"))
        code, record = NO_ERROR, b""
        if not labels or end > 12 + 254 or not all(map(LABEL.fullmatch, labels)):
            code = NO_SUCH_NAME
        elif query[end + 1 : end + 5] == A_RECORD:
            if address := self._address(b".".join(labels).decode().lower()):
                record = b"\xc0\x0c" + A_RECORD + struct.pack(">IH", 3600, 4) + address
            else:
                code = SERVER_FAILURE
        flags = 0x8480 | (query[2] & 1) << 8 | code
        return query[:2] + struct.pack(">5H", flags, 1, bool(record), 0, 0) + query[12 : end + 5] + record

    def _address(self, name: str) -> bytes | None:
        if name.endswith(".localhost") or name == "localhost.localdomain":
            name = "localhost"
        if name not in self._addresses and len(self._names) < MAX_NAMES:
            address = self._addresses[name] = struct.pack(">I", FIRST_ADDRESS + len(self._names))
            self._names[address] = name
        return self._addresses.get(name)


def serve_names(loop: Loop) -> Names:
    """Answer on port 53."""
    names = Names()
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind(("127.0.0.1", 53))
    sock.setblocking(False)

    def respond() -> None:
        with suppress(OSError):
            query, client = sock.recvfrom(1024)
            if reply := names.answer(query):
                sock.sendto(reply, client)

    loop.watch(sock.fileno(), respond)
    return names
