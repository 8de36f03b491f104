"""Write a translated Messages request or reply."""

from orca.wire.anthropic.parse import envelope
from orca.wire.emitter import Emitter, Events, Part
from orca.wire.model import Block, Media, Reply, Text, ToolCall, ToolResult, Usage
from orca.wire.parsing import named_arguments
from orca.wire.portable import PDF, PortableRequest
from orca.wire.shape import Object, present
from orca.wire.toolbox import map_schemas

_DEFAULT_MAX_TOKENS = 32_000  # the API requires a limit, and the others do not
_MOST_STOPS = 8191
_CACHED = {"cache_control": {"type": "ephemeral"}}
_REASONS = {"error": "refusal", "unknown": "end_turn"}


def render(request: PortableRequest) -> Object:
    messages: list[Object] = [
        {"role": message.role, "content": [_block(block) for block in message.blocks]}
        for message in request.alternating()
    ]
    # Other providers cache automatically. Without these markers, a comparison of cost would be unfair.
    messages[-1]["content"][-1] |= _CACHED
    tools = [
        present(name=tool.name, description=tool.description or None, input_schema=tool.schema)
        for tool in request.tools
    ]
    request.sampling(accepted=False)
    schema = closed_schema(request)
    return present(
        model=request.model,
        max_tokens=request.settings.max_tokens
        or min(request.traits.max_output or _DEFAULT_MAX_TOKENS, _DEFAULT_MAX_TOKENS),
        system=[{"type": "text", "text": request.system} | _CACHED] if request.system else None,
        messages=messages,
        tools=tools or None,
        tool_choice=_choice(request) if tools else None,
        stop_sequences=request.stops(_MOST_STOPS),
        output_config={"format": {"type": "json_schema", "schema": schema}} if schema else None,
        stream=request.stream,
    )


def closed_schema(request: PortableRequest) -> Object | None:
    """The output schema, with no object open to other properties."""
    schema: Object | None = map_schemas(request.output_schema, _closed)
    if schema != request.output_schema:
        request.drop("properties that the output schema does not list")
    return schema


def _closed(schema: Object) -> Object:
    is_object = schema.get("type") == "object" or "properties" in schema
    return schema | {"additionalProperties": False} if is_object else schema


def _choice(request: PortableRequest) -> Object | None:
    settings = request.settings
    if settings.choice == "none":
        return {"type": "none"}
    serial = {"disable_parallel_tool_use": True} if settings.serial else {}
    if request.forced:
        return {"type": "tool", "name": request.forced.name, **serial}
    if settings.choice or serial:
        return {"type": "any" if settings.choice == "required" else "auto", **serial}
    return None


def _block(block: Block) -> Object:
    match block:
        case Text():
            return {"type": "text", "text": block.text}
        case ToolCall():
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.input}
        case ToolResult():
            content = [_block(part) for part in block.content] or None
            is_error = True if block.is_error and content else None  # an error may not be empty
            return present(type="tool_result", tool_use_id=block.id, content=content, is_error=is_error)
    assert isinstance(block, Media)
    inline = {"type": "base64", "media_type": block.media_type, "data": block.data}
    source = inline if block.data else {"type": "url", "url": block.url}
    return {"type": "document" if block.media_type == PDF else "image", "source": source}


class MessageEmitter(Emitter):
    """Writes a Messages reply. Token counts go in the last event, since other APIs report them last."""

    named_events = True

    def begin(self) -> Events:
        yield {"type": "message_start", "message": self._message([], None, None)}

    def open(self, part: Part) -> Events:
        yield {"type": "content_block_start", "index": len(self.parts), "content_block": _reply_part(part)}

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
        return self._message([_reply_part(part) for part in self.parts], _reason(reply), reply.usage)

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


def _reply_part(part: Part) -> Object:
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
