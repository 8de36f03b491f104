"""A reply as a sequence of deltas, which are the same for every API, whether streamed or not."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from orca.wire import sse
from orca.wire.echo import Echo
from orca.wire.model import Block, Json, Reply, StopReason, Text, Thinking, ToolCall, Usage, WireError
from orca.wire.parsing import arguments
from orca.wire.shape import loads

_ERROR_EXCERPT = 500


@dataclass(slots=True)
class Begin:
    """The reply starts, and names its model."""

    model: str


@dataclass(slots=True)
class Open:
    """A block starts, still without its text or arguments. Several may be open, each under its key."""

    key: Hashable
    block: Block
    echo: Echo | None = None
    """For a call, the reasoning that goes back with it. The reader may add to it until the reply ends."""


@dataclass(slots=True)
class More:
    """The next piece of a block's text, or of a call's arguments."""

    key: Hashable
    text: str


@dataclass(slots=True)
class Close:
    """A block is complete. `seal` is the signature of a Thinking block."""

    key: Hashable
    seal: str | None = None


@dataclass(slots=True)
class Count:
    """The token counts so far."""

    usage: Usage


@dataclass(slots=True)
class Removed:
    """The provider left some earlier reasoning out of the prompt."""

    reason: str


@dataclass(slots=True)
class End:
    """The reply is complete."""

    reason: StopReason


@dataclass(slots=True)
class Fail:
    """The reply ended in an error. `status` is the equivalent HTTP status."""

    message: str
    status: int = 500


FUMBLED = 502
"""The status of a reply in which the model wrote a call that its provider could not read. Agents retry it."""

Delta = Begin | Open | More | Close | Count | Removed | End | Fail


class ReplyReader(ABC):
    """Turns one reply of one API into deltas."""

    @abstractmethod
    def whole(self, body: Json) -> Iterator[Delta]:
        """Read a reply that was not streamed."""

    @abstractmethod
    def event(self, data: Json) -> Iterator[Delta]:
        """Read the data of one event."""

    def done(self) -> Iterator[Delta]:
        """Read the `[DONE]` event."""
        return iter(())

    def exhausted(self) -> Iterator[Delta]:
        """Yield any deltas that are due when the stream ends."""
        return iter(())

    def read_body(self, status: int, body: str) -> Iterator[Delta]:
        """The deltas of a body that is no event stream. JSON that is cut short gives none."""
        try:
            data = loads(body.removeprefix("\ufeff"))
        except WireError:
            data = None
        if not 200 <= status < 300:
            yield Fail(error_message(data) or body.strip()[:_ERROR_EXCERPT] or f"HTTP {status}", status)
        elif data is not None:
            yield from _guarded(self.whole, data)

    def read_events(self, events: Iterable[sse.SseEvent], *, last: bool = False) -> Iterator[Delta]:
        """Yield the deltas of some events. With `last`, the final event is ignored if it is cut short."""
        for event in events:
            if event.data == "[DONE]":
                yield from self.done()
            elif event.data:
                try:
                    data = loads(event.data)
                except WireError as error:
                    if not last:
                        yield _malformed(error)
                else:
                    yield from _guarded(self.event, data)
        if last:
            yield from self.exhausted()

    def read(self, status: int, body: str) -> Iterator[Delta]:
        """Yield the deltas of a whole body, streamed or not."""
        if 200 <= status < 300 and sse.is_stream(body):
            decoder = sse.SseDecoder()
            yield from self.read_events(decoder.feed_text(body.removeprefix("\ufeff")))
            yield from self.read_events(decoder.finish(), last=True)
        else:
            yield from self.read_body(status, body)


def _guarded(read: Callable[[Json], Iterator[Delta]], data: Json) -> Iterator[Delta]:
    try:
        yield from read(data)
    except WireError as error:
        yield _malformed(error)


def _malformed(error: WireError) -> Fail:
    return Fail(f"malformed reply: {error}", 502)


def error_message(body: Json) -> str:
    """The message in any provider's error envelope, or ""."""
    if isinstance(body, list) and body:
        body = body[0]
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    return body if isinstance(body, str) else ""


def failure(body: Json, status: Json = None) -> Fail:
    """The delta for an error that arrived in a reply with status 200."""
    known = isinstance(status, int) and 400 <= status < 600
    return Fail(error_message(body) or "the provider reported an error", status if known else 500)


def filled(block: Block, text: str, seal: str | None = None) -> Block:
    """Return an opened block with its accumulated text or arguments filled in."""
    match block:
        case Text():
            return Text(text)
        case Thinking():
            return Thinking(text, seal)
        case ToolCall():
            return replace(block, input=text if block.freeform else arguments(text))
    return block


def assemble(deltas: Iterable[Delta]) -> Reply:
    """Build a reply from its deltas. Deltas after the first End or Fail are ignored."""
    model, usage = "", None
    last: End | Fail | None = None
    opened: dict[Hashable, tuple[Block, list[str]]] = {}
    seals: dict[Hashable, str | None] = {}
    removed: list[str] = []
    for delta in deltas:
        match delta:
            case More() if delta.key in opened:
                opened[delta.key][1].append(delta.text)
            case Open():
                opened.setdefault(delta.key, (delta.block, []))
            case Close():
                seals[delta.key] = delta.seal
            case Begin():
                model = delta.model
            case Count():
                usage = delta.usage
            case Removed():
                removed.append(delta.reason)
            case End() | Fail():
                last = delta
                break
    made = (filled(block, "".join(pieces), seals.get(key)) for key, (block, pieces) in opened.items())
    blocks = tuple(block for block in made if block != Text(""))
    if isinstance(last, Fail):
        return Reply(model, blocks, "error", usage, error=last.message)
    reason = last.reason if last else "unknown"
    return Reply(model, blocks, reason, usage, complete=last is not None, removed=tuple(removed))
