"""Write a translated Gemini request or reply."""

from collections.abc import Iterable, Iterator

from orca.wire.emitter import Emitter, Events, Part
from orca.wire.gemini.parse import envelope
from orca.wire.model import Block, Media, Reply, Text, ToolCall, ToolResult, Usage
from orca.wire.parsing import named_arguments
from orca.wire.portable import PortableRequest
from orca.wire.shape import Object, present

_MOST_STOPS = 5
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
UNSIGNED = "skip_thought_signature_validator"  # what the API takes for a call that another model made
_REASONS = {"max_tokens": "MAX_TOKENS", "error": "SAFETY"}


def render(request: PortableRequest) -> Object:
    """Build the request body. The model and the choice of streaming go in the path."""
    names: dict[str, str] = {}  # a call's id → its tool, which its result must name
    contents = [
        {"role": "model" if message.role == "assistant" else "user", "parts": parts}
        for message in request.alternating()
        for parts in _apart(list(_parts(message.blocks, names, request)))
    ]
    sampling = request.sampling(accepted=True)
    config = present(
        maxOutputTokens=request.settings.max_tokens or None,
        temperature=sampling.get("temperature"),
        topP=sampling.get("top_p"),
        stopSequences=request.stops(_MOST_STOPS),
        responseMimeType="application/json" if request.output_schema else None,
        responseJsonSchema=request.output_schema,
    )
    return present(
        systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
        contents=contents,
        **(_tools(request) if request.tools else {}),
        generationConfig=config or None,
    )


def _apart(parts: list[Object]) -> Iterator[list[Object]]:
    """One turn as contents. Vertex refuses a content that has anything beside its function responses."""
    results = [part for part in parts if "functionResponse" in part]
    return filter(None, (results, [part for part in parts if "functionResponse" not in part]))


def _tools(request: PortableRequest) -> Object:
    if request.settings.serial:
        request.drop("the ban on parallel tool calls")
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
        for tool in request.tools
    ]
    calling = present(mode=_MODES.get(request.settings.choice or ""))
    if request.forced:
        calling = {"mode": "ANY", "allowedFunctionNames": [request.forced.name]}
    return {
        "tools": [{"functionDeclarations": functions}],
        "toolConfig": {"functionCallingConfig": calling} if calling else None,
    }


def _parts(blocks: Iterable[Block], names: dict[str, str], request: PortableRequest) -> Iterator[Object]:
    for block in blocks:
        match block:
            case Text():
                yield {"text": block.text}
            case Media() if block.data:
                yield {"inlineData": {"mimeType": block.media_type, "data": block.data}}
            case Media():
                request.drop("an image given by URL")
            case ToolCall():
                names[block.id] = block.name
                call = {"id": block.id, "name": block.name, "args": block.input}
                yield {"functionCall": call, "thoughtSignature": UNSIGNED}
            case ToolResult():
                response = {"error" if block.is_error else "output": block.text}
                yield {"functionResponse": {"id": block.id, "name": names[block.id], "response": response}}
                yield from _parts((part for part in block.content if isinstance(part, Media)), names, request)


class CandidateEmitter(Emitter):
    """Writes one candidate. Text is streamed in pieces, but this API sends each tool call whole."""

    def more(self, part: Part, text: str) -> Events:
        if isinstance(part, Text):
            yield self._chunk([Text(text)])

    def close(self, part: Part) -> Events:
        if isinstance(part, ToolCall):
            yield self._chunk([part])

    def end(self, reply: Reply) -> Events:
        yield self._chunk([Text("")], reply)

    def fail(self, status: int, message: str) -> Events:
        yield envelope(status, message)

    def whole(self, reply: Reply) -> Object:
        return self._chunk(self.parts, reply)

    def _chunk(self, parts: list[Part], ending: Reply | None = None) -> Object:
        content = {"role": "model", "parts": [_part(part) for part in parts]}
        reason = _REASONS.get(ending.stop_reason, "STOP") if ending else None
        return present(
            candidates=[present(content=content, finishReason=reason, index=0)],
            usageMetadata=_usage(ending.usage) if ending and ending.usage else None,
            modelVersion=self.model,
            responseId=self.token,
        )


def _part(part: Part) -> Object:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"functionCall": {"id": part.id, "name": part.name, "args": named_arguments(part.input)}}


def _usage(usage: Usage) -> Object:
    return {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
