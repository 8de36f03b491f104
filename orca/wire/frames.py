"""Bedrock's binary event stream, to and from server-sent events.

Everything else in orca, the trace included, sees only the events. Their text can be redacted and edited,
which the base64 and checksums of a frame would not allow.
"""

import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from zlib import crc32

from orca.wire import sse
from orca.wire.model import WireError
from orca.wire.shape import Object, as_object, as_text, dumps, loads, without

CONTENT_TYPE = "application/vnd.amazon.eventstream"
EXCEPTIONS = {
    400: "validationException",
    424: "modelStreamErrorException",
    429: "throttlingException",
    500: "internalServerException",
    503: "serviceUnavailableException",
}
"""The errors that can end a stream, by their status."""
_STREAMED = re.compile(r"/model/[^/]+/(?:(?P<chunks>invoke-with-response)|converse)-stream/?\Z")
_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and the checksum of those two
_CHECKSUM = 4
_LONGEST = 32 << 20
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # a value of another type has a length
_PADDING = ("p",)


def is_framed(path: str) -> bool:
    """Whether Bedrock answers this path with frames."""
    return _STREAMED.search(path) is not None


class FrameDecoder:
    """Turns frames, cut anywhere, into events. A damaged frame raises WireError.

    A chunk of Invoke becomes the model's own event, an event of Converse becomes `{TYPE: FIELDS}`, and an
    exception becomes an error event of the Messages API.
    """

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The events that `chunk` completes."""
        held = self._held
        held += chunk
        while len(held) >= _PRELUDE.size:
            length, header_length, checksum = _PRELUDE.unpack_from(held)
            payload_at = _PRELUDE.size + header_length
            if checksum != crc32(held[:8]) or not payload_at + _CHECKSUM <= length <= _LONGEST:
                raise WireError("a frame has a damaged start")
            if len(held) < length:
                return
            frame, ending = bytes(held[: length - _CHECKSUM]), held[length - _CHECKSUM : length]
            del held[:length]
            if int.from_bytes(ending) != crc32(frame):
                raise WireError("a frame has a wrong checksum")
            try:
                yield _event(_headers(frame[_PRELUDE.size : payload_at]), frame[payload_at:].decode())
            except (ValueError, IndexError) as error:
                raise WireError(f"a frame cannot be read: {error}") from None

    def finish(self) -> None:
        """Check that the stream did not end inside a frame."""
        if self._held:
            raise WireError("the last frame is cut short")


def _headers(data: bytes) -> dict[str, str]:
    """The headers whose values are strings."""
    headers, at = {}, 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 1 + data[at]
        kind, at = data[at], at + 1
        if (size := _FIXED_SIZES.get(kind)) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name.decode()] = data[at : at + size].decode()
        at += size
    return headers


def _event(headers: dict[str, str], payload: str) -> bytes:
    fields = without(as_object(loads(payload or "{}")), _PADDING)
    if headers.get(":message-type") != "event":
        kind = headers.get(":exception-type") or headers.get(":error-code", "")
        error = {"message": headers.get(":error-message", kind), **fields, "type": kind}
        return sse.encode(dumps({"type": "error", "error": error}, escaped=True), "error")
    if (kind := headers.get(":event-type", "")) != "chunk":
        return sse.encode(dumps({kind: fields}, escaped=True))
    event = as_object(loads(b64decode(as_text(fields.get("bytes")), validate=True).decode()))
    name = event.get("type")
    named = isinstance(name, str) and name.isascii() and name.isidentifier()
    return sse.encode(dumps(event, escaped=True), name if named else None)


class FrameEncoder:
    """Turns events, cut anywhere, into the frames that a client of `path` expects."""

    def __init__(self, path: str) -> None:
        self._in_chunks = bool((found := _STREAMED.search(path)) and found["chunks"])
        self._events = sse.SseDecoder()

    def feed(self, chunk: bytes) -> bytes:
        """The frames that `chunk` completes."""
        return b"".join(self._framed(event.data) for event in self._events.feed(chunk))

    def _framed(self, data: str) -> bytes:
        try:
            event = as_object(loads(data))
            error = as_object(event.get("error"))
            # The Messages API's own errors, whose types are in lower case, come from the model as chunks.
            if (kind := as_text(error.get("type"))) and not kind.islower():
                return _frame("exception", kind, without(error, ("type",)))
            if self._in_chunks:
                return _frame("event", "chunk", {"bytes": b64encode(data.encode()).decode()})
            ((kind, fields),) = event.items()
            return _frame("event", kind, fields)
        except (ValueError, OverflowError):  # a trace can hold anything
            return _frame("exception", "modelStreamErrorException", {"message": "orca: a malformed event"})


def _frame(message_type: str, kind: str, payload: Object) -> bytes:
    named = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        bytes([len(name), *name.encode(), _STRING]) + len(value.encode()).to_bytes(2) + value.encode()
        for name, value in named.items()
    )
    rest = headers + dumps(payload, escaped=True).encode()
    lengths = struct.pack(">II", _PRELUDE.size + len(rest) + _CHECKSUM, len(headers))
    frame = lengths + crc32(lengths).to_bytes(_CHECKSUM) + rest
    return frame + crc32(frame).to_bytes(_CHECKSUM)
