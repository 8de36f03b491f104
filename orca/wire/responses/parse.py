"""Parse a Responses request, and read a Responses reply as deltas."""

from collections.abc import Iterator
from dataclasses import replace

from orca.wire.chat.parse import read_error
from orca.wire.deltas import Begin, Close, Count, Delta, End, More, Open, ReplyReader
from orca.wire.echo import Echo
from orca.wire.model import Block, Json, Media, Opaque, Text, Thinking, Tool, ToolCall, ToolResult, WireError
from orca.wire.parsing import (
    RequestBuilder,
    arguments,
    content_blocks,
    leftovers,
    media_at,
    other_fields,
    role_of,
    text_blocks,
)
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, dumps, without
from orca.wire.usage import openai_usage

# Fields that identify an item and are not shown to the model. Codex adds the last.
_BOOKKEEPING = ("id", "status", "internal_chat_message_metadata_passthrough")
# The calls to built-in tools that the agent may run, and the type of the item that answers each.
_BUILT_IN = {
    "tool_search_call": "tool_search_output",
    "local_shell_call": "local_shell_call_output",
    "shell_call": "shell_call_output",
    "apply_patch_call": "apply_patch_call_output",
    "computer_call": "computer_call_output",
}
_PIECES = {
    "response.output_text.delta",
    "response.refusal.delta",
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
}


def read(body: Object, builder: RequestBuilder) -> Object:
    """Add the request's messages and tools to `builder`, and return its other fields."""
    if not body.keys() & {"input", "prompt", "previous_response_id", "conversation"}:
        raise WireError("a Responses request needs input")
    builder.say("system", text_blocks(body.get("instructions")))
    _offer_all(body.get("tools"), builder)
    items = body.get("input")
    builder.read_items(
        as_objects([{"role": "user", "content": items}] if isinstance(items, str) else items), _item
    )
    return without(body, ("instructions", "input", "tools"))


def _item(item: Object, builder: RequestBuilder) -> None:
    kind = as_text(item.get("type")) or ("message" if "role" in item else "item_reference")
    if kind == "tool_search_output":
        _offer_all(item.get("tools"), builder)
    call_id = as_text(item.get("call_id") or item.get("id"))
    if kind != "item_reference":
        item = without(item, _BOOKKEEPING)
    match kind:
        case "message":
            role = role_of(item.get("role"))
            blocks = content_blocks(item.get("content"), _part) + leftovers(item, "type", "role", "content")
            builder.say(role, blocks, join=role == "assistant")
        case "function_call" | "custom_tool_call":
            call, text = read_call(item)
            call = replace(call, input=text if call.freeform else arguments(text))
            rest = leftovers(item, "type", "call_id", "name", "namespace", "arguments", "input")
            builder.say("assistant", [call, *rest], join=True)
        case "function_call_output" | "custom_tool_call_output":
            result = ToolResult(
                as_text(item.get("call_id")), tuple(content_blocks(item.get("output"), _part))
            )
            builder.say("user", [result, *leftovers(item, "type", "call_id", "output")], join=True)
        case "reasoning":
            rest = leftovers(item, "type", "summary", "content", "encrypted_content")
            builder.say("assistant", [read_reasoning(item), *rest], join=True)
        case "additional_tools":
            _offer_all(item.get("tools"), builder)
        case _ if built_in := _built_in_call(item):
            builder.say("assistant", [built_in], join=True)
        case _ if (
            kind in _BUILT_IN.values() and call_id not in builder.hosted and item.get("execution") != "server"
        ):
            builder.say("user", [ToolResult(call_id, _built_in_output(kind, item))], join=True)
        case _:
            builder.hosted.add(call_id)
            builder.say("assistant" if kind.endswith("_call") else "user", [Opaque(kind, item)], join=True)


