"""The supervisor's end of the channel. orca/runtime/frames.py describes the protocol."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterator

MESSAGE, REPORT, DATA, CREDIT, EOF, RESET, CLOSE, STDOUT, STDERR = range(1, 10)
HEADER = struct.Struct(">BII")
COUNT = struct.Struct(">I")
MAX_PAYLOAD = 4 << 20
MAX_STREAMS = 256
WINDOW = 512 << 10
CHUNK = 128 << 10


class HostGone(Exception):
    """The channel has ended."""


class Channel:
    """Sends and receives frames. Blocking writes are safe, since the host always reads."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self._outgoing = outgoing
        self._buffer = bytearray()

    def receive(self) -> Iterator[tuple[int, int, bytes]]:
        """Read once, and give the kind, stream and payload of each frame that is now whole."""
        try:
            data = os.read(self.incoming, 2 * CHUNK)
        except OSError:
            data = b""
        if not data:
            raise HostGone
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER.size:
            kind, stream, length = HEADER.unpack_from(buffer)
            end = HEADER.size + length
            if len(buffer) < end:
                return
            payload = bytes(memoryview(buffer)[HEADER.size : end])
            del buffer[:end]
            yield kind, stream, payload

    def send(self, kind: int, stream: int = 0, payload: bytes = b"") -> None:
        """Write one frame."""
        frame = memoryview(HEADER.pack(kind, stream, len(payload)) + payload)
        try:
            while frame:
                frame = frame[os.write(self._outgoing, frame) :]
        except OSError as error:
            raise HostGone from error

    def mute(self) -> None:
        """Discard all that is sent from now on."""
        self._outgoing = os.open(os.devnull, os.O_WRONLY)

    def tell(self, event: str, stream: int, /, **fields: object) -> None:
        """Send an event, or the reply to a request."""
        self.send(MESSAGE, stream, json.dumps({"event": event, **fields}).encode())

    def report(self, line: bytes) -> None:
        """Forward a report without parsing it. One that is too long is sent empty, so the host can warn."""
        self.send(REPORT, 0, line if len(line) <= MAX_PAYLOAD else b"")
