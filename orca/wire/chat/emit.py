"""Writing a Chat Completions reply."""

import time

from orca.wire import sse
from orca.wire.chat.reply import envelope
from orca.wire.emitter import Emitter, Events, Part
from orca.wire.model import Reply, Request, Text, ToolCall, Usage
from orca.wire.shape import Object, as_object, present

_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "error": "content_filter"}


class CompletionEmitter(Emitter):
    """Writes a completion with one choice."""

    trailer = sse.encode("[DONE]")

    def __init__(self, request: Request, model: str) -> None:
        super().__init__(request, model)
        self._head = {"id": f"chatcmpl-{self.token}", "created": int(time.time()), "model": model}
        self._calls = 0

    def begin(self) -> Events:
        yield self._chunk({"role": "assistant", "content": ""})

    def open(self, part: Part) -> Events:
        if isinstance(part, ToolCall):
            yield self._chunk({"tool_calls": [{"index": self._calls, **_call(part)}]})

    def more(self, part: Part, text: str) -> Events:
        if isinstance(part, Text):
            yield self._chunk({"content": text})
        else:
            kind, field = _spelling(part)
            yield self._chunk({"tool_calls": [{"index": self._calls, kind: {field: text}}]})

    def close(self, part: Part) -> Events:
        self._calls += isinstance(part, ToolCall)
        return iter(())

    def idle(self) -> Events:
        yield self._chunk({})

    def end(self, reply: Reply) -> Events:
        yield self._chunk({}, _REASONS.get(reply.stop_reason, "stop"))
        # A client that did not ask may not expect a chunk without choices.
        if reply.usage and as_object(self.request.params.get("stream_options")).get("include_usage"):
            yield self._chunk({}) | {"choices": [], "usage": _usage(reply.usage)}

    def fail(self, status: int, message: str) -> Events:
        yield envelope(status, message)

    def whole(self, reply: Reply) -> Object:
        text = "".join(part.text for part in self.parts if isinstance(part, Text))
        calls = [_call(part) for part in self.parts if isinstance(part, ToolCall)]
        message = {
            "role": "assistant",
            "content": text or (None if calls else ""),
            **present(tool_calls=calls or None),
        }
        choice = {"index": 0, "message": message, "finish_reason": _REASONS.get(reply.stop_reason, "stop")}
        usage = _usage(reply.usage) if reply.usage else None
        return present(**self._head, object="chat.completion", choices=[choice], usage=usage)

    def _chunk(self, delta: Object, reason: str | None = None) -> Object:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}


def _spelling(call: ToolCall) -> tuple[str, str]:
    return ("custom", "input") if call.freeform else ("function", "arguments")


def _call(call: ToolCall) -> Object:
    kind, field = _spelling(call)
    return {"id": call.id, "type": kind, kind: {"name": call.name, field: call.input or ""}}


def _usage(usage: Usage) -> Object:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
    }
