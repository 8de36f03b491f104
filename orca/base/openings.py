"""Recognise the start of a request that was read before, since each one resends the whole conversation."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, AnyStr, Generic, NamedTuple, TypeVar

T = TypeVar("T")

_HISTORIES = ("messages", "input")
_UNCUT = "contents"  # Gemini's calls have no ids, and are told apart by counting from the first message
UNSETTLED = 4  # the last messages may come again with their cache marks moved
_THREADS = 8  # an agent and its subagents take turns
_ROOM = 16_000_000  # characters, for the threads other than the latest
_PUNCTUATION = re.compile(r"[ \t\r\n]*([{[,:])[ \t\r\n]*")
_DECODER = json.JSONDecoder()


def shared_start(whole: AnyStr, pieces: Iterable[AnyStr]) -> tuple[int, int]:
    """How many of the pieces, in a row, `whole` begins with, and their length. Nothing is copied."""
    count = length = 0
    for piece in pieces:
        if not whole.startswith(piece, length):
            break
        count, length = count + 1, length + len(piece)
    return count, length


class Opening(NamedTuple, Generic[T]):
    """A body up to `end`, where a message starts. Its first message starts at `first`."""

    pieces: tuple[str, ...]
    first: int
    end: int
    learned: T
    """What a reader made of these messages."""

    def cut_from(self, body: str, stand_in: str = "") -> str:
        """The same request without these messages."""
        return body[: self.first] + stand_in + body[self.end :]


class Openings(Generic[T]):
    """The openings of the latest conversations. `nothing` is what is learned from no message."""

    def __init__(self, nothing: T) -> None:
        self._none = Opening((), 0, 0, nothing)
        self._latest: deque[Opening[T]] = deque(maxlen=_THREADS)

    def of(self, body: str) -> Opening[T]:
        """The part of a body that is known, which may be empty."""
        found = (each for each in self._latest if shared_start(body, each.pieces)[1] == each.end)
        return next(found, self._none)

    def extend(self, known: Opening[T], body: str, learn: Callable[[range, list[Any]], T]) -> Opening[T]:
        """Remember the settled messages that follow `known` in a body, and return the longer opening.

        `learn` is told where all the remembered messages lie in the body, and is given the new ones.
        """
        rest = known.cut_from(body)
        starts, messages = _messages(rest)
        if (settled := len(starts) - UNSETTLED) <= 0:
            return known
        self._latest = deque((each for each in self._latest if each is not known), _THREADS)
        while sum(each.end for each in self._latest) > _ROOM:
            self._latest.pop()
        span = range(known.first or starts[0], starts[settled] + len(body) - len(rest))
        pieces = (*known.pieces, body[known.end : span.stop])
        self._latest.appendleft(Opening(pieces, span.start, span.stop, learn(span, messages[:settled])))
        return self._latest[0]

    def clear(self) -> None:
        self._latest.clear()


def _messages(text: str) -> tuple[list[int], list[Any]]:
    """Where each message of a JSON object starts, and its value. The text between two is valid JSON."""
    starts: list[int] = []
    messages: list[Any] = []
    with suppress(ValueError, RecursionError):  # the object has no conversation, or that has ended
        at = _past("{", text, 0)
        while True:
            key, at = _DECODER.raw_decode(text, at)
            if key == _UNCUT:
                return starts, messages
            at = _past(":", text, at)
            if key in _HISTORIES and text.startswith("[", at):
                break
            at = _past(",", text, _DECODER.raw_decode(text, at)[1])
        while True:
            start = _past("," if starts else "[", text, at)
            message, at = _DECODER.raw_decode(text, start)
            starts.append(start)
            messages.append(message)
    return starts, messages


def _past(mark: str, text: str, at: int) -> int:
    """Where the value starts that follows this punctuation mark."""
    found = _PUNCTUATION.match(text, at)
    if not found or found[1] != mark:
        raise ValueError(f"no {mark}")
    return found.end()
