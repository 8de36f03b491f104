"""Reading a generateContent request."""

from collections import Counter

from orca.wire.model import Block, Json, Media, Opaque, Text, Thinking, Tool, ToolCall, ToolResult, WireError
from orca.wire.parsing import RequestBuilder, camel, leftovers, other_fields, role_of, text_blocks
from orca.wire.shape import Object, as_object, as_objects, as_text, dumps, without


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
