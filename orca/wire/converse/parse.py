"""Parse a Converse request, and read a Converse reply as deltas."""

from collections.abc import Iterator

from orca.wire.deltas import FUMBLED, Close, Count, Delta, End, Fail, More, Open, ReplyReader, failure
from orca.wire.echo import Echo
from orca.wire.frames import EXCEPTIONS
from orca.wire.model import (
    Block,
    Json,
    Media,
    Opaque,
    StopReason,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    WireError,
)
from orca.wire.parsing import RequestBuilder, leftovers, other_fields, role_of, text_blocks
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps, present, without
from orca.wire.usage import converse_usage

_REASONS: dict[str, StopReason] = {
    "end_turn": "end_turn",
    "tool_use": "tool_use",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "stop_sequence": "stop_sequence",
    "guardrail_intervened": "error",
    "content_filtered": "error",
}
_STATUSES = {kind: status for status, kind in EXCEPTIONS.items()}
_RUN_BY_BEDROCK = "server_tool_use"


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    config = as_object(body.get("toolConfig"))
    for tool in as_objects(config.get("tools")):
        if spec := as_object(tool.get("toolSpec")):
            schema = as_object(spec.get("inputSchema")).get("json")
            options = other_fields(spec, "name", "description", "inputSchema")
            builder.offer(Tool(as_text(spec.get("name")), as_text(spec.get("description")), schema), options)
        if other := without(tool, ("toolSpec", "cachePoint")):
            name = as_text(as_object(other.get("systemTool")).get("name")) or next(iter(other))
            builder.offer(Tool(name, "", other, "hosted"))
    # These fields go to the model as they are, so tools can be offered there too.
    for tool in as_objects(as_object(body.get("additionalModelRequestFields")).get("tools")):
        builder.offer(Tool(as_text(tool.get("name") or tool.get("type")), "", tool, "hosted"))
    builder.say("system", _blocks(body.get("system")))
    builder.read_items(as_objects(body.get("messages")), _message)
    return without(body, ("system", "messages")) | {"toolConfig": without(config, ("tools",))}


def _message(message: Object, builder: RequestBuilder) -> None:
    blocks = _blocks(message.get("content")) + leftovers(message, "role", "content")
    builder.say(role_of(message.get("role")), blocks)


def _blocks(content: Json, *, in_result: bool = False) -> list[Block]:
    parts = (item for part in as_objects(content) for item in part.items())
    return [block for kind, value in parts for block in _part(kind, value, in_result)]


def _part(kind: str, value: Json, in_result: bool) -> list[Block]:
    if kind in ("text", "json"):
        return text_blocks(value if kind == "text" else dumps(value))
    part = as_object(value)
    match kind:
        case "cachePoint":
            return []
        case "reasoningContent":
            thought = as_object(part.get("reasoningText"))
            seal = as_text(thought.get("signature") or part.get("redactedContent"))
            return [Thinking(as_text(thought.get("text")), seal or None)]
        case "toolUse" if part.get("type") != _RUN_BY_BEDROCK:
            return [ToolCall(as_text(part.get("toolUseId")), as_text(part.get("name")), part.get("input"))]
        case "toolResult" if not (in_result or part.get("type")):  # only Bedrock's own tools give a type
            content = tuple(_blocks(part.get("content"), in_result=True))
            return [ToolResult(as_text(part.get("toolUseId")), content, part.get("status") == "error")]
        case "image" | "document" if (source := as_object(part.get("source"))).keys() == {"bytes"}:
            media_type = f"{'image' if kind == 'image' else 'application'}/{as_text(part.get('format'))}"
            return [Media(media_type, data=as_text(source["bytes"])), *leftovers(part, "format", "source")]
    return [Opaque(kind, part)]


def envelope(status: int, message: str) -> Object:
    return {"message": message}


