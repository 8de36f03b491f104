"""Writing a generateContent reply."""

from orca.wire.emitter import Emitter, Events, Part
from orca.wire.gemini.reply import envelope
from orca.wire.model import Reply, Text, ToolCall, Usage
from orca.wire.parsing import named_arguments
from orca.wire.shape import Object, present

_REASONS = {"max_tokens": "MAX_TOKENS", "error": "SAFETY"}


class CandidateEmitter(Emitter):
    """Writes one candidate. Text is streamed in pieces, but this API sends each tool call whole."""

    def begin(self) -> Events:
        return iter(())

    def open(self, part: Part) -> Events:
        return iter(())

    def more(self, part: Part, text: str) -> Events:
        if isinstance(part, Text):
            yield self._chunk([Text(text)])

    def close(self, part: Part) -> Events:
        if isinstance(part, ToolCall):
            yield self._chunk([part])

    def idle(self) -> Events:
        return iter(())

    def end(self, reply: Reply) -> Events:
        yield self._chunk([Text("")], reply)

    def fail(self, status: int, message: str) -> Events:
        yield envelope(status, message)

    def whole(self, reply: Reply) -> Object:
        return self._chunk(self.parts, reply)

    def _chunk(self, parts: list[Part], ending: Reply | None = None) -> Object:
        content = {"role": "model", "parts": [_part(part) for part in parts]}
        reason = _REASONS.get(ending.stop_reason, "STOP") if ending else None
        return present(
            candidates=[present(content=content, finishReason=reason, index=0)],
            usageMetadata=_usage(ending.usage) if ending and ending.usage else None,
            modelVersion=self.model,
            responseId=self.token,
        )


def _part(part: Part) -> Object:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"functionCall": {"id": part.id, "name": part.name, "args": named_arguments(part.input)}}


def _usage(usage: Usage) -> Object:
    return {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
