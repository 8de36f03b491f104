"""Writing a generateContent request. The model and the choice of streaming go in the path."""

from collections.abc import Iterable, Iterator

from orca.wire.model import Block, Media, Text, ToolCall, ToolResult
from orca.wire.portable import PortableRequest
from orca.wire.shape import Object, present

_MOST_STOPS = 5
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_UNSIGNED = "skip_thought_signature_validator"  # what the API takes for a call that another model made


def render(request: PortableRequest) -> Object:
    """Build the request body."""
    names: dict[str, str] = {}  # a call's id → its tool, which its result must name
    contents = [
        {"role": "model" if message.role == "assistant" else "user", "parts": parts}
        for message in request.alternating()
        if (parts := list(_parts(message.blocks, names, request)))
    ]
    sampling = request.sampling(accepted=True)
    config = present(
        maxOutputTokens=request.max_tokens(),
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
                yield {"functionCall": call, "thoughtSignature": _UNSIGNED}
            case ToolResult():
                response = {"error" if block.is_error else "output": block.text}
                yield {"functionResponse": {"id": block.id, "name": names[block.id], "response": response}}
                yield from _parts((part for part in block.content if isinstance(part, Media)), names, request)
