"""Server-sent events, as the HTML standard defines them."""

import codecs
import re
from typing import NamedTuple

_STREAM_START = re.compile(r"\ufeff?[\r\n]*(?:data|event|id|retry)?:")


class SseEvent(NamedTuple):
    """One event. `name` is "message" when the stream gave none."""

    name: str
    data: str


class SseDecoder:
    """Turns a stream, cut anywhere, into events."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line: list[str] = []  # in pieces, so that a long line costs linear time
        self._after_cr = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """The events that `chunk` completes."""
        return self.feed_text(self._utf8.decode(chunk))

    def feed_text(self, text: str) -> list[SseEvent]:
        """`feed`, for a stream that is already text."""
        if not text:
            return []
        split_crlf = self._after_cr and text[0] == "\n"
        self._after_cr = text[-1] == "\r"
        *lines, rest = text[split_crlf:].replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = "".join(self._line) + lines[0]
            self._line.clear()
        self._line.append(rest)
        return [event for line in lines if (event := self._take(line))]

    def finish(self) -> list[SseEvent]:
        """The last event, if no blank line followed it. Its data may be cut short."""
        return self.feed_text("\r\r")

    def _take(self, line: str) -> SseEvent | None:
        if not line:
            event = SseEvent(self._name or "message", "\n".join(self._data)) if self._data else None
            self._name, self._data = "", []
            return event
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.removeprefix(" ")
        return None


def is_stream(body: str | bytes) -> bool:
    """Whether a body starts as an event stream does."""
    start = body[:256]
    return bool(_STREAM_START.match(start if isinstance(start, str) else start.decode(errors="replace")))


def encode(data: str, name: str | None = None) -> bytes:
    """An event whose data is one line."""
    return (f"event: {name}\ndata: {data}\n\n" if name else f"data: {data}\n\n").encode()
