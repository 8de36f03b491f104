"""Find the features of a request that make the provider access the network or stored data for the agent."""

import re
from collections.abc import Collection, Iterable, Iterator

from orca.wire.model import FILE_ID, Block, Json, Media, Opaque, Request, Tool, ToolResult
from orca.wire.shape import objects_in

# Tools that the provider defines but the agent runs. Any other hosted tool, known or not, is reported.
_RUN_BY_AGENT = re.compile(
    r"(bash|text_editor|computer|memory)_\d+|local_shell|apply_patch|computer(_use_preview)?|computerUse"
)
_SEARCHING_MODEL = re.compile(r"-search-|deep-research|:online\b|(^|/)sonar")
_PARAMS = {
    "mcp_servers": "remote MCP servers",
    "container": "a container at the provider",
    "web_search_options": "web search at the provider",
    "search_parameters": "web search at the provider",
    "enable_search": "web search at the provider",
    "plugins": "plugins at the provider",
    "data_sources": "data sources at the provider",
    "prompt": "a stored prompt, which can bring its own tools",
    "cachedContent": "cached content, which can bring its own tools",
    "promptVariables": "a stored prompt, which can bring its own tools",
}
_OFF: tuple[Json, ...] = (None, False, [], {"mode": "off"})  # the last is how xAI says so
_FETCHED = "media that the provider fetches from a URL"
_STORED = "a file stored at the provider"
_POINTERS = {
    "image_url": _FETCHED,
    "video_url": _FETCHED,
    "audio_url": _FETCHED,
    "file_url": _FETCHED,
    "fileUri": _FETCHED,
    "file_uri": _FETCHED,
    "file_id": _STORED,
    "s3Location": _STORED,
    "server_url": "remote MCP servers",
    "connector_id": "remote MCP servers",
}


def ways_out(request: Request) -> list[str]:
    """Describe each such feature in `request`: provider-run tools, remote MCP, media by URL or file id."""
    ways = [_tool_in_words(tool) for tool in request.tools if tool.kind == "hosted" and not _is_local(tool)]
    for params in (request.params, *objects_in([request.params.get("additionalModelRequestFields")])):
        ways += [words for name, words in _PARAMS.items() if params.get(name) not in _OFF]
    if ":prompt/" in request.model:  # the ARN of one
        ways.append(_PARAMS["prompt"])
    if _SEARCHING_MODEL.search(request.model):
        ways.append("a model that searches the web")
    for message in request.messages:
        ways += _in_blocks(message.blocks)
    return list(dict.fromkeys(ways))


def _is_local(tool: Tool) -> bool:
    kind = tool.schema.get("type", tool.name)
    if kind == "shell":
        return tool.schema.get("environment") in (None, {"type": "local"})
    if kind == "tool_search":
        return bool(tool.schema.get("execution") == "client")
    return isinstance(kind, str) and bool(_RUN_BY_AGENT.fullmatch(kind))


def _tool_in_words(tool: Tool) -> str:
    return "remote MCP servers" if tool.name == "mcp" else f"the provider-run tool {tool.name}"


def _in_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Media(url=str(url)) if not url.startswith("data:"):
                yield _STORED if url.startswith(FILE_ID) else _FETCHED
            case ToolResult():
                yield from _in_blocks(block.content)
            case Opaque():
                yield from _in_json(block.raw)


def _in_json(raw: Json) -> Iterator[str]:
    """Find URLs and file ids at any depth of an Opaque block."""
    pending = [raw]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
            if value.get("type") == "url":
                yield _FETCHED
            for name, words in _POINTERS.items():
                target = value.get(name)
                if target and not (isinstance(target, str) and target.startswith("data:")):
                    yield words


def without_tools(document: Json, kinds: Collection[str]) -> Json:
    """A Responses request that offers no tool of these types, at its top or in an item of its input."""
    if not isinstance(document, dict):
        return document
    kept = dict(document)
    if isinstance(tools := kept.get("tools"), list):
        kept["tools"] = [t for t in tools if not (isinstance(t, dict) and str(t.get("type")) in kinds)]
    if isinstance(items := kept.get("input"), list):
        kept["input"] = [without_tools(item, kinds) for item in items]
    return kept