class ConverseReader(ReplyReader):
    """Reads a response, or the events that build one. A stream's last event holds its counts."""

    def __init__(self) -> None:
        self._ending: End | Fail | None = None
        self._opened: set[int] = set()
        self._thoughts: dict[
            int, Object
        ] = {}  # the reasoning since the last call, in the fields of its deltas

    def whole(self, body: Json) -> Iterator[Delta]:
        response = as_object(body)
        if "output" not in response:
            raise WireError("expected a Converse response")
        message = as_object(as_object(response["output"]).get("message"))
        for index, part in enumerate(as_objects(message.get("content"))):
            if call := as_object(part.get("toolUse")):
                yield from self._start(index, part)
                yield More(index, dumps(call.get("input") or {}))
            elif reasoning := as_object(part.get("reasoningContent")):
                thought = as_object(reasoning.get("reasoningText")) or reasoning
                yield from self._more(index, {"reasoningContent": thought})
            elif cited := as_object(part.get("citationsContent")):
                for piece in as_objects(cited.get("content")):
                    yield from self._more(index, piece)
            else:
                yield from self._more(index, part) if "text" in part else self._start(index, part)
            yield self._close(index)
        self._ending = _ending(response)
        yield from self._finish(response)

    def event(self, data: Json) -> Iterator[Delta]:
        event = as_object(data)
        if error := as_object(event.get("error")):
            yield failure(event, _STATUSES.get(as_text(error.get("type"))))
            return
        for kind, value in event.items():
            fields = as_object(value)
            index = as_count(fields.get("contentBlockIndex"))
            match kind:
                case "contentBlockDelta":
                    yield from self._more(index, as_object(fields.get("delta")))
                case "contentBlockStart":
                    yield from self._start(index, as_object(fields.get("start")))
                case "contentBlockStop":
                    yield self._close(index)
                case "messageStop":
                    self._ending = _ending(fields)
                case "metadata":
                    yield from self._finish(fields)

    def exhausted(self) -> Iterator[Delta]:
        if self._ending:
            yield self._ending

    def _finish(self, fields: Object) -> Iterator[Delta]:
        if usage := as_object(fields.get("usage")):
            yield Count(converse_usage(usage, as_object(fields.get("serviceTier")).get("type")))
        yield from self.exhausted()

    def _open(self, index: int, block: Block, echo: Echo | None = None) -> Iterator[Delta]:
        if index not in self._opened:
            self._opened.add(index)
            yield Open(index, block, echo)

    def _start(self, index: int, start: Object) -> Iterator[Delta]:
        for kind, value in start.items():
            part = as_object(value)
            if kind == "toolUse" and part.get("type") != _RUN_BY_BEDROCK:
                call = ToolCall(as_text(part.get("toolUseId")), as_text(part.get("name")), None)
                yield from self._open(index, call, Echo(before=list(map(_as_block, self._thoughts.values()))))
                self._thoughts.clear()
            else:
                yield from self._open(index, Opaque(kind, part))

    def _more(self, index: int, delta: Object) -> Iterator[Delta]:
        """Text and reasoning have no event that starts them."""
        if "text" in delta:
            yield from self._open(index, Text(""))
            yield More(index, as_text(delta["text"]))
        elif reasoning := as_object(delta.get("reasoningContent")):
            thought = self._thoughts.setdefault(index, {})
            for name, piece in reasoning.items():
                thought[name] = thought.get(name, "") + as_text(piece)
            yield from self._open(index, Thinking(""))
            yield More(index, as_text(reasoning.get("text")))
        elif "toolUse" in delta:
            yield More(index, as_text(as_object(delta["toolUse"]).get("input")))

    def _close(self, index: int) -> Close:
        thought = self._thoughts.get(index, {})
        return Close(index, thought.get("signature") or thought.get("redactedContent") or None)


def _ending(fields: Object) -> End | Fail:
    reason = as_text(fields.get("stopReason"))
    if reason.startswith("malformed_"):
        return Fail(f"the model stopped with {reason}", FUMBLED)
    return End(_REASONS.get(reason, "unknown"))


def _as_block(thought: Object) -> Object:
    if "redactedContent" in thought:
        return {"reasoningContent": {"redactedContent": thought["redactedContent"]}}
    text = present(text=thought.get("text", ""), signature=thought.get("signature") or None)
    return {"reasoningContent": {"reasoningText": text}}