def _built_in_call(item: Object) -> ToolCall | None:
    """The item as a call, if it is one to a built-in tool that the agent must answer."""
    kind = as_text(item.get("type"))
    if kind not in _BUILT_IN or (kind == "tool_search_call" and item.get("execution") != "client"):
        return None
    if as_object(item.get("environment")).get("type", "local") != "local":
        return None
    fields = other_fields(item, "type", "call_id", "execution", *_BOOKKEEPING)
    value = fields["arguments"] if fields.keys() == {"arguments"} else fields
    return ToolCall(as_text(item.get("call_id")), kind.removesuffix("_call"), value)


def _built_in_output(kind: str, item: Object) -> tuple[Block, ...]:
    output = item.get("output")
    if not isinstance(output, str | list):  # a screenshot, or the tools that a search found
        return (Opaque(kind, without(item, ("call_id",))),)
    text = output if isinstance(output, str) else dumps(output)
    return (*text_blocks(text), *leftovers(item, "type", "call_id", "output"))


def read_call(item: Object) -> tuple[ToolCall, str]:
    """A call item without its input, and that input as written."""
    freeform = item.get("type") == "custom_tool_call"
    namespace = as_text(item.get("namespace")) or None
    call = ToolCall(as_text(item.get("call_id")), as_text(item.get("name")), None, freeform, namespace)
    return call, as_text(item.get("input" if freeform else "arguments"))


def read_reasoning(item: Object) -> Thinking:
    parts = as_objects(item.get("summary")) + as_objects(item.get("content"))
    text = "\n\n".join(as_text(part.get("text")) for part in parts)
    return Thinking(text, as_text(item.get("encrypted_content")) or None)


def _offer_all(tools: Json, builder: RequestBuilder) -> None:
    for tool in as_objects(tools):
        if tool.get("type") != "namespace":
            _offer(tool, None, builder)
            continue
        namespace = as_text(tool.get("name"))
        if options := other_fields(tool, "type", "name", "tools"):
            builder.note_options(f"{namespace}.*", options)
        for member in as_objects(tool.get("tools")):
            _offer(member, namespace, builder)


def _offer(tool: Object, namespace: str | None, builder: RequestBuilder) -> None:
    kind = as_text(tool.get("type"))
    if kind not in ("function", "custom"):
        builder.offer(Tool(kind, "", tool, "hosted", namespace))
        return
    name, description = as_text(tool.get("name")), as_text(tool.get("description"))
    field = "parameters" if kind == "function" else "format"
    made = Tool(
        name, description, tool.get(field), "function" if kind == "function" else "freeform", namespace
    )
    builder.offer(made, other_fields(tool, "type", "name", "description", field))


def _part(part: Object) -> list[Block]:
    kind = as_text(part.get("type"))
    if kind in ("input_text", "output_text", "text"):
        return text_blocks(part.get("text")) + leftovers(part, "type", "text")
    source = next(filter(part.get, ("image_url", "file_data", "file_url", "file_id")), None)
    if kind not in ("input_image", "input_file") or not source:
        return [Opaque(kind, part)]
    value = as_text(part[source])
    media = Media.stored(value) if source == "file_id" else media_at(value)
    if kind == "input_file" and not media.media_type:
        media = replace(media, media_type="application/pdf")
    return [media, *leftovers(part, "type", source)]


