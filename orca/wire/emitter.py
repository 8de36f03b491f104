"""The base class for writing a translated reply in the client's API."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator

from orca.wire.model import Reply, Request, Text, ToolCall
from orca.wire.shape import Object

Part = Text | ToolCall
"""The kinds of block that are sent to a client. A call's `input` is its arguments, unparsed."""

Events = Iterator[Object]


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

    @abstractmethod
    def begin(self) -> Events:
        """The events that start the reply."""

    @abstractmethod
    def open(self, part: Part) -> Events:
        """The events that start a new, empty part."""

    @abstractmethod
    def more(self, part: Part, text: str) -> Events:
        """The events that append `text` to the open part."""

    @abstractmethod
    def close(self, part: Part) -> Events:
        """The events that end the open part. `part` holds its full content."""

    @abstractmethod
    def idle(self) -> Events:
        """Keep-alive events, sent while the model produces something that is not passed to the client."""

    @abstractmethod
    def end(self, reply: Reply) -> Events:
        """The events that end the reply. Only the stop reason and usage of `reply` are used."""

    @abstractmethod
    def fail(self, status: int, message: str) -> Events:
        """The events that end the reply with an error."""

    @abstractmethod
    def whole(self, reply: Reply) -> Object:
        """The body for a client that did not ask for a stream."""
