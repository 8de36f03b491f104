"""Parse each request without the messages that an earlier one had, so that long runs open quickly."""

import json
import re
from collections import deque
from typing import NamedTuple

from orca.trace import jsonio
from orca.trace.jsonio import Json

# Not Gemini's `contents`: its calls have no ids, and are told apart by counting from the first message.
_HISTORIES = ("messages", "input")
_UNSETTLED = 4  # the last messages may come again with their cache marks moved
_THREADS = 8  # an agent and its subagents take turns
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Opening(NamedTuple):
    """A body up to the start of a message. Its first message starts at `first`."""

    text: str
    first: int
    messages: int


class History:
    """Takes one run's request bodies in order, and remembers how they began."""

    def __init__(self) -> None:
        self._openings: deque[_Opening] = deque(maxlen=_THREADS)

    def read(self, body: str) -> tuple[Json, int]:
        """Parse a body without its known first messages. Also returns their number. Raises ValueError."""
        known = next((each for each in self._openings if body.startswith(each.text)), _Opening("", 0, 0))
        rest = body[: known.first] + body[len(known.text) :]
        document = jsonio.loads(rest.encode())
        starts = _message_starts(rest) if isinstance(document, dict) else []
        if (settled := len(starts) - _UNSETTLED) > 0:
            if known.text:
                self._openings.remove(known)
            end = starts[settled] + len(body) - len(rest)
            self._openings.appendleft(_Opening(body[:end], starts[0], known.messages + settled))
        return document, known.messages


def _message_starts(text: str) -> list[int]:
    """Where each message starts, in a JSON object that is known to be valid."""
    at = _skip(text, text.index("{") + 1)
    while text[at] != "}":
        key, at = _value(text, at)
        if key in _HISTORIES and text[at] == "[":
            starts, at = [], _skip(text, at + 1)
            while text[at] != "]":
                starts.append(at)
                _, at = _value(text, at)
            return starts
        _, at = _value(text, at)
    return []


def _value(text: str, at: int) -> tuple[Json, int]:
    value, end = _DECODER.raw_decode(text, at)
    return value, _skip(text, end)


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
