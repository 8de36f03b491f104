"""Reading a Chat Completions reply."""

from collections.abc import Hashable, Iterator

from orca.wire.deltas import Begin, Close, Count, Delta, End, Fail, More, Open, ReplyReader, failure
from orca.wire.model import Block, Json, StopReason, Text, Thinking, ToolCall, Usage, WireError
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps

_REASONS: dict[str, StopReason] = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "error",
}
_ERRORS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TEXT, _THINKING = Text(""), Thinking("")


def envelope(status: int, message: str) -> Object:
    """Build an error body, for Chat Completions or Responses."""
    kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "server_error")
    code = "rate_limit_exceeded" if status == 429 else None
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def read_error(error: Json) -> Fail:
    """Read the `error` field of a Chat Completions or Responses reply whose status was 200."""
    code = error.get("code") if isinstance(error, dict) else None
    if code in ("context_length_exceeded", "invalid_prompt"):
        return failure(error, 400)
    return failure(error, 429 if code == "rate_limit_exceeded" else code)


def read_usage(usage: Object, asked: str, answered: str) -> Usage:
    """Read the token counts of either OpenAI API. Both include cached tokens in the input count."""
    details = as_object(usage.get(f"{asked}_details"))
    read, written = as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))
    fresh = max(as_count(usage.get(asked)) - read - written, 0)
    return Usage(fresh, as_count(usage.get(answered)), read, written)


class CompletionReader(ReplyReader):
    """Reads the first choice of a completion, or of its chunks.

    The API marks no block's end: prose ends when something else starts, and calls at the finish.
    """

    def __init__(self) -> None:
        self._begun = self._counted = False
        self._reason: StopReason | None = None
        self._blocks = 0
        self._prose: tuple[int, Block] | None = None
        self._calls: dict[Hashable, tuple[int, str]] = {}  # the API's index → our key and its id

    def whole(self, body: Json) -> Iterator[Delta]:
        completion = as_object(body)
        if not completion.get("error") and "choices" not in completion:
            raise WireError("expected a completion")
        yield from self._chunk(completion, "message")
        yield from self.done()

    def event(self, data: Json) -> Iterator[Delta]:
        return self._chunk(as_object(data), "delta")

    def done(self) -> Iterator[Delta]:
        if self._prose:
            yield Close(self._prose[0])
        yield from (Close(key) for key, _ in self._calls.values())
        # Several servers finish with "stop" even when they call tools.
        calling = self._calls and self._reason in (None, "end_turn")
        yield End("tool_use" if calling else self._reason or "unknown")

    def exhausted(self) -> Iterator[Delta]:
        # Not every server sends [DONE], and nothing else follows the finish reason and the counts.
        if self._reason and self._counted:
            yield from self.done()

    def _chunk(self, chunk: Object, field: str) -> Iterator[Delta]:
        if chunk.get("error"):
            yield read_error(chunk["error"])
            return
        if not self._begun and chunk.get("model"):
            self._begun = True
            yield Begin(as_text(chunk["model"]))
        for choice in as_objects(chunk.get("choices")):
            if not choice.get("index"):
                yield from self._message(as_object(choice.get(field)))
                if reason := as_text(choice.get("finish_reason")):
                    self._reason = _REASONS.get(reason, "unknown")
        if usage := as_object(chunk.get("usage")):
            self._counted = self._reason is not None
            yield Count(read_usage(usage, "prompt_tokens", "completion_tokens"))

    def _message(self, message: Object) -> Iterator[Delta]:
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        if reasoning and isinstance(reasoning, str):
            yield from self._say(_THINKING, reasoning)
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            content = "".join(as_text(part.get("text")) for part in as_objects(content))
        if content:
            yield from self._say(_TEXT, as_text(content))
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            yield from self._call(as_count(call.get("index", position)), call)
        if legacy := as_object(message.get("function_call")):
            yield from self._call(0, {"id": legacy.get("name"), "function": legacy})

    def _say(self, kind: Block, text: str) -> Iterator[Delta]:
        if not self._prose or self._prose[1] is not kind:
            yield from self._open(kind)
            self._prose = (self._blocks, kind)
        yield More(self._prose[0], text)

    def _call(self, index: int, call: Object) -> Iterator[Delta]:
        call_id, freeform = as_text(call.get("id")), bool(call.get("custom"))
        inner = as_object(call.get("custom" if freeform else "function"))
        name, known = as_text(inner.get("name")), self._calls.get(index)
        # Some servers give every call the same index, and tell them apart by id.
        if not known or (name and call_id and call_id != known[1]):
            if known:
                yield Close(known[0])
            yield from self._open(ToolCall(call_id, name, None, freeform))
            self._calls[index] = (self._blocks, call_id)
        if piece := inner.get("input" if freeform else "arguments"):
            yield More(self._calls[index][0], piece if isinstance(piece, str) else dumps(piece))

    def _open(self, block: Block) -> Iterator[Delta]:
        if self._prose:
            yield Close(self._prose[0])
            self._prose = None
        self._blocks += 1
        yield Open(self._blocks, block)
