"""Reading a Chat Completions request."""

from dataclasses import replace

from orca.wire.model import Block, Json, Media, Opaque, Thinking, Tool, ToolCall, ToolResult, WireError
from orca.wire.parsing import (
    RequestBuilder,
    arguments,
    leftovers,
    media_at,
    other_fields,
    role_of,
    text_blocks,
)
from orca.wire.shape import Object, as_object, as_objects, as_text, without


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    if body.get("messages") is None:
        raise WireError("a Chat Completions request needs messages")
    for message in as_objects(body["messages"]):
        if message.get("role") in ("tool", "function"):
            builder.say("user", _result(message), join=True)
        else:
            builder.say(role_of(message.get("role")), _blocks(message))
    for tool in as_objects(body.get("tools")):
        _offer(tool, builder)
    for function in as_objects(body.get("functions")):
        _offer({"function": function, "legacy": True}, builder)
    return without(body, ("messages", "tools", "functions"))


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
    result = ToolResult(call_id, tuple(_content(message.get("content"))))
    return [result, *leftovers(message, "role", "tool_call_id", "content")]


def _blocks(message: Object) -> list[Block]:
    reasoning = as_text(message.get("reasoning_content"))
    blocks: list[Block] = [Thinking(reasoning)] if reasoning else []
    blocks += _content(message.get("content"))
    for call in as_objects(message.get("tool_calls")):
        blocks += _call(call)
    if legacy := as_object(message.get("function_call")):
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


def _content(content: Json) -> list[Block]:
    if isinstance(content, str):
        return text_blocks(content)
    return [block for part in as_objects(content) for block in _part(part)]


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
