"""Parse a Gemini request, and read a Gemini reply as deltas."""

from collections import Counter
from collections.abc import Iterator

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
from orca.wire.parsing import RequestBuilder, camel, leftovers, other_fields, role_of, text_blocks
from orca.wire.shape import Object, as_list, as_object, as_objects, as_text, dumps, present, without
from orca.wire.usage import gemini_usage

_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_FUMBLES = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE")


def _each(value: Json) -> list[Object]:
    """A repeated field, which the API also takes as a single object."""
    return [camel(item) for item in ([value] if isinstance(value, dict) else as_objects(value))]


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    body = camel(body)
    if body.get("contents") is None:
        raise WireError("a generateContent request needs contents")
    system = body.get("systemInstruction")
    builder.say("system", text_blocks(system) if isinstance(system, str) else _parts(as_object(system)))
    for content in _each(body["contents"]):
        role = "user" if content.get("role") in (None, "", "function", "tool") else role_of(content["role"])
        builder.say(role, _parts(content))
    for group in _each(body.get("tools")):
        for function in _each(group.get("functionDeclarations")):
            _offer(function, builder)
        for name, definition in without(group, ("functionDeclarations",)).items():
            builder.offer(Tool(name, "", {name: definition}, "hosted"))
    return without(body, ("systemInstruction", "contents", "tools"))


def _offer(function: Object, builder: RequestBuilder) -> None:
    field = "parametersJsonSchema" if "parametersJsonSchema" in function else "parameters"
    tool = Tool(as_text(function.get("name")), as_text(function.get("description")), function.get(field))
    builder.offer(tool, other_fields(function, "name", "description", field))


def _parts(content: Object) -> list[Block]:
    seen: Counter[str] = Counter()
    blocks = [block for part in _each(content.get("parts")) for block in read_part(part, seen)]
    return blocks + leftovers(content, "role", "parts")


def read_part(part: Object, seen: Counter[str]) -> list[Block]:
    """A part's blocks. `seen` counts the calls or results of its turn, by name."""
    seal = as_text(part.get("thoughtSignature")) or None
    if part.get("thought") and "text" in part:
        return [
            Thinking(as_text(part["text"]), seal),
            *leftovers(part, "text", "thought", "thoughtSignature"),
        ]
    blocks: list[Block] = [Thinking("", seal)] if seal else []
    kinds = ("functionCall", "functionResponse", "inlineData", "fileData", "text")
    match kind := next((name for name in kinds if part.get(name) is not None), ""):
        case "text":
            blocks += text_blocks(part[kind])
        case "functionCall":
            call = camel(part[kind])
            blocks.append(ToolCall(_id(call, seen), as_text(call.get("name")), call.get("args") or {}))
            blocks += leftovers(call, "id", "name", "args")
        case "functionResponse":
            blocks += _result(camel(part[kind]), seen)
        case "inlineData" | "fileData":
            blocks += _media(part)
    rest = other_fields(part, kind, "thought", "thoughtSignature")
    return [*blocks, Opaque(min(rest), rest)] if rest else blocks


def _id(call: Object, seen: Counter[str]) -> str:
    """A call's or result's id. The API allows none, and then they are paired by name and order."""
    name = as_text(call.get("name"))
    seen[name] += 1
    return as_text(call.get("id")) or f"{name}#{seen[name]}"


def _media(part: Object) -> list[Block]:
    source = camel(part.get("inlineData") or part.get("fileData"))
    data, url = (as_text(source.get(name)) or None for name in ("data", "fileUri"))
    media = Media(as_text(source.get("mimeType")) or None, data, url)
    return [media, *leftovers(source, "mimeType", "data", "fileUri")]


def _result(result: Object, seen: Counter[str]) -> list[Block]:
    response = as_object(result.get("response"))
    plain = response.get("output", response.get("error")) if len(response) == 1 else None
    content = text_blocks(plain) if isinstance(plain, str) else [Text(dumps(response))]
    for part in _each(result.get("parts")):
        content += _media(part) + leftovers(part, "inlineData" if part.get("inlineData") else "fileData")
    made = ToolResult(_id(result, seen), tuple(content), bool(response.get("error")))
    return [made, *leftovers(result, "id", "name", "response", "parts")]


def envelope(status: int, message: str) -> Object:
    kind = _ERRORS.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return {"error": {"code": status, "message": message, "status": kind}}


class CandidateReader(ReplyReader):
    """Reads the first candidate. A stream is a series of replies, the last with a finish reason."""

    def __init__(self) -> None:
        self._finish = ""
        self._blocks = 0
        self._prose: type[Block] | None = None  # the kind of the newest block, while it can still grow
        self._calls: Counter[str] = Counter()
        self._model = ""
        self._usage: Object = {}
        self._queries: set[str] = set()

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
            self._model = as_text(chunk["modelVersion"])
            yield Begin(self._model)
        self._finish = as_text(as_object(chunk.get("promptFeedback")).get("blockReason")) or self._finish
        for candidate in as_objects(chunk.get("candidates")):
            if not candidate.get("index"):
                for part in as_objects(as_object(candidate.get("content")).get("parts")):
                    echo = Echo(on_call=present(thoughtSignature=part.get("thoughtSignature")))
                    for block in read_part(part, self._calls):
                        yield from self._block(block, echo)
                self._finish = as_text(candidate.get("finishReason")) or self._finish
                queries = as_object(candidate.get("groundingMetadata")).get("webSearchQueries")
                self._queries.update(filter(None, map(as_text, as_list(queries))))
        counts = as_object(chunk.get("usageMetadata"))
        self._usage = counts if "totalTokenCount" in counts else self._usage | counts
        if self._usage:
            # Up to Gemini 2.5 a prompt that searched is billed once. Later models are billed by the query.
            once = self._model.removeprefix("models/").startswith(("gemini-1", "gemini-2"))
            yield Count(gemini_usage(self._usage, min(len(self._queries), 1) if once else len(self._queries)))

    def exhausted(self) -> Iterator[Delta]:
        if self._finish:
            yield from self._end()

    def _block(self, block: Block, echo: Echo) -> Iterator[Delta]:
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
            yield Open(self._blocks, block, echo)
            if isinstance(block, ToolCall):
                yield More(self._blocks, dumps(block.input))
            yield Close(self._blocks)

    def _close(self, seal: str | None = None) -> Iterator[Delta]:
        if self._prose:
            self._prose = None
            yield Close(self._blocks, seal)

    def _end(self) -> Iterator[Delta]:
        yield from self._close()
        if self._finish in _FUMBLES:
            yield Fail(f"the model's reply ended with {self._finish}", FUMBLED)
            return
        stopped: StopReason = "tool_use" if self._calls else "end_turn"
        reasons: dict[str, StopReason] = {"STOP": stopped, "MAX_TOKENS": "max_tokens", "": "unknown"}
        yield End(reasons.get(self._finish, "error"))
