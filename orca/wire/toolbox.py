"""Map a client's tool names and call ids to forms that every API accepts, and back."""

import hashlib
import re
from collections.abc import Callable, Container, Iterable

from orca.wire.model import Json, Tool, ToolCall, WireError
from orca.wire.parsing import arguments
from orca.wire.shape import Object, as_object, as_text, without

_NAME_LENGTH = 64
_ID_LENGTH = 40  # the limit of Chat Completions, which is the lowest
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_DEFAULT_NAMESPACE = "functions"
_REFUSED_AT_TOP = ("oneOf", "anyOf", "allOf", "enum", "not")
_WRAPPER = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": ["input"],
    "additionalProperties": False,
}


def _acceptable(wanted: str, length: int, taken: Container[str]) -> str:
    """Return `wanted` if it is valid and free, or else a stable substitute, so prompt caches hold."""
    name = wanted
    while not 0 < len(name) <= length or _UNSAFE.search(name) or name in taken:
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
        name = f"{_UNSAFE.sub('_', wanted or 'call')[: length - 9]}_{digest}"
    return name


class ToolMapping:
    """Translates tools and calls. `offered` lists the tools as the target API gets them.

    If the target has no free-form tools, each becomes a function with one string argument.
    """

    def __init__(self, tools: Iterable[Tool], drop: Callable[[str], None], *, freeform: bool) -> None:
        self._drop, self._freeform = drop, freeform
        self._names: dict[tuple[str | None, str], str] = {}
        self._originals: dict[str, Tool] = {}
        self._ids: set[str] = set()
        self._newest_ids: dict[str, str] = {}
        offered = {}
        for tool in tools:
            if tool.kind == "hosted":
                drop(f"provider-defined tool {tool.name}")
            else:
                name = self._name(tool)
                offered[name] = self._offer(tool, name)
        self.offered = list(offered.values())

    def named(self, name: str) -> Tool:
        """The offered form of the client's tool `name`."""
        for tool in self.offered:
            if self._originals[tool.name].name == name:
                return tool
        raise WireError(f"the request forces the tool {name[:_NAME_LENGTH]!r}, which cannot be offered")

    def outbound(self, call: ToolCall) -> ToolCall:
        """Translate a call in the conversation's history to the target's names and ids."""
        name = self._name(
            Tool(call.name, "", None, "freeform" if call.freeform else "function", call.namespace)
        )
        if call.freeform and self._freeform:
            return ToolCall(self._id(call.id), name, call.input, freeform=True)
        value = call.input if isinstance(call.input, dict) else {"input": call.input}
        return ToolCall(self._id(call.id), name, value)

    def inbound(self, call: ToolCall, taken: Iterable[str] = ()) -> ToolCall:
        """Translate the name and id of a call from the target back to the client's. Its input is not set.

        `taken` are ids that the client's other conversations use.
        """
        self._ids.update(taken)
        tool = self._originals.get(call.name) or Tool(call.name, "", None)
        return ToolCall(self._id(call.id), tool.name, None, tool.kind == "freeform", tool.namespace)

    def _id(self, wanted: str) -> str:
        # Gemini and some local servers reuse one id on every turn, so derive from the last substitute.
        made = _acceptable(self._newest_ids.get(wanted, wanted), _ID_LENGTH, self._ids)
        self._ids.add(made)
        self._newest_ids[wanted] = made
        return made

    def _name(self, tool: Tool) -> str:
        namespace = None if tool.namespace == _DEFAULT_NAMESPACE else tool.namespace
        if (key := (namespace, tool.name)) not in self._names:
            wanted = f"{namespace}__{tool.name}" if namespace else tool.name
            self._names[key] = _acceptable(wanted, _NAME_LENGTH, self._originals)
            self._originals[self._names[key]] = tool
        return self._names[key]

    def _offer(self, tool: Tool, name: str) -> Tool:
        if tool.kind == "function":
            return Tool(name, tool.description, self._parameters(tool))
        if self._freeform:
            return Tool(name, tool.description, tool.schema, "freeform")
        description = f'{tool.description}\n\nPass this raw input as the string argument "input".'
        form = as_object(tool.schema)
        if grammar := as_text(form.get("definition")):
            self._drop(f"enforcement of the grammar of tool {tool.name}")
            description += f" It must match this {as_text(form.get('syntax'))} grammar:\n{grammar}"
        return Tool(name, description.lstrip(), _WRAPPER)

    def _parameters(self, tool: Tool) -> Object:
        schema = as_object(plain_schema(tool.schema))
        for word in filter(schema.get, _REFUSED_AT_TOP):
            self._drop(f"{word} at the top of the schema of tool {tool.name}")
        return without(schema, _REFUSED_AT_TOP) | {
            "type": "object",
            "properties": schema.get("properties") or {},
        }


def map_schemas(schema: Json, change: Callable[[Object], Object]) -> Json:
    """A copy of a JSON Schema in which `change` was applied to it and to each schema inside it."""
    if isinstance(schema, list):
        return [map_schemas(option, change) for option in schema]
    if not isinstance(schema, dict):
        return schema
    made = dict(change(schema))
    for word in made.keys() & ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
        made[word] = map_schemas(made[word], change)
    for word in made.keys() & ("properties", "$defs", "definitions"):
        made[word] = {name: map_schemas(member, change) for name, member in as_object(made[word]).items()}
    return made


def plain_schema(schema: Json) -> Json:
    """A schema without Gemini's upper-case types, and with the `items` that OpenAI wants of every array."""

    def plain(part: Object) -> Object:
        if isinstance(part.get("type"), str):
            part = part | {"type": part["type"].lower()}
        return part | {"items": part.get("items", {})} if part.get("type") == "array" else part

    return map_schemas(schema, plain)


def unwrap(text: str) -> str:
    """Extract a free-form tool's input from its wrapper's arguments. Other text is returned unchanged."""
    match arguments(text):
        case {"input": str(value)}:
            return value
    return text
