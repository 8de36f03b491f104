"""The channel's wire format, as the host reads it: every byte may be hostile. No I/O.

A frame is a kind (1 byte), a stream number (4) and a length (4), big-endian, then the payload.

    MESSAGE  JSON: a request, its reply (numbered in the stream field), or an event about a stream
    REPORT   one line from a shim or hook
    DATA     a connection's bytes, or a program's input; at most WINDOW of them may await CREDIT
    CREDIT   how many more bytes the receiver has passed on
    EOF      no more DATA in this direction
    RESET    the connection failed, after the DATA before this
    CLOSE    the host is done with a connection. This or the host's RESET frees the stream
    STDOUT, STDERR  a program's output

The supervisor numbers its streams 1, 3, 5, ... and the host 2, 4, 6, ...
sandbox/channel.py is the other end.
"""

import json
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

HEADER = struct.Struct(">BII")
COUNT = struct.Struct(">I")
MAX_PAYLOAD = 4 << 20
MAX_STREAMS = 256
WINDOW = 512 << 10
CHUNK = 128 << 10


class Violation(Exception):
    """The sandbox broke the protocol. The message is worded to follow "it sent"."""


class Kind(IntEnum):
    """What a frame carries."""

    MESSAGE = 1
    REPORT = 2
    DATA = 3
    CREDIT = 4
    EOF = 5
    RESET = 6
    CLOSE = 7
    STDOUT = 8
    STDERR = 9


_LENGTHS = {
    Kind.MESSAGE: range(MAX_PAYLOAD + 1),
    Kind.REPORT: range(MAX_PAYLOAD + 1),
    Kind.CREDIT: range(COUNT.size, COUNT.size + 1),
    **dict.fromkeys((Kind.DATA, Kind.STDOUT, Kind.STDERR), range(1, CHUNK + 1)),
    **dict.fromkeys((Kind.EOF, Kind.RESET, Kind.CLOSE), range(1)),
}


class Frame(NamedTuple):
    """One frame."""

    kind: Kind
    stream: int
    payload: bytes = b""

    def encode(self) -> bytes:
        """Its bytes on the channel."""
        return HEADER.pack(self.kind, self.stream, len(self.payload)) + self.payload


class Decoder:
    """Bytes in, frames out. A bad header is refused before its payload is awaited."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        """The frames that `data` completes."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER.size:
            kind, stream, length = HEADER.unpack_from(buffer)
            if kind not in _LENGTHS:
                raise Violation(f"a frame of unknown kind {kind}")
            if length not in _LENGTHS[kind]:
                raise Violation(f"a {Kind(kind).name} frame of {length} bytes")
            end = HEADER.size + length
            if len(buffer) < end:
                return
            payload = bytes(memoryview(buffer)[HEADER.size : end])
            del buffer[:end]
            yield Frame(Kind(kind), stream, payload)


def parse_message(payload: bytes) -> dict[str, Any]:
    """The fields of a MESSAGE."""
    try:
        message = json.loads(payload)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Violation("a message that is not a JSON object")
    return message


def field(message: dict[str, Any], name: str, *types: type | None) -> Any:
    """A message's field, if it has one of these types. None allows a null."""
    value = message.get(name)
    if (None if value is None else type(value)) not in types:
        raise Violation(f"a message with a bad {name}")
    return value
