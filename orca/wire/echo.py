"""The reasoning that a provider sends with a tool call, and wants back with that call on later turns."""

from dataclasses import dataclass, field
from itertools import groupby

from orca.wire.shape import Object, objects_in


@dataclass(slots=True)
class Echo:
    """What goes back with one call, exactly as the provider wrote it."""

    before: list[Object] = field(default_factory=list)
    """The thinking blocks or reasoning items since the reply's previous call."""
    on_call: Object = field(default_factory=dict)
    """Fields of the call itself, such as Gemini's signature."""
    on_message: Object = field(default_factory=dict)
    """Fields of the message that holds the call, such as `reasoning_content`."""


Echoes = dict[str, Echo]
"""Those of one model, by the id that the agent knows each call by. They never leave the host's memory."""


def put_back(api: str, body: Object, echoes: Echoes) -> None:
    """Add to a request in the API named `api` the reasoning that came with each of its calls."""
    if echoes:
        _WRITERS[api](body, echoes)


def _in_order(parts: list[Object], echoes: Echoes, id_field: str, within: str = "") -> list[Object]:
    """One turn's parts, with each call's reasoning before the text that leads up to the call."""
    ordered: list[Object] = []
    place = 0
    for part in parts:
        ordered.append(part)
        if id_field in (call := part.get(within, part)):
            ordered[place:place] = echoes.get(call[id_field], Echo()).before
            place = len(ordered)
    return ordered


def _anthropic(body: Object, echoes: Echoes) -> None:
    for message in body["messages"]:
        message["content"] = _in_order(message["content"], echoes, "id")


def _converse(body: Object, echoes: Echoes) -> None:
    for message in body["messages"]:
        message["content"] = _in_order(message["content"], echoes, "toolUseId", within="toolUse")


def _responses(body: Object, echoes: Echoes) -> None:
    def is_models(item: Object) -> bool:
        return item.get("role") == "assistant" or item["type"].endswith("_call")

    turns = ((own, list(items)) for own, items in groupby(body["input"], is_models))
    body["input"] = [
        i for own, items in turns for i in (_in_order(items, echoes, "call_id") if own else items)
    ]


def _chat(body: Object, echoes: Echoes) -> None:
    for message in objects_in(body["messages"]):
        for call in objects_in(message.get("tool_calls")):
            if echo := echoes.get(call.get("id", "")):
                call |= echo.on_call
                message |= echo.on_message


def _gemini(body: Object, echoes: Echoes) -> None:
    for part in (part for content in body["contents"] for part in content["parts"]):
        if echo := echoes.get(part.get("functionCall", {}).get("id")):
            del part["thoughtSignature"]  # the stand-in for another model's call
            part |= echo.on_call


_WRITERS = {
    "anthropic": _anthropic,
    "openai": _chat,
    "openai-responses": _responses,
    "gemini": _gemini,
    "bedrock-converse": _converse,
}
