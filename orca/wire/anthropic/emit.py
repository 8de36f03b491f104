"""Writing a Messages reply."""

from orca.wire.anthropic.reply import envelope
from orca.wire.emitter import Emitter, Events, Part
from orca.wire.model import Reply, Text, Usage
from orca.wire.parsing import named_arguments
from orca.wire.shape import Object

_REASONS = {"error": "refusal", "unknown": "end_turn"}


class MessageEmitter(Emitter):
    """Writes a Messages reply. Token counts go in the last event, since other APIs report them last."""

    named_events = True

    def begin(self) -> Events:
        yield {"type": "message_start", "message": self._message([], None, None)}

    def open(self, part: Part) -> Events:
        yield {"type": "content_block_start", "index": len(self.parts), "content_block": _block(part)}

    def more(self, part: Part, text: str) -> Events:
        kind, field = (
            ("text_delta", "text") if isinstance(part, Text) else ("input_json_delta", "partial_json")
        )
        yield {"type": "content_block_delta", "index": len(self.parts), "delta": {"type": kind, field: text}}

    def close(self, part: Part) -> Events:
        yield {"type": "content_block_stop", "index": len(self.parts)}

    def idle(self) -> Events:
        yield {"type": "ping"}

    def end(self, reply: Reply) -> Events:
        delta = {"stop_reason": _reason(reply), "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": _usage(reply.usage)}
        yield {"type": "message_stop"}

    def fail(self, status: int, message: str) -> Events:
        yield envelope(status, message)

    def whole(self, reply: Reply) -> Object:
        return self._message([_block(part) for part in self.parts], _reason(reply), reply.usage)

    def _message(self, content: list[Object], reason: str | None, usage: Usage | None) -> Object:
        return {
            "id": f"msg_{self.token}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": _usage(usage),
        }


def _block(part: Part) -> Object:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "tool_use", "id": part.id, "name": part.name, "input": named_arguments(part.input or "")}


def _reason(reply: Reply) -> str:
    return _REASONS.get(reply.stop_reason, reply.stop_reason)


def _usage(usage: Usage | None) -> Object:
    usage = usage or Usage()
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }
