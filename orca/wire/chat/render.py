"""Write a translated Chat Completions request or reply."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orca.wire import sse
from orca.wire.chat.parse import envelope
from orca.wire.emitter import Emitter, Events, Part
from orca.wire.model import Block, Media, Message, Reply, Request, Text, ToolCall, ToolResult, Usage
from orca.wire.portable import (
    PDF,
    PortableRequest,
    as_reminder,
    text_of,
    url_of,
)
from orca.wire.shape import Object, as_object, dumps, present

_MOST_STOPS = 4
_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "error": "content_filter"}


def render(request: PortableRequest) -> Object:
    """Build the request body, in the subset that the servers which imitate this API take too."""
    openai, reasoning = request.traits.openai, request.traits.openai_reasoning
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
        **{"max_completion_tokens" if openai else "max_tokens": request.settings.max_tokens or None},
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
    elif calls := [
        _call(replace(b, input=dumps(b.input))) for b in message.blocks if isinstance(b, ToolCall)
    ]:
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


class CompletionEmitter(Emitter):
    """Writes a completion with one choice."""

    trailer = sse.encode("[DONE]")

    def __init__(self, request: Request, model: str) -> None:
        super().__init__(request, model)
        self._head = {"id": f"chatcmpl-{self.token}", "created": int(time.time()), "model": model}
        self._calls = 0

    def begin(self) -> Events:
        yield self._chunk({"role": "assistant", "content": ""})

    def open(self, part: Part) -> Events:
        if isinstance(part, ToolCall):
            yield self._chunk({"tool_calls": [{"index": self._calls, **_call(part)}]})

    def more(self, part: Part, text: str) -> Events:
        if isinstance(part, Text):
            yield self._chunk({"content": text})
        else:
            kind, field = _spelling(part)
            yield self._chunk({"tool_calls": [{"index": self._calls, kind: {field: text}}]})

    def close(self, part: Part) -> Events:
        self._calls += isinstance(part, ToolCall)
        return iter(())

    def idle(self) -> Events:
        yield self._chunk({})

    def end(self, reply: Reply) -> Events:
        yield self._chunk({}, _REASONS.get(reply.stop_reason, "stop"))
        # A client that did not ask may not expect a chunk without choices.
        if reply.usage and as_object(self.request.params.get("stream_options")).get("include_usage"):
            yield self._chunk({}) | {"choices": [], "usage": _usage(reply.usage)}

    def fail(self, status: int, message: str) -> Events:
        yield envelope(status, message)

    def whole(self, reply: Reply) -> Object:
        text = "".join(part.text for part in self.parts if isinstance(part, Text))
        calls = [_call(part) for part in self.parts if isinstance(part, ToolCall)]
        message = {
            "role": "assistant",
            "content": text or (None if calls else ""),
            **present(tool_calls=calls or None),
        }
        choice = {"index": 0, "message": message, "finish_reason": _REASONS.get(reply.stop_reason, "stop")}
        usage = _usage(reply.usage) if reply.usage else None
        return present(**self._head, object="chat.completion", choices=[choice], usage=usage)

    def _chunk(self, delta: Object, reason: str | None = None) -> Object:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}


def _spelling(call: ToolCall) -> tuple[str, str]:
    return ("custom", "input") if call.freeform else ("function", "arguments")


def _call(call: ToolCall) -> Object:
    kind, field = _spelling(call)
    return {"id": call.id, "type": kind, kind: {"name": call.name, field: call.input or ""}}


def _usage(usage: Usage) -> Object:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
    }