class ResponseReader(ReplyReader):
    """Reads a response, or the events that build one.

    The API sends content up to three times: as deltas, in the finished item and in the finished response.
    Servers may omit any of these, so each adds only what is still missing.
    """

    def __init__(self) -> None:
        self._keys: dict[Json, int] = {}  # an item's output index or id → our key
        self._sent: list[int | None] = []  # by key: how much of its text is out, or None once closed
        self._calling = False
        self._thoughts: list[Object] = []  # the reasoning items since the last call

    def whole(self, body: Json) -> Iterator[Delta]:
        response = as_object(body)
        if not response.get("error") and "output" not in response:
            raise WireError("expected a response")
        return self._finish(response)

    def event(self, data: Json) -> Iterator[Delta]:
        event = as_object(data)
        match kind := as_text(event.get("type")):
            case _ if kind in _PIECES:
                key = self._find(event.get("output_index"), event.get("item_id"))
                if key is not None and (sent := self._sent[key]) is not None:
                    self._sent[key] = sent + len(text := as_text(event.get("delta")))
                    yield More(key, text)
            case "response.output_item.added" | "response.output_item.done":
                item = as_object(event.get("item"))
                yield from self._item(event.get("output_index"), item, finished=kind.endswith("done"))
            case "response.created":
                yield Begin(as_text(as_object(event.get("response")).get("model")))
            case "response.completed" | "response.incomplete" | "response.failed":
                status = kind.removeprefix("response.")
                yield from self._finish(as_object(event.get("response")) | {"status": status})
            case _ if kind == "error" or event.get("error"):
                yield read_error(event.get("error") or event)

    def _find(self, index: Json, item_id: Json) -> int | None:
        """An item's key. With neither index nor id, it is the open item."""
        name = index if isinstance(index, int) else as_text(item_id)
        if name == "" and self._sent and self._sent[-1] is not None:
            return len(self._sent) - 1
        return self._keys.get(name)

    def _item(self, index: Json, item: Object, *, finished: bool) -> Iterator[Delta]:
        block, text = _read_item(item)
        if finished and (built_in := _built_in_call(item)):
            block, text = built_in, dumps(built_in.input)
        key = self._find(index, item.get("id"))
        if key is None:
            if isinstance(block, Opaque) and not finished:
                return
            key = len(self._sent)
            self._sent.append(0)
            self._keys |= {
                name: key for name in (index, item.get("id")) if isinstance(name, int | str) and name != ""
            }
            echo = None
            if isinstance(block, ToolCall):
                echo, self._thoughts, self._calling = Echo(before=self._thoughts), [], True
            yield Open(key, block, echo)
        if finished and (sent := self._sent[key]) is not None:
            self._sent[key] = None
            # Nothing is stored at the provider, so an item that has only its id could not be sent back.
            if isinstance(block, Thinking) and (block.seal or item.get("content")):
                self._thoughts.append(without(item, ("status",)))
            yield More(key, text[sent:])
            yield Close(key, block.seal if isinstance(block, Thinking) else None)

    def _finish(self, response: Object) -> Iterator[Delta]:
        if response.get("model"):
            yield Begin(as_text(response["model"]))
        if usage := as_object(response.get("usage")):
            yield Count(openai_usage(usage, response.get("service_tier"), _searches(response)))
        status = response.get("status")
        if status == "failed" or response.get("error"):
            yield read_error(response.get("error"))  # before its output, which may hold half a call
            return
        numbered = not self._sent or any(isinstance(name, int) for name in self._keys)
        for index, item in enumerate(as_objects(response.get("output")) if numbered else []):
            yield from self._item(index, item, finished=True)
        if status == "incomplete":
            filtered = as_object(response.get("incomplete_details")).get("reason") == "content_filter"
            yield End("error" if filtered else "max_tokens")
        elif status in ("completed", None):
            yield End("tool_use" if self._calling else "end_turn")
        else:
            yield End("unknown")


def _searches(response: Object) -> dict[str, int]:
    """The searches that are billed. Opening a page that a search found is not one."""
    items = as_objects(response.get("output"))
    actions = [as_object(item.get("action")) for item in items if item.get("type") == "web_search_call"]
    stated = as_object(as_object(response.get("tool_usage")).get("web_search")).get("num_requests")
    return {
        "web_searches": as_count(stated) or sum(each.get("type", "search") == "search" for each in actions),
        "storage_searches": sum(item.get("type") == "file_search_call" for item in items),
    }


def _read_item(item: Object) -> tuple[Block, str]:
    match kind := as_text(item.get("type")):
        case "message":
            parts = as_objects(item.get("content"))
            return Text(""), "".join(as_text(part.get("text") or part.get("refusal")) for part in parts)
        case "function_call" | "custom_tool_call":
            return read_call(item)
        case "reasoning":
            thinking = read_reasoning(item)
            return Thinking("", thinking.seal), thinking.text
    return Opaque(kind, item), ""
