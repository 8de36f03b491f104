"""Writing a Chat Completions request, in the subset that the servers which imitate it take too."""

from collections.abc import Iterator, Sequence

from orca.wire import limits
from orca.wire.model import Block, Media, Message, Text, ToolCall, ToolResult
from orca.wire.portable import PDF, PortableRequest, as_reminder, text_of, url_of
from orca.wire.shape import Object, dumps, present

_MOST_STOPS = 4


def render(request: PortableRequest) -> Object:
    """Build the request body."""
    openai, reasoning = limits.is_openai(request.model), limits.is_openai_reasoning(request.model)
    messages = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        # The chat templates of many open models refuse a system message that is not the first.
        messages += _messages(message if openai else as_reminder(message), request)
    schema = request.output_schema
    answer = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return present(
        model=request.model,
        messages=messages,
        **(_tools(request) if request.tools else {}),
        **{"max_completion_tokens" if openai else "max_tokens": request.max_tokens()},
        **request.sampling(accepted=not reasoning),
        stop=request.stops(0 if reasoning else _MOST_STOPS),
        response_format=answer if schema else None,
        stream=request.stream,
        stream_options={"include_usage": True} if request.stream else None,
    )


def _tools(request: PortableRequest) -> Object:
    functions = (
        present(name=tool.name, description=tool.description or None, parameters=tool.schema)
        for tool in request.tools
    )
    forced = request.forced and {"type": "function", "function": {"name": request.forced.name}}
    return {
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": forced or request.settings.choice,
        "parallel_tool_calls": False if request.settings.serial else None,
    }


def _messages(message: Message, request: PortableRequest) -> Iterator[Object]:
    if results := [block for block in message.blocks if isinstance(block, ToolResult)]:
        yield from _results(results, request)
    elif calls := [_call(block) for block in message.blocks if isinstance(block, ToolCall)]:
        yield {"role": "assistant", "content": text_of(message.blocks) or None, "tool_calls": calls}
    else:
        yield {"role": message.role, "content": _content(message.blocks)}


def _results(results: list[ToolResult], request: PortableRequest) -> Iterator[Object]:
    """Tool messages hold only text, so their media follow in a user message."""
    attached: list[Block] = []
    for result in results:
        if result.is_error:
            request.drop("the error flag of a tool result")
        if media := [block for block in result.content if isinstance(block, Media)]:
            attached += [Text(f"Attached to the result of tool call {result.id}:"), *media]
        text = result.text or ("See the attachment below." if media else "")
        yield {"role": "tool", "tool_call_id": result.id, "content": text}
    if attached:
        yield {"role": "user", "content": _content(attached)}


def _call(call: ToolCall) -> Object:
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": dumps(call.input)},
    }


def _content(blocks: Sequence[Block]) -> str | list[Object]:
    if all(isinstance(block, Text) for block in blocks):
        return text_of(blocks)
    return [_part(block) for block in blocks]


def _part(block: Block) -> Object:
    if not isinstance(block, Media):
        return {"type": "text", "text": text_of([block])}
    if block.media_type == PDF:
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url_of(block)}}
    return {"type": "image_url", "image_url": {"url": url_of(block)}}
