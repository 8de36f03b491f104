"""Parse a Messages request, and read a Messages reply as deltas."""

from collections.abc import Iterator

from orca.wire.deltas import Begin, Close, Count, Delta, End, More, Open, Removed, ReplyReader, failure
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
from orca.wire.parsing import (
    RequestBuilder,
    Role,
    content_blocks,
    leftovers,
    other_fields,
    role_of,
    text_blocks,
)
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps, without
from orca.wire.usage import anthropic_usage

_REASONS: dict[str, StopReason] = {
    "end_turn": "end_turn",
    "tool_use": "tool_use",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "stop_sequence": "stop_sequence",
    "refusal": "error",
}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_STATUSES = {kind: status for errors in (_ERRORS, EXCEPTIONS) for status, kind in errors.items()}
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    if body.get("messages") is None:
        raise WireError("a Messages request needs messages")
    for tool in as_objects(body.get("tools")):
        _offer(tool, builder)
    _say("system", content_blocks(body.get("system"), _part), builder)
    builder.read_items(as_objects(body["messages"]), _message)
    return without(body, ("system", "messages", "tools"))


def _message(message: Object, builder: RequestBuilder) -> None:
    blocks = content_blocks(message.get("content"), _part) + leftovers(message, "role", "content")
    _say(role_of(message.get("role")), blocks, builder)


def _say(role: Role, blocks: list[Block], builder: RequestBuilder) -> None:
    """Add a message and any tools defined inside it, so that the check for hosted tools sees them too."""
    builder.say(role, blocks)
    for block in blocks:
        if isinstance(block, Opaque) and block.kind in ("tool_addition", "compaction"):
            for change in (block.raw, *as_objects(block.raw.get("tool_changes"))):
                if definition := as_object(as_object(change.get("tool")).get("definition")):
                    _offer(definition, builder)


def _offer(tool: Object, builder: RequestBuilder) -> None:
    name, kind = as_text(tool.get("name")), as_text(tool.get("type"))
    if kind in ("", "custom"):
        options = other_fields(tool, "type", "name", "description", "input_schema")
        builder.offer(Tool(name, as_text(tool.get("description")), tool.get("input_schema")), options)
    else:
        builder.offer(Tool(name or kind, "", without(tool, ("cache_control",)), "hosted"))


def _part(part: Object, *, in_result: bool = False) -> list[Block]:
    match kind := as_text(part.get("type")):
        case "text":
            return text_blocks(part.get("text")) + leftovers(part, "type", "text")
        case "thinking":
            thinking = Thinking(as_text(part.get("thinking")), as_text(part.get("signature")) or None)
            return [thinking, *leftovers(part, "type", "thinking", "signature")]
        case "redacted_thinking":
            return [Thinking("", as_text(part.get("data"))), *leftovers(part, "type", "data")]
        case "tool_use":
            call = ToolCall(as_text(part.get("id")), as_text(part.get("name")), part.get("input"))
            return [call, *leftovers(part, "type", "id", "name", "input")]
        case "tool_result" if not in_result:
            content = tuple(content_blocks(part.get("content"), lambda inner: _part(inner, in_result=True)))
            result = ToolResult(as_text(part.get("tool_use_id")), content, bool(part.get("is_error")))
            return [result, *leftovers(part, "type", "tool_use_id", "content", "is_error")]
        case "image" | "document" if media := _media(kind, as_object(part.get("source"))):
            return [media, *leftovers(part, "type", "source")]
    return [Opaque(kind, without(part, ("cache_control",)))]


def _media(kind: str, source: Object) -> Media | None:
    media_type = as_text(source.get("media_type")) or ("application/pdf" if kind == "document" else None)
    match source.get("type"):
        case "base64":
            return Media(media_type, data=as_text(source.get("data")))
        case "url":
            return Media(media_type, url=as_text(source.get("url")))
        case "file":
            return Media.stored(as_text(source.get("file_id")), media_type)
    return None


