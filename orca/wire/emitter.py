"""What the four writers of replies share."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator

from orca.wire.model import Reply, Request, Text, ToolCall
from orca.wire.shape import Object

Part = Text | ToolCall
"""The blocks that reach a client. A call's `input` is its arguments as the model wrote them."""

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
        """The reply starts."""

    @abstractmethod
    def open(self, part: Part) -> Events:
        """A part starts, still empty."""

    @abstractmethod
    def more(self, part: Part, text: str) -> Events:
        """The open part grows."""

    @abstractmethod
    def close(self, part: Part) -> Events:
        """The open part is whole, and `part` holds all of it."""

    @abstractmethod
    def idle(self) -> Events:
        """A sign of life, while the model works on something that the client does not see."""

    @abstractmethod
    def end(self, reply: Reply) -> Events:
        """The reply is whole. Its stop reason and usage count; its blocks do not."""

    @abstractmethod
    def fail(self, status: int, message: str) -> Events:
        """The reply ends in an error."""

    @abstractmethod
    def whole(self, reply: Reply) -> Object:
        """The body for a client that did not ask for a stream."""
