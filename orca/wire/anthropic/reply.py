"""Reading a Messages reply."""

from collections.abc import Iterator

from orca.wire.deltas import Begin, Close, Count, Delta, End, More, Open, ReplyReader, failure
from orca.wire.model import Json, Opaque, StopReason, Text, Thinking, ToolCall, Usage, WireError
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps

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
_STATUSES = {kind: status for status, kind in _ERRORS.items()}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def envelope(status: int, message: str) -> Object:
    """Build an error body in this API's format."""
    kind = _ERRORS.get(status) or _ERRORS[400 if status < 500 else 500]
    return {"type": "error", "error": {"type": kind, "message": message}}


class MessageReader(ReplyReader):
    """Reads a message, or the events that build one."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._reason: StopReason = "unknown"
        self._seals: dict[int, str] = {}
        self._inputs: dict[int, str] = {}  # a call's initial input, used only if no delta follows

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
                yield from self._update(as_object(event.get("delta")), event.get("usage"))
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
        if counts := as_object(usage):
            self._counts |= {name: as_count(counts[name]) for name in _COUNTS if counts.get(name)}
            yield Count(Usage(*self._counts.values()))

    def _open(self, index: int, block: Object) -> Iterator[Delta]:
        match kind := as_text(block.get("type")):
            case "text":
                yield Open(index, Text(""))
                yield More(index, as_text(block.get("text")))
            case "thinking" | "redacted_thinking":
                self._seals[index] = as_text(block.get("signature") or block.get("data"))
                yield Open(index, Thinking(""))
                yield More(index, as_text(block.get("thinking")))
            case "tool_use":
                self._inputs[index] = dumps(block.get("input") or {})
                yield Open(index, ToolCall(as_text(block.get("id")), as_text(block.get("name")), None))
            case _:
                yield Open(index, Opaque(kind, block))

    def _more(self, index: int, delta: Object) -> Iterator[Delta]:
        kind = as_text(delta.get("type"))
        if kind == "signature_delta":
            self._seals[index] = as_text(delta.get("signature"))
        elif kind in _PIECES and (text := as_text(delta.get(_PIECES[kind]))):
            self._inputs.pop(index, None)
            yield More(index, text)

    def _close(self, index: int) -> Iterator[Delta]:
        if index in self._inputs:
            yield More(index, self._inputs.pop(index))
        yield Close(index, self._seals.pop(index, None) or None)

    def _error(self, body: Object) -> Delta:
        error = body.get("error")
        return failure(body, _STATUSES.get(as_text(error.get("type"))) if isinstance(error, dict) else None)
