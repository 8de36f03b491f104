"""Reading a Messages request."""

from orca.wire.model import Block, Json, Media, Opaque, Thinking, Tool, ToolCall, ToolResult, WireError
from orca.wire.parsing import RequestBuilder, Role, leftovers, other_fields, role_of, text_blocks
from orca.wire.shape import Object, as_object, as_objects, as_text, without


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    if body.get("messages") is None:
        raise WireError("a Messages request needs messages")
    for tool in as_objects(body.get("tools")):
        _offer(tool, builder)
    _say("system", _content(body.get("system")), builder)
    for message in as_objects(body["messages"]):
        blocks = _content(message.get("content")) + leftovers(message, "role", "content")
        _say(role_of(message.get("role")), blocks, builder)
    return without(body, ("system", "messages", "tools"))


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


def _content(content: Json, *, in_result: bool = False) -> list[Block]:
    if isinstance(content, str):
        return text_blocks(content)
    return [block for part in as_objects(content) for block in _blocks(part, in_result)]


def _blocks(part: Object, in_result: bool) -> list[Block]:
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
            content = tuple(_content(part.get("content"), in_result=True))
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
