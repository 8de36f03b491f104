"""Keep the head and tail of a command's output.

The host redacts afterwards, and would not recognise half of a secret. So a cut never splits a line or a PEM
block. In output that is one long line, it never splits a word.
"""

from __future__ import annotations

HALF = 16 << 10
BEGIN, END = b"-----BEGIN ", b"-----END "


class Excerpt:
    """Keeps the first and last `HALF` bytes of a stream, and counts it all."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self.size = 0

    @property
    def truncated(self) -> bool:
        """Whether anything is left out."""
        return self.size > 2 * HALF

    def add(self, data: bytes) -> None:
        """Take the next part of the stream."""
        room = HALF - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[max(room, len(data) - HALF) :])[-HALF:]
        self.size += len(data)

    def text(self) -> str:
        """What is kept, with a line in place of what is not."""
        head, tail, gap = self._head, self._tail, b""
        if self.truncated:
            head, tail = _whole_head(head), _whole_tail(tail)
            gap = b"[... %d bytes left out ...]\n" % (self.size - len(head) - len(tail))
        return (head + gap + tail).decode(errors="replace")


def _whole_head(head: bytes) -> bytes:
    head = head[: head.rfind(b"\n" if b"\n" in head else b" ") + 1]
    begin = head.rfind(BEGIN)
    return head[:begin] if begin > head.rfind(END) else head


def _whole_tail(tail: bytes) -> bytes:
    tail = tail.partition(b"\n" if b"\n" in tail[:-1] else b" ")[2]
    before, end, after = tail.partition(END)
    return after.partition(b"\n")[2] if end and BEGIN not in before else tail