def envelope(status: int, message: str) -> Object:
    kind = _ERRORS.get(status) or _ERRORS[400 if status < 500 else 500]
    return {"type": "error", "error": {"type": kind, "message": message}}


class MessageReader(ReplyReader):
    """Reads a message, or the events that build one."""

    def __init__(self) -> None:
        self._usage: Object = {}
        self._reason: StopReason = "unknown"
        self._seals: dict[int, str] = {}
        self._inputs: dict[int, str] = {}  # a call's initial input, used only if no delta follows
        self._thoughts: dict[int, Object] = {}  # the thinking blocks since the last call

    def whole(self, body: Json) -> Iterator[Delta]:
        message = as_object(body)
        if message.get("error"):
            yield self._error(message)
            return
        if "content" not in message:
            raise WireError("expected a message")
        yield from self._start(message)
        yield End(self._reason)

    def event(self, data: Json) -> Iterator[Delta]:
        event = as_object(data)
        index = as_count(event.get("index"))
        match event.get("type"):
            case "content_block_delta":
                yield from self._more(index, as_object(event.get("delta")))
            case "content_block_start":
                yield from self._open(index, as_object(event.get("content_block")))
            case "content_block_stop":
                yield from self._close(index)
            case "message_start":
                yield from self._start(as_object(event.get("message")))
            case "message_delta":
                yield from self._update(event | as_object(event.get("delta")), event.get("usage"))
            case "message_stop":
                yield End(self._reason)
            case "error":
                yield self._error(event)

    def _start(self, message: Object) -> Iterator[Delta]:
        yield Begin(as_text(message.get("model")))
        yield from self._update(message, message.get("usage"))
        for index, block in enumerate(as_objects(message.get("content"))):
            yield from self._open(index, block)
            yield from self._close(index)

    def _update(self, fields: Object, usage: Json) -> Iterator[Delta]:
        self._reason = _REASONS.get(as_text(fields.get("stop_reason")), self._reason)
        for change in as_objects(fields.get("input_transformations")):
            if change.get("type") == "thinking_dropped":
                yield Removed(as_text(change.get("reason")))
        if counts := as_object(usage):
            # Some servers end a stream with zeros for the input that they counted at its start.
            whole = bool(counts.get("input_tokens"))
            self._usage |= {name: value for name, value in counts.items() if value or (whole and value == 0)}
            yield Count(anthropic_usage(self._usage))

    def _open(self, index: int, block: Object) -> Iterator[Delta]:
        match kind := as_text(block.get("type")):
            case "text":
                yield Open(index, Text(""))
                yield More(index, as_text(block.get("text")))
            case "thinking" | "redacted_thinking":
                self._seals[index] = as_text(block.get("signature") or block.get("data"))
                self._thoughts[index] = dict(block)
                yield Open(index, Thinking(""))
                yield More(index, as_text(block.get("thinking")))
            case "tool_use":
                self._inputs[index] = dumps(block.get("input") or {})
                call = ToolCall(as_text(block.get("id")), as_text(block.get("name")), None)
                yield Open(index, call, Echo(before=list(self._thoughts.values())))
                self._thoughts.clear()
            case _:
                yield Open(index, Opaque(kind, block))

    def _more(self, index: int, delta: Object) -> Iterator[Delta]:
        kind = as_text(delta.get("type"))
        thought = self._thoughts.get(index, {})
        if kind == "signature_delta":
            self._seals[index] = thought["signature"] = as_text(delta.get("signature"))
        elif kind in _PIECES and (text := as_text(delta.get(_PIECES[kind]))):
            self._inputs.pop(index, None)
            if thought:
                thought["thinking"] = as_text(thought.get("thinking")) + text
            yield More(index, text)

    def _close(self, index: int) -> Iterator[Delta]:
        if index in self._inputs:
            yield More(index, self._inputs.pop(index))
        yield Close(index, self._seals.pop(index, None) or None)

    def _error(self, body: Object) -> Delta:
        error = body.get("error")
        return failure(body, _STATUSES.get(as_text(error.get("type"))) if isinstance(error, dict) else None)
