"""Helpers that the request parsers of all the APIs share."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from orca.base.folds import Fold
from orca.wire.model import Block, Json, Media, Message, Opaque, Request, Text, Tool, WireError
from orca.wire.shape import Object, as_object, as_objects, as_text, loads

Role = Literal["user", "assistant", "system"]

FIELDS = "fields"
"""The `kind` of an Opaque block that holds the unparsed fields of the block or message before it."""

_ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "system": "system",
    "developer": "system",
}
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


def role_of(name: Json) -> Role:
    if role := _ROLES.get(as_text(name)):
        return role
    raise WireError(f"unknown role {as_text(name)[:40]!r}")


def other_fields(source: Object, *known: str) -> Object:
    """The fields not in `known`, except empty ones and cache markers, which move on every turn."""
    return {
        name: value
        for name, value in source.items()
        if name not in known and name != "cache_control" and value not in (None, "", [], {})
    }


def leftovers(source: Object, *known: str) -> list[Block]:
    """Wrap `other_fields` in a block, so that two requests that differ only there do not match."""
    fields = other_fields(source, *known)
    return [Opaque(FIELDS, fields)] if fields else []


def text_blocks(value: Json) -> list[Block]:
    """A list of one Text block, or an empty list for an empty string."""
    return [Text(text)] if (text := as_text(value)) else []


def content_blocks(content: Json, read_part: Callable[[Object], list[Block]]) -> list[Block]:
    """The blocks of a `content` field, which is a string or a list of parts."""
    if isinstance(content, str):
        return text_blocks(content)
    return [block for part in as_objects(content) for block in read_part(part)]


def media_at(url: str) -> Media:
    """Media from a URL, which may be a `data:` one."""
    if inline := _DATA_URL.match(url):
        return Media(inline[1] or None, data=url[inline.end() :])
    return Media(None, url=url)


def arguments(text: str) -> Json:
    """A call's arguments, parsed. Models do write broken JSON, which is kept under "_raw"."""
    try:
        return loads(text) if text.strip() else {}
    except WireError:
        return {"_raw": text}


def named_arguments(text: str) -> Object:
    """Parse a call's arguments for an API that requires an object. Anything else goes under "_raw"."""
    value = arguments(text)
    return value if isinstance(value, dict) else {"_raw": text}


class RequestBuilder:
    """Collects messages and tools while a request is parsed, and then builds the Request."""

    def __init__(self, fold: "ItemFold | None" = None) -> None:
        self.hosted: set[str] = set()
        """The ids of the calls that the provider ran."""
        self._fold = fold or Fold()
        self._system: list[str] = []
        self._messages: list[Message] = []
        self._tools: list[Tool] = []
        self._tool_options: Object = {}
        self._leading = True  # only system messages have been added so far
        self._last: tuple[Role, list[Block]] | None = None  # a message that the next one may join

    def read_items(self, items: Sequence[Object], read: Callable[[Object, "RequestBuilder"], None]) -> None:
        """Add the conversation, of which `read` adds one item. Only instructions may come before it."""
        self._extend(self._fold.over(items, read, RequestBuilder()))

    def copy(self) -> "RequestBuilder":
        (twin := RequestBuilder())._extend(self)
        return twin

    def _extend(self, later: "RequestBuilder") -> None:
        self.hosted |= later.hosted
        self._system += later._system
        self._messages += later._messages
        self._tools += later._tools
        self._tool_options |= later._tool_options
        self._leading = later._leading
        self._last = later._last and (later._last[0], list(later._last[1]))

    def say(self, role: Role, blocks: Iterable[Block], *, join: bool = False) -> None:
        """Add a message. It is merged into the previous one if both have `join` and the same role."""
        kept: list[Block] = list(blocks)
        self._leading &= role == "system"
        if self._leading:
            self._system += [block.text for block in kept if isinstance(block, Text)]
            kept[:] = [block for block in kept if not isinstance(block, Text)]
            if not kept:
                return
        if join and self._last and self._last[0] == role:
            self._last[1].extend(kept)
            return
        self._end_message()
        self._last = role, kept
        if not join:
            self._end_message()

    def _end_message(self) -> None:
        if self._last:
            self._messages.append(Message(self._last[0], tuple(self._last[1])))
            self._last = None

    def offer(self, tool: Tool, options: Object | None = None) -> None:
        """Add a tool. `options` are its fields that `Tool` does not model."""
        self._tools.append(tool)
        if options:
            self.note_options(f"{tool.namespace}.{tool.name}" if tool.namespace else tool.name, options)

    def note_options(self, name: str, options: Object) -> None:
        """Keep the options of a tool, or of a group of them."""
        self._tool_options[name] = options

    def request(self, dialect: str, model: str, stream: bool, params: Object) -> Request:
        if self._tool_options:
            params = params | {"tools": self._tool_options}
        self._end_message()
        system, messages, tools = tuple(self._system), tuple(self._messages), tuple(self._tools)
        return Request(dialect, model, system, messages, tools, stream, params)


ItemFold = Fold[Object, RequestBuilder]


def camel(value: Json) -> Object:
    """Copy an object with its field names in camelCase. Gemini accepts snake_case too."""
    given = as_object(value)
    fields = {re.sub("_([a-z])", lambda found: found[1].upper(), name): given[name] for name in given}
    if len(fields) < len(given):
        raise WireError("a field is given under both of its spellings")
    return fields
