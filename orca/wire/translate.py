"""Translate one model call: the request from the client's API to another, and the reply back."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from orca.wire import sse
from orca.wire.anthropic import render as anthropic
from orca.wire.chat import render as chat
from orca.wire.converse import render as converse
from orca.wire.deltas import Count, Delta, End, Fail, assemble
from orca.wire.dialect import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, Dialect
from orca.wire.echo import Echoes, put_back
from orca.wire.emitter import Emitter, Events, Relay
from orca.wire.gemini import render as gemini
from orca.wire.model import Message, Reply, Request, Text, Usage, WireError
from orca.wire.portable import PortableRequest
from orca.wire.responses import render as responses
from orca.wire.shape import Object, dumps

_WRITERS: dict[
    str, tuple[Dialect, Callable[[PortableRequest], Object], Callable[[Request, str], Emitter]]
] = {
    ANTHROPIC.name: (ANTHROPIC, anthropic.render, anthropic.MessageEmitter),
    CHAT.name: (CHAT, chat.render, chat.CompletionEmitter),
    RESPONSES.name: (RESPONSES, responses.render, responses.ResponseEmitter),
    GEMINI.name: (GEMINI, gemini.render, gemini.CandidateEmitter),
    CONVERSE.name: (CONVERSE, converse.render, converse.ConverseEmitter),
}
_BEFORE_CONTENT = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and white space
_CUT = Fail("the model's reply ended before it was complete", 502)


class Translation:
    """Send `body` to `path`; then call `start`, `feed` each chunk of the reply, and always `finish`.

    Raises WireError if the request would mean something else in the target API. `dropped` lists what
    could not cross, and grows while the reply passes. A client that asked for no stream gets all its
    bytes from `finish`, and `status` is final only then: a reply that proves broken makes it 502.
    `echoes` carries the model's reasoning from one call of a fork to the next.
    """

    def __init__(self, request: Request, target: Dialect, model: str, echoes: Echoes | None = None) -> None:
        echoes = {} if echoes is None else echoes
        try:
            portable = PortableRequest(request, model, freeform=target is RESPONSES)
        except RecursionError:
            raise WireError("a schema is nested too deeply") from None
        _, render, _ = _WRITERS[target.name]
        self.body = render(portable)
        put_back(target.name, self.body, echoes)
        self.path = target.path_for(model, request.stream)
        self.dropped = portable.dropped
        self.status = 200
        self.usage: Usage | None = None
        """The target's own counts so far, which the client's API may not be able to carry."""
        self._client, _, make_emitter = _WRITERS[request.dialect]
        self._emitter = make_emitter(request, model)
        self._relay = Relay(portable, self._emitter, echoes)
        self._reader = target.reader()
        self._streaming = request.stream
        self._held = bytearray()  # the reply so far, unless it is known to be an event stream
        self._is_document: bool | None = None
        self._decoder = sse.SseDecoder()
        self._deltas: list[Delta] = []
        self._last: End | Fail | None = None

    @property
    def reply(self) -> Reply:
        """The target's own reply so far."""
        return assemble(self._deltas)

    def start(self, status: int) -> str:
        """Take the target's status, and return the content type for the client."""
        if not 200 <= status < 300:
            self.status = status if status >= 400 else 502
            self._streaming, self._is_document = False, True
        return "text/event-stream" if self._streaming else "application/json"

    def feed(self, chunk: bytes) -> bytes:
        """Take a chunk of the target's reply, and return the bytes to send to the client."""
        if self._is_document is None and (content := chunk.lstrip(_BEFORE_CONTENT)):
            # Some servers answer a streaming request with plain JSON, or the reverse.
            self._is_document = content.startswith((b"{", b"["))
        if self._is_document:
            self._held += chunk
            return b""
        return self._pass(self._reader.read_events(self._decoder.feed(chunk)))

    def finish(self) -> bytes:
        """Return the last bytes for the client. An incomplete reply becomes an error in the client's API."""
        if self._is_document:
            rest = self._pass(self._reader.read_body(self.status, self._held.decode(errors="replace")))
        else:
            rest = self._pass(self._reader.read_events(self._decoder.finish(), last=True))
        rest += self._pass([_CUT])
        if self._streaming:
            return rest
        if isinstance(self._last, Fail):
            self.status = self._last.status
            return self._client.error_body(self.status, self._last.message)
        return dumps(self._emitter.whole(self.reply), escaped=True).encode()

    def _pass(self, deltas: Iterable[Delta]) -> bytes:
        if self._last:
            return b""
        events: list[Object] = []
        for delta in deltas:
            events += self._events(delta)
            if self._last:
                break
        if not self._streaming:
            return b""
        named = self._emitter.named_events
        data = b"".join(sse.encode(dumps(e, escaped=True), e["type"] if named else None) for e in events)
        return data + self._emitter.trailer if isinstance(self._last, End) else data

    def _events(self, delta: Delta) -> Events:
        if not self._deltas:
            yield from self._emitter.begin()
        self._deltas.append(delta)
        if isinstance(delta, Count):
            self.usage = delta.usage
        if isinstance(delta, End):
            self._last = delta
            yield from self._relay.flush()
            yield from self._emitter.end(self.reply)
        elif isinstance(delta, Fail):
            self._last = delta
            yield from self._emitter.fail(delta.status, delta.message)
        else:
            yield from self._relay.take(delta)


def text_reply(request: Request, text: str) -> tuple[str, bytes]:
    """The content type and body of a reply in the request's API that says `text` and ends the turn."""
    # Only the reply is translated, so nothing that the request holds may stand in the way.
    plain = replace(request, messages=(Message("user", (Text(text),)),), tools=(), params={})
    translation = Translation(plain, CHAT, request.model)
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    content_type = translation.start(200)
    return content_type, translation.feed(dumps({"choices": [choice]}).encode()) + translation.finish()
