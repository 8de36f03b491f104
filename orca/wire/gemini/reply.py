"""Reading a generateContent reply."""

from collections import Counter
from collections.abc import Iterator

from orca.wire.deltas import Begin, Close, Count, Delta, End, More, Open, ReplyReader, failure, whole_block
from orca.wire.gemini.request import read_part
from orca.wire.model import Block, Json, StopReason, Text, Thinking, ToolCall, Usage, WireError
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps

_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def envelope(status: int, message: str) -> Object:
    """Build an error body in this API's format."""
    kind = _ERRORS.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return {"error": {"code": status, "message": message, "status": kind}}


class CandidateReader(ReplyReader):
    """Reads the first candidate. A stream is a series of replies, the last with a finish reason."""

    def __init__(self) -> None:
        self._finish = ""
        self._blocks = 0
        self._prose: type[Block] | None = None  # the kind of the newest block, while it can still grow
        self._calls: Counter[str] = Counter()

    def whole(self, body: Json) -> Iterator[Delta]:
        # Without alt=sse, a stream is one JSON array.
        for chunk in as_objects(body if isinstance(body, list) else [body]):
            if not chunk.keys() & {"candidates", "promptFeedback", "usageMetadata", "error"}:
                raise WireError("expected candidates")
            yield from self.event(chunk)
        yield from self._end()

    def event(self, data: Json) -> Iterator[Delta]:
        chunk = as_object(data)
        if error := chunk.get("error"):
            yield failure(error, error.get("code") if isinstance(error, dict) else None)
            return
        if chunk.get("modelVersion"):
            yield Begin(as_text(chunk["modelVersion"]))
        if usage := as_object(chunk.get("usageMetadata")):
            yield Count(_usage(usage))
        self._finish = as_text(as_object(chunk.get("promptFeedback")).get("blockReason")) or self._finish
        for candidate in as_objects(chunk.get("candidates")):
            if not candidate.get("index"):
                for part in as_objects(as_object(candidate.get("content")).get("parts")):
                    for block in read_part(part, self._calls):
                        yield from self._block(block)
                self._finish = as_text(candidate.get("finishReason")) or self._finish

    def exhausted(self) -> Iterator[Delta]:
        if self._finish:
            yield from self._end()

    def _block(self, block: Block) -> Iterator[Delta]:
        if type(block) is not self._prose:
            yield from self._close()
            self._blocks += 1
            if isinstance(block, Text | Thinking):
                self._prose = type(block)
                yield Open(self._blocks, self._prose(""))
        if isinstance(block, Text | Thinking):
            yield More(self._blocks, block.text)
            if isinstance(block, Thinking) and block.seal:
                yield from self._close(block.seal)
        else:
            yield from whole_block(
                self._blocks, block, dumps(block.input) if isinstance(block, ToolCall) else ""
            )

    def _close(self, seal: str | None = None) -> Iterator[Delta]:
        if self._prose:
            self._prose = None
            yield Close(self._blocks, seal)

    def _end(self) -> Iterator[Delta]:
        yield from self._close()
        stopped: StopReason = "tool_use" if self._calls else "end_turn"
        reasons: dict[str, StopReason] = {"STOP": stopped, "MAX_TOKENS": "max_tokens", "": "unknown"}
        yield End(reasons.get(self._finish, "error"))


def _usage(usage: Object) -> Usage:
    def count(name: str) -> int:
        return as_count(usage.get(f"{name}TokenCount"))

    fresh = max(count("prompt") - count("cachedContent"), 0) + count("toolUsePrompt")
    return Usage(fresh, count("candidates") + count("thoughts"), count("cachedContent"))
