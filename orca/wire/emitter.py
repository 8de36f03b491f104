"""Write a translated reply: `Relay` orders the provider's deltas, and an `Emitter` makes the events."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from orca.wire.deltas import Close, Delta, More, Open
from orca.wire.echo import Echoes
from orca.wire.model import Reply, Request, Text, ToolCall
from orca.wire.portable import PortableRequest, in_words
from orca.wire.shape import Object
from orca.wire.toolbox import unwrap

Part = Text | ToolCall
"""The kinds of block that are sent to a client. A call's `input` is its arguments, unparsed."""

Events = Iterator[Object]
_PIECES_PER_PING = 50


class Emitter(ABC):
    """Writes one reply for a client, as events or whole. Parts arrive one at a time, never interleaved."""

    named_events = False
    """Whether each event carries its type as its name."""

    trailer = b""
    """What follows the last event of a whole stream."""

    def __init__(self, request: Request, model: str) -> None:
        self.request, self.model = request, model
        self.token = uuid.uuid4().hex[:24]
        self.parts: list[Part] = []
        """The parts that have been closed."""

    def begin(self) -> Events:
        """The events that start the reply."""
        return iter(())

    def open(self, part: Part) -> Events:
        """The events that start a new, empty part."""
        return iter(())

    @abstractmethod
    def more(self, part: Part, text: str) -> Events:
        """The events that append `text` to the open part."""

    def close(self, part: Part) -> Events:
        """The events that end the open part. `part` holds its full content."""
        return iter(())

    def idle(self) -> Events:
        """Keep-alive events, sent while the model produces something that is not passed to the client."""
        return iter(())

    @abstractmethod
    def end(self, reply: Reply) -> Events:
        """The events that end the reply. Only the stop reason and usage of `reply` are used."""

    @abstractmethod
    def fail(self, status: int, message: str) -> Events:
        """The events that end the reply with an error."""

    @abstractmethod
    def whole(self, reply: Reply) -> Object:
        """The body for a client that did not ask for a stream."""


@dataclass(slots=True)
class _Pending:
    part: Part
    wrapped: bool = False  # free-form input inside JSON, which can be read only when it is whole
    pieces: list[str] = field(default_factory=list)
    sent: int = 0
    closed: bool = False


class Relay:
    """Streams blocks to the client one at a time. Blocks that overlap the open one are buffered.

    The client gets no reasoning. What came with a call is added to `echoes`.
    """

    def __init__(self, portable: PortableRequest, emitter: Emitter, echoes: Echoes) -> None:
        self._portable, self._emitter, self._echoes = portable, emitter, echoes
        self._queue: dict[Hashable, _Pending] = {}
        self._withheld = 0

    def take(self, delta: Delta) -> Events:
        """Take one delta, and yield the events that can now be sent."""
        match delta:
            case Open(block=Text() as text):
                self._queue[delta.key] = _Pending(text)
            case Open(block=ToolCall() as call):
                known = self._portable.tool_mapping.inbound(call, self._echoes)
                if delta.echo:
                    self._echoes[known.id] = delta.echo
                self._queue[delta.key] = _Pending(known, wrapped=known.freeform and not call.freeform)
            case Open():
                self._portable.drop(f"{in_words(delta.block)} in the reply")
            case More() if delta.text and delta.key in self._queue:
                self._queue[delta.key].pieces.append(delta.text)
            case Close() if delta.key in self._queue:
                self._queue[delta.key].closed = True
        events = list(self._drain())
        self._withheld = 0 if events else self._withheld + 1
        yield from events
        if self._withheld and self._withheld % _PIECES_PER_PING == 0:
            yield from self._emitter.idle()  # or long reasoning would look like a dead connection

    def flush(self) -> Events:
        """Close all open blocks at the end of the reply, and yield their remaining events."""
        for pending in self._queue.values():
            pending.closed = True
        return self._drain()

    def _drain(self) -> Events:
        while self._queue:
            key, pending = next(iter(self._queue.items()))
            if pending.closed:
                _settle(pending)
            elif pending.wrapped:
                return
            yield from self._send(pending)
            if not pending.closed:
                return
            del self._queue[key]
            if pending.sent:
                yield from self._close(pending.part, "".join(pending.pieces))

    def _send(self, pending: _Pending) -> Events:
        if pending.sent < len(pending.pieces):
            if not pending.sent:
                yield from self._emitter.open(pending.part)
            text, pending.sent = "".join(pending.pieces[pending.sent :]), len(pending.pieces)
            yield from self._emitter.more(pending.part, text)

    def _close(self, part: Part, text: str) -> Events:
        whole = Text(text) if isinstance(part, Text) else replace(part, input=text)
        yield from self._emitter.close(whole)
        self._emitter.parts.append(whole)


def _settle(pending: _Pending) -> None:
    """Set a finished call's final input: unwrap free-form text, or supply an empty value."""
    if pending.wrapped:
        pending.pieces = [unwrap("".join(pending.pieces))]
    elif isinstance(pending.part, ToolCall) and not pending.pieces:
        pending.pieces = ["" if pending.part.freeform else "{}"]
