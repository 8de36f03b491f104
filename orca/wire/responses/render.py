"""Writing a Responses request. It is stateless: the whole history goes, and nothing is stored."""

from collections.abc import Iterator

from orca.wire import limits
from orca.wire.model import Block, Media, Message, Text, Tool, ToolCall, ToolResult
from orca.wire.portable import PDF, PortableRequest, text_of, url_of
from orca.wire.shape import Object, dumps, present

_LEAST_MAX_TOKENS = 16


def render(request: PortableRequest) -> Object:
    """Build the request body."""
    request.stops(0)
    max_tokens, schema = request.max_tokens(), request.output_schema
    answer = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
    return present(
        model=request.model,
        instructions=request.system or None,
        input=list(_items(request)),
        **(_tools(request) if request.tools else {}),
        max_output_tokens=max_tokens and max(max_tokens, _LEAST_MAX_TOKENS),
        **request.sampling(accepted=not limits.is_openai_reasoning(request.model)),
        text={"format": answer} if schema else None,
        store=False,
        stream=request.stream,
    )


def _tools(request: PortableRequest) -> Object:
    forced = request.forced and {"type": _tool(request.forced)["type"], "name": request.forced.name}
    return {
        "tools": [_tool(tool) for tool in request.tools],
        "tool_choice": forced or request.settings.choice,
        "parallel_tool_calls": False if request.settings.serial else None,
    }


def _tool(tool: Tool) -> Object:
    named = present(name=tool.name, description=tool.description or None)
    if tool.kind == "freeform":
        return present(type="custom", **named, format=tool.schema)
    # `strict` defaults to true, which would make every optional argument required.
    return {"type": "function", **named, "parameters": tool.schema, "strict": False}


def _items(request: PortableRequest) -> Iterator[Object]:
    kinds: dict[str, str] = {}  # a call's id → its item's type, which its result must echo
    for message in request.messages:
        if message.role != "assistant" and not isinstance(message.blocks[0], ToolResult):
            yield _message(message)
            continue
        for block in message.blocks:
            match block:
                case Text():
                    yield {"type": "message", "role": "assistant", "content": block.text}
                case ToolCall():
                    item = _call(block)
                    kinds[block.id] = item["type"]
                    yield item
                case ToolResult():
                    if block.is_error:
                        request.drop("the error flag of a tool result")
                    plain = all(isinstance(part, Text) for part in block.content)
                    output = block.text if plain else [_part(part) for part in block.content]
                    yield {"type": f"{kinds[block.id]}_output", "call_id": block.id, "output": output}


def _message(message: Message) -> Object:
    role = "developer" if message.role == "system" else "user"
    return {"type": "message", "role": role, "content": [_part(block) for block in message.blocks]}


def _call(call: ToolCall) -> Object:
    if call.freeform:
        return {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.input}
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": dumps(call.input)}


def _part(block: Block) -> Object:
    if not isinstance(block, Media):
        return {"type": "input_text", "text": text_of([block])}
    if block.media_type == PDF:
        return {"type": "input_file", "filename": "document.pdf", "file_data": url_of(block)}
    return {"type": "input_image", "image_url": url_of(block), "detail": "auto"}
