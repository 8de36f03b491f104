"""Reading a Responses reply."""

from collections.abc import Iterator

from orca.wire.chat.reply import read_error, read_usage
from orca.wire.deltas import Begin, Close, Count, Delta, End, More, Open, ReplyReader
from orca.wire.model import Block, Json, Opaque, Text, Thinking, ToolCall, WireError
from orca.wire.responses.request import read_call, read_reasoning
from orca.wire.shape import Object, as_object, as_objects, as_text

_PIECES = {
    "response.output_text.delta",
    "response.refusal.delta",
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
}


class ResponseReader(ReplyReader):
    """Reads a response, or the events that build one.

    The API sends content up to three times: as deltas, in the finished item and in the finished response.
    Servers may omit any of these, so each adds only what is still missing.
    """

    def __init__(self) -> None:
        self._keys: dict[Json, int] = {}  # an item's output index or id → our key
        self._sent: list[int | None] = []  # by key: how much of its text is out, or None once closed
        self._calling = False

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
        key = self._find(index, item.get("id"))
        if key is None:
            if isinstance(block, Opaque) and not finished:
                return
            key = len(self._sent)
            self._sent.append(0)
            self._keys |= {
                name: key for name in (index, item.get("id")) if isinstance(name, int | str) and name != ""
            }
            self._calling |= isinstance(block, ToolCall)
            yield Open(key, block)
        if finished and (sent := self._sent[key]) is not None:
            self._sent[key] = None
            yield More(key, text[sent:])
            yield Close(key, block.seal if isinstance(block, Thinking) else None)

    def _finish(self, response: Object) -> Iterator[Delta]:
        if response.get("model"):
            yield Begin(as_text(response["model"]))
        if usage := as_object(response.get("usage")):
            yield Count(read_usage(usage, "input_tokens", "output_tokens"))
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
