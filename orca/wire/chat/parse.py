"""Parse a Chat Completions request, and read a Chat Completions reply as deltas."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace

from orca.wire.deltas import FUMBLED, Begin, Close, Count, Delta, End, Fail, More, Open, ReplyReader, failure
from orca.wire.echo import Echo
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
    arguments,
    content_blocks,
    leftovers,
    media_at,
    other_fields,
    role_of,
    text_blocks,
)
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps, without
from orca.wire.usage import openai_usage

_REASONS: dict[str, StopReason] = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "error",
    # Other servers' own words.
    "eos": "end_turn",
    "end_turn": "end_turn",
    "tool_use": "tool_use",
    "max_tokens": "max_tokens",
    "model_length": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "stop_sequence": "stop_sequence",
    "sensitive": "error",
}
_ERRORS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_FAILED = re.compile(r"error$|insufficient_system_resource|MALFORMED_FUNCTION_CALL")  # finish reasons
_TEXT, _THINKING = Text(""), Thinking("")


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    if body.get("messages") is None:
        raise WireError("a Chat Completions request needs messages")
    builder.read_items(as_objects(body["messages"]), _message)
    for tool in as_objects(body.get("tools")):
        _offer(tool, builder)
    for function in as_objects(body.get("functions")):
        _offer({"function": function, "legacy": True}, builder)
    return without(body, ("messages", "tools", "functions"))


def _message(message: Object, builder: RequestBuilder) -> None:
    if message.get("role") in ("tool", "function"):
        builder.say("user", _result(message), join=True)
    else:
        builder.say(role_of(message.get("role")), _blocks(message))


def _offer(tool: Object, builder: RequestBuilder) -> None:
    kind = as_text(tool.get("type")) or "function"
    if kind not in ("function", "custom"):
        builder.offer(Tool(kind, "", tool, "hosted"))
        return
    inner = as_object(tool.get(kind))
    name, description = as_text(inner.get("name")), as_text(inner.get("description"))
    options = other_fields(tool, "type", kind) | other_fields(
        inner, "name", "description", "parameters", "format"
    )
    if kind == "function":
        builder.offer(Tool(name, description, inner.get("parameters")), options)
    else:
        form = as_object(inner.get("format"))  # flattened, which is how Responses spells it
        flat = without(form, ("grammar",)) | as_object(form.get("grammar"))
        builder.offer(Tool(name, description, flat or None, "freeform"), options)


def _result(message: Object) -> list[Block]:
    call_id = as_text(message.get("tool_call_id") or message.get("name"))
    result = ToolResult(call_id, tuple(content_blocks(message.get("content"), _part)))
    return [result, *leftovers(message, "role", "tool_call_id", "content")]


def _blocks(message: Object) -> list[Block]:
    reasoning = as_text(message.get("reasoning_content"))
    blocks: list[Block] = [Thinking(reasoning)] if reasoning else []
    blocks += content_blocks(message.get("content"), _part)
    for call in as_objects(message.get("tool_calls")):
        blocks += _call(call)
    if (legacy := as_object(message.get("function_call"))).get("name"):
        blocks += _call({"id": legacy.get("name"), "function": legacy})
    return blocks + leftovers(message, "role", "content", "reasoning_content", "tool_calls", "function_call")


def _call(call: Object) -> list[Block]:
    freeform = call.get("type") == "custom"
    kind, field = ("custom", "input") if freeform else ("function", "arguments")
    inner = as_object(call.get(kind))
    value = inner.get(field)
    if freeform or not isinstance(value, dict):
        value = as_text(value) if freeform else arguments(as_text(value))
    made = ToolCall(as_text(call.get("id")), as_text(inner.get("name")), value, freeform)
    return [made, *leftovers(call | inner, "id", "type", "index", kind, "name", field)]


def _part(part: Object) -> list[Block]:
    kind = as_text(part.get("type"))
    if kind == "text":
        return text_blocks(part.get("text")) + leftovers(part, "type", "text")
    if kind == "image_url":
        image = {"url": part[kind]} if isinstance(part.get(kind), str) else as_object(part.get(kind))
        return [media_at(as_text(image.get("url"))), *leftovers(image, "url"), *leftovers(part, "type", kind)]
    if kind == "file":
        file = as_object(part.get(kind))
        if file.get("file_id"):
            media, used = Media.stored(as_text(file["file_id"])), "file_id"
        else:
            media, used = media_at(as_text(file.get("file_data"))), "file_data"
        media = replace(media, media_type=media.media_type or "application/pdf")
        return [media, *leftovers(file, used), *leftovers(part, "type", kind)]
    return [Opaque(kind, without(part, ("cache_control",)))]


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


class CompletionReader(ReplyReader):
    """Reads the first choice of a completion, or of its chunks.

    The API marks no block's end: prose ends when something else starts, and calls at the finish.
    """

    def __init__(self) -> None:
        self._begun = self._counted = False
        self._reason: StopReason | None = None
        self._blocks = 0
        self._prose: tuple[int, Block] | None = None
        self._calls: dict[Hashable, tuple[int, str, Echo]] = {}  # the API's index → our key, its id and echo
        self._nameless: dict[int, Object] = {}  # calls whose id came before their name
        self._reasoning: Object = {}
        self._seal: str | None = None

    def read_body(self, status: int, body: str) -> Iterator[Delta]:
        for delta in super().read_body(status, body):
            if isinstance(delta, Fail) and '"tool_use_failed"' in body:  # Groq says so with a 400
                delta.status = FUMBLED
            yield delta

    def whole(self, body: Json) -> Iterator[Delta]:
        completion = as_object(body)
        if not completion.get("error") and "choices" not in completion:
            raise WireError("expected a completion")
        yield from self._chunk(completion, "message")
        yield from self.done()

    def event(self, data: Json) -> Iterator[Delta]:
        return self._chunk(as_object(data), "delta")

    def done(self) -> Iterator[Delta]:
        yield from self._close_prose()
        yield from (Close(key) for key, _, _ in self._calls.values())
        # Several servers finish with "stop" even when they call tools, and Snowflake gives no reason.
        reason = self._reason or ("end_turn" if self._blocks else "unknown")
        yield End("tool_use" if self._calls and reason == "end_turn" else reason)

    def exhausted(self) -> Iterator[Delta]:
        # Not every server sends [DONE], and nothing else follows the finish reason and the counts.
        if self._reason and self._counted:
            yield from self.done()

    def _chunk(self, chunk: Object, field: str) -> Iterator[Delta]:
        if not self._begun and chunk.get("model"):
            self._begun = True
            yield Begin(as_text(chunk["model"]))
        choice = next((each for each in as_objects(chunk.get("choices")) if not each.get("index")), {})
        yield from self._message(as_object(choice.get(field)))
        if reason := as_text(choice.get("finish_reason")):
            self._reason = _REASONS.get(reason, "unknown")
        holders = (chunk, as_object(chunk.get("x_groq")), choice)
        if usage := next(filter(None, (as_object(holder.get("usage")) for holder in holders)), None):
            self._counted = self._reason is not None
            yield Count(openai_usage(usage, chunk.get("service_tier")))
        if error := chunk.get("error") or choice.get("error"):
            yield read_error(error)
        elif _FAILED.search(reason):
            yield Fail(f"the model's reply ended with {reason}", FUMBLED)

    def _message(self, message: Object) -> Iterator[Delta]:
        yield from self._think(message)
        spoken = as_object(message.get("audio")).get("transcript")
        content = message.get("content") or message.get("refusal") or spoken
        for part in as_objects(content) if isinstance(content, list) else [{"text": content}]:
            yield from self._say(_THINKING, _text_in(part.get("thinking")))  # Mistral's form
            yield from self._say(_TEXT, as_text(part.get("text")))
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            index = call.get("index")
            yield from self._call(position if index is None else as_count(index), call)
        legacy = as_object(message.get("function_call"))
        if any(legacy.values()):
            yield from self._call(0, {"id": legacy.get("name"), "function": legacy})

    def _think(self, message: Object) -> Iterator[Delta]:
        """Read reasoning, which a server may give under several names at once, and keep each as it came."""
        texts = []
        for name in ("reasoning_content", "reasoning"):
            if (text := message.get(name)) and isinstance(text, str):
                self._reasoning[name] = self._reasoning.get(name, "") + text
                texts.append(text)
        details = as_objects(message.get("reasoning_details"))
        for detail in details:
            _add_detail(self._reasoning.setdefault("reasoning_details", []), detail)
        texts.append("".join(as_text(detail.get("text") or detail.get("summary")) for detail in details))
        yield from self._say(_THINKING, texts[0])
        for detail in details:
            self._seal = as_text(detail.get("signature") or detail.get("data")) or self._seal

    def _say(self, kind: Block, text: str) -> Iterator[Delta]:
        if not text:
            return
        if not self._prose or self._prose[1] is not kind:
            yield from self._open(kind)
            self._prose = (self._blocks, kind)
        yield More(self._prose[0], text)

    def _call(self, index: int, call: Object) -> Iterator[Delta]:
        call = self._nameless.pop(index, {}) | {name: value for name, value in call.items() if value}
        # Snowflake sends both spellings, one of them blank.
        freeform = any(as_object(call.get("custom")).values()) and call.get("type") != "function"
        inner = as_object(call.get("custom" if freeform else "function"))
        call_id, name, known = as_text(call.get("id")), as_text(inner.get("name")), self._calls.get(index)
        if not known and not name:
            self._nameless[index] = call
            return
        # Some servers give every call the same index, and tell them apart by id.
        if not known or (name and call_id and call_id != known[1]):
            if known:
                yield Close(known[0])
            echo = Echo(on_message=self._reasoning)
            yield from self._open(ToolCall(call_id, name, None, freeform), echo)
            self._calls[index] = (self._blocks, call_id, echo)
        key, _, echo = self._calls[index]
        if "extra_content" in call:  # Gemini's signature
            echo.on_call["extra_content"] = call["extra_content"]
        if piece := inner.get("input" if freeform else "arguments"):
            yield More(key, piece if isinstance(piece, str) else dumps(piece))

    def _open(self, block: Block, echo: Echo | None = None) -> Iterator[Delta]:
        yield from self._close_prose()
        self._blocks += 1
        yield Open(self._blocks, block, echo)

    def _close_prose(self) -> Iterator[Delta]:
        if self._prose:
            yield Close(self._prose[0], self._seal if self._prose[1] is _THINKING else None)
            self._prose = self._seal = None


def _text_in(parts: Json) -> str:
    return parts if isinstance(parts, str) else "".join(as_text(p.get("text")) for p in as_objects(parts))


def _add_detail(details: list[Object], piece: Object) -> None:
    """Add to OpenRouter's `reasoning_details`. A stream sends the text of one detail in many pieces."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(as_text(piece.get("type")))
    last = details[-1] if details else {}
    if field and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        text = as_text(last.get(field)) + as_text(piece.get(field))
        last |= {name: value for name, value in piece.items() if value} | {field: text}
    else:
        details.append(dict(piece))
