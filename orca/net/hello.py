"""The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3). No I/O.

`ssl` reports it only in the course of a handshake, which a tunnel must leave to the origin.
"""

from orca.net.addresses import AddressError, parse_host

_HANDSHAKE_RECORD = 0x16
_CLIENT_HELLO = b"\x01"
_SERVER_NAME = b"\x00\x00"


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
        if records.take(3)[0] != _HANDSHAKE_RECORD:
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
