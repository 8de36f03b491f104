"""Write a translated Responses request or reply."""

import itertools
import time
from collections.abc import Iterator

from orca.wire.emitter import Emitter, Events, Part
from orca.wire.model import (
    Block,
    Json,
    Media,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from orca.wire.portable import (
    PDF,
    PortableRequest,
    text_of,
    url_of,
)
from orca.wire.shape import Object, dumps, present

_LEAST_MAX_TOKENS = 16
_INCOMPLETE = {"max_tokens": "max_output_tokens", "error": "content_filter"}
_ERROR_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


def render(request: PortableRequest) -> Object:
    """Build the request body. It is stateless: it has the whole history, and nothing is stored."""
    request.stops(0)
    max_tokens, schema = request.settings.max_tokens or None, request.output_schema
    answer = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
    return present(
        model=request.model,
        instructions=request.system or None,
        input=list(_items(request)),
        **(_tools(request) if request.tools else {}),
        max_output_tokens=max_tokens and max(max_tokens, _LEAST_MAX_TOKENS),
        **request.sampling(accepted=not request.traits.openai_reasoning),
        text={"format": answer} if schema else None,
        store=False,
        include=["reasoning.encrypted_content"] if request.traits.openai_reasoning else None,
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
            role = "developer" if message.role == "system" else "user"
            yield {"type": "message", "role": role, "content": [_part(block) for block in message.blocks]}
            continue
        for block in message.blocks:
            match block:
                case Text():
                    yield {"type": "message", "role": "assistant", "content": block.text}
                case ToolCall():
                    kinds[block.id], field = _spelling(block)
                    value = block.input if block.freeform else dumps(block.input)
                    yield {"type": kinds[block.id], "call_id": block.id, "name": block.name, field: value}
                case ToolResult():
                    if block.is_error:
                        request.drop("the error flag of a tool result")
                    plain = all(isinstance(part, Text) for part in block.content)
                    output = block.text if plain else [_part(part) for part in block.content]
                    yield {"type": f"{kinds[block.id]}_output", "call_id": block.id, "output": output}


def _part(block: Block) -> Object:
    if not isinstance(block, Media):
        return {"type": "input_text", "text": text_of([block])}
    if block.media_type == PDF:
        return {"type": "input_file", "filename": "document.pdf", "file_data": url_of(block)}
    return {"type": "input_image", "image_url": url_of(block), "detail": "auto"}


class ResponseEmitter(Emitter):
    """Writes a response, each part as one output item."""

    named_events = True

    def __init__(self, request: Request, model: str) -> None:
        super().__init__(request, model)
        self._created = int(time.time())
        self._sequence = itertools.count()

    def begin(self) -> Events:
        yield self._event("created", response=self._response("in_progress"))

    def open(self, part: Part) -> Events:
        index = len(self.parts)
        yield self._event(
            "output_item.added", output_index=index, item=self._item(part, index, "in_progress")
        )
        if isinstance(part, Text):
            yield self._about(part, "content_part.added", content_index=0, part=_output_text(part))

    def more(self, part: Part, text: str) -> Events:
        if isinstance(part, Text):
            yield self._about(part, "output_text.delta", content_index=0, delta=text, logprobs=[])
        else:
            yield self._about(part, "{}_{}.delta".format(*_spelling(part)), delta=text)

    def close(self, part: Part) -> Events:
        if isinstance(part, Text):
            yield self._about(part, "output_text.done", content_index=0, text=part.text, logprobs=[])
            yield self._about(part, "content_part.done", content_index=0, part=_output_text(part))
        else:
            kind, field = _spelling(part)
            yield self._about(part, f"{kind}_{field}.done", name=part.name, **{field: part.input})
        index = len(self.parts)
        yield self._event("output_item.done", output_index=index, item=self._item(part, index, "completed"))

    def idle(self) -> Events:
        yield self._event("in_progress", response=self._response("in_progress"))

    def end(self, reply: Reply) -> Events:
        response = self.whole(reply)
        yield self._event(response["status"], response=response)

    def fail(self, status: int, message: str) -> Events:
        # The SDKs raise on the first event, and Codex takes its message from the second.
        error = {"code": _ERROR_CODES.get(status, "server_error"), "message": message}
        yield {"type": "error", "sequence_number": next(self._sequence), **error, "error": error}
        yield self._event("failed", response=self._response("failed") | {"error": error})

    def whole(self, reply: Reply) -> Object:
        reason = _INCOMPLETE.get(reply.stop_reason)
        return self._response("incomplete" if reason else "completed") | {
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": _usage(reply.usage) if reply.usage else None,
        }

    def _event(self, kind: str, /, **fields: Json) -> Object:
        return {"type": f"response.{kind}", "sequence_number": next(self._sequence), **fields}

    def _about(self, part: Part, kind: str, /, **fields: Json) -> Object:
        index = len(self.parts)
        return self._event(kind, item_id=self._item_id(part, index), output_index=index, **fields)

    def _response(self, status: str) -> Object:
        return {
            "id": f"resp_{self.token}",
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": self.model,
            "output": [self._item(part, index, "completed") for index, part in enumerate(self.parts)],
            "error": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def _item_id(self, part: Part, index: int) -> str:
        # The real API checks these prefixes, should the history ever be sent to it.
        prefix = "msg" if isinstance(part, Text) else "ctc" if part.freeform else "fc"
        return f"{prefix}_{self.token}{index:02x}"

    def _item(self, part: Part, index: int, status: str) -> Object:
        head = {"id": self._item_id(part, index), "status": status}
        if isinstance(part, Text):
            content = [_output_text(part)] if part.text else []
            return {"type": "message", **head, "role": "assistant", "content": content}
        kind, field = _spelling(part)
        named = present(call_id=part.id, name=part.name, namespace=part.namespace)
        return {"type": kind, **head, **named, field: part.input or ""}


def _spelling(call: ToolCall) -> tuple[str, str]:
    return ("custom_tool_call", "input") if call.freeform else ("function_call", "arguments")


def _output_text(part: Text) -> Object:
    return {"type": "output_text", "text": part.text, "annotations": []}


def _usage(usage: Usage) -> Object:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
