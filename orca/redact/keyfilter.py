"""Keep the host's real keys out of a live reply, which an origin's error message may quote."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from orca.redact.edits import escape
from orca.redact.placeholder import placeholder_for


class KeyFilter:
    """Replaces keys in a stream of bytes, wherever its chunks are cut.

    It holds back only an ending that could be the start of a key, so an event that is complete
    always passes at once. A key is found as it is, JSON-escaped and percent-encoded.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        salt = os.urandom(32)
        self._placeholders = {
            os.fsencode(spelling): placeholder_for(key, "known", salt).encode()
            for key in filter(None, keys)
            for spelling in (key, escape(key), escape(key).replace("/", "\\/"), quote(os.fsencode(key), ""))
        }
        longest_first = sorted(self._placeholders, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """The bytes that are now safe to pass on."""
        if not self._placeholders:
            return chunk
        data = self._held + chunk
        pieces: list[bytes] = []
        position, undecided = 0, self._undecided(data, 0)
        for match in self._pattern.finditer(data):
            if match.start() >= undecided:
                break
            pieces += (data[position : match.start()], self._placeholders[match[0]])
            position = match.end()
            if position > undecided:
                undecided = self._undecided(data, position)
        self._held = data[undecided:]
        return b"".join([*pieces, data[position:undecided]])

    def finish(self) -> bytes:
        """What was held back when the reply ended."""
        held, self._held = self._held, b""
        return self._pattern.sub(lambda match: self._placeholders[match[0]], held) if held else b""

    def _undecided(self, data: bytes, position: int) -> int:
        """The first place from `position` on where an unfinished key could begin."""
        earliest = len(data)
        for key in self._placeholders:
            start = data.find(key[0], max(position, len(data) - len(key) + 1))
            while 0 <= start < earliest:
                if key.startswith(data[start:]):
                    earliest = start
                start = data.find(key[0], start + 1)
        return earliest
