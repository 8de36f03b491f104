"""Recognise the start of a request that was read before, since each one resends the whole conversation."""

import json
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

# Not Gemini's `contents`: its calls have no ids, and are told apart by counting from the first message.
_HISTORIES = ("messages", "input")
_UNSETTLED = 4  # the last messages may come again with their cache marks moved
_THREADS = 8  # an agent and its subagents take turns
_ROOM = 16_000_000  # characters, for the threads other than the latest
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Opening(NamedTuple, Generic[T]):
    """A body up to the start of a message. Its first message starts at `first`."""

    text: str
    first: int
    learned: T
    """What a reader made of these messages."""

    def cut_from(self, body: str) -> str:
        """The same request without these messages."""
        return body[: self.first] + body[len(self.text) :]


class Openings(Generic[T]):
    """The openings of the latest conversations. `nothing` is what is learned from no message."""

    def __init__(self, nothing: T) -> None:
        self._none = Opening("", 0, nothing)
        self._latest: deque[Opening[T]] = deque(maxlen=_THREADS)

    def of(self, body: str) -> Opening[T]:
        """The part of a body that is known, which may be empty."""
        return next((each for each in self._latest if body.startswith(each.text)), self._none)

    def extend(self, known: Opening[T], body: str, learn: Callable[[range, int], T]) -> None:
        """Remember the settled messages that follow `known` in a body, which must be a JSON object.

        `learn` is told where all the remembered messages lie in the body, and how many of them are new.
        """
        rest = known.cut_from(body)
        starts = _message_starts(rest)
        if (settled := len(starts) - _UNSETTLED) <= 0:
            return
        if known in self._latest:
            self._latest.remove(known)
        while sum(len(each.text) for each in self._latest) > _ROOM:
            self._latest.pop()
        span = range(starts[0], starts[settled] + len(body) - len(rest))
        self._latest.appendleft(Opening(body[: span.stop], span.start, learn(span, settled)))

    def clear(self) -> None:
        self._latest.clear()


def _message_starts(text: str) -> list[int]:
    """Where each message starts, in a JSON object that is known to be valid."""
    at = _skip(text, text.index("{") + 1)
    with suppress(ValueError, RecursionError):  # its reader's parser may have other limits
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


def _value(text: str, at: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, at)
    return value, _skip(text, end)


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
