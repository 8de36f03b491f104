"""Write a translated Converse request or reply."""

from collections.abc import Iterable, Iterator
from itertools import count

from orca.wire.anthropic.render import closed_schema
from orca.wire.emitter import Emitter, Events, Part
from orca.wire.frames import EXCEPTIONS
from orca.wire.model import Block, Media, Reply, Text, Tool, ToolCall, ToolResult, Usage
from orca.wire.parsing import named_arguments
from orca.wire.portable import PDF, PortableRequest
from orca.wire.shape import Object, dumps, present

_MOST_STOPS = 4
_CACHED = {"cachePoint": {"type": "default"}}
_REASONS = {"error": "content_filtered", "unknown": "end_turn"}


def render(request: PortableRequest) -> Object:
    documents = count(1)
    messages: list[Object] = [
        {"role": message.role, "content": list(_blocks(message.blocks, request, documents))}
        for message in request.alternating()
    ]
    system: list[Object] = [{"text": request.system}] if request.system else []
    if request.traits.full_converse:  # other providers cache automatically
        for content in filter(None, (system, messages[-1]["content"])):
            if "document" not in content[-1]:  # which no cache point may follow
                content.append(_CACHED)
    sampling = request.sampling(accepted=not (request.traits.thinking or request.traits.openai_reasoning))
    inference = present(
        maxTokens=request.settings.max_tokens or request.traits.max_output,  # Bedrock's default is low
        temperature=sampling.get("temperature"),
        topP=sampling.get("top_p"),
        stopSequences=request.stops(_MOST_STOPS),
    )
    return present(
        system=system or None,
        messages=messages,
        toolConfig=_tool_config(request),
        inferenceConfig=inference or None,
        outputConfig=_output_config(closed_schema(request)),
    )


def _tool_config(request: PortableRequest) -> Object | None:
    settings, tools, choice = request.settings, request.tools, None
    calls = (block for m in request.messages for block in m.blocks if isinstance(block, ToolCall))
    called = dict.fromkeys(call.name for call in calls)
    # Converse refuses a conversation that has calls and no tools, and has no way to forbid a call.
    if settings.choice == "none" or not tools:
        if not called:
            return None
        request.drop("the absence of tools")
        tools = tools or [Tool(name, "No longer available.", {"type": "object"}) for name in called]
    elif request.forced or settings.choice == "required":
        choice = {"tool": {"name": request.forced.name}} if request.forced else {"any": {}}
    if settings.serial:
        request.drop("the limit of one tool call at a time")
    specs = [
        present(name=tool.name, description=tool.description or None, inputSchema={"json": tool.schema})
        for tool in tools
    ]
    return present(tools=[{"toolSpec": spec} for spec in specs], toolChoice=choice)


def _output_config(schema: Object | None) -> Object | None:
    structure = {"jsonSchema": {"name": "output", "schema": dumps(schema)}}
    return {"textFormat": {"type": "json_schema", "structure": structure}} if schema else None


def _blocks(blocks: Iterable[Block], request: PortableRequest, documents: Iterator[int]) -> Iterator[Object]:
    for block in blocks:
        match block:
            case Text():
                yield {"text": block.text}
            case ToolCall():
                yield {"toolUse": {"toolUseId": block.id, "name": block.name, "input": block.input}}
            case ToolResult():
                content = list(_blocks(block.content, request, documents))
                status = "error" if block.is_error and content else None  # an error may not be empty
                yield {"toolResult": present(toolUseId=block.id, content=content, status=status)}
            case Media(data=str(data), media_type=str(media_type)):
                media = {"format": media_type.partition("/")[2], "source": {"bytes": data}}
                if media_type == PDF:  # each needs a name of its own
                    yield {"document": media | {"name": f"Document {next(documents)}"}}
                else:
                    yield {"image": media}
            case Media():
                request.drop("media at a URL")
                yield {"text": f"[The media at {block.url} cannot be shown.]"}


class ConverseEmitter(Emitter):
    """Writes a Converse reply. Its events are in the form that `wire.frames` turns into frames."""

    def begin(self) -> Events:
        yield {"messageStart": {"role": "assistant"}}

    def open(self, part: Part) -> Events:
        if isinstance(part, ToolCall):
            yield self._event("Start", start={"toolUse": {"toolUseId": part.id, "name": part.name}})

    def more(self, part: Part, text: str) -> Events:
        yield self._event(
            "Delta", delta={"text": text} if isinstance(part, Text) else {"toolUse": {"input": text}}
        )

    def close(self, part: Part) -> Events:
        yield self._event("Stop")

    def end(self, reply: Reply) -> Events:
        yield {"messageStop": _reason(reply)}
        yield {"metadata": _metadata(reply.usage or Usage())}

    def fail(self, status: int, message: str) -> Events:
        kind = EXCEPTIONS.get(status) or EXCEPTIONS[400 if status < 500 else 500]
        yield {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, reply: Reply) -> Object:
        message = {"role": "assistant", "content": list(map(_reply_part, self.parts))}
        return {"output": {"message": message}, **_reason(reply), **_metadata(reply.usage or Usage())}

    def _event(self, kind: str, **fields: Object) -> Object:
        return {f"contentBlock{kind}": {"contentBlockIndex": len(self.parts), **fields}}


def _reply_part(part: Part) -> Object:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": named_arguments(part.input or "")}}


def _reason(reply: Reply) -> Object:
    return {"stopReason": _REASONS.get(reply.stop_reason, reply.stop_reason)}


def _metadata(usage: Usage) -> Object:
    counts = {
        "inputTokens": usage.input,
        "outputTokens": usage.output,
        "totalTokens": usage.prompt + usage.output,
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.cache_write,
    }
    return {"usage": counts, "metrics": {"latencyMs": 0}}
