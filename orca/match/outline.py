"""Split a request into named pieces of text, grouped by how much each matters to a match."""

import dataclasses
import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from orca.base.folds import Fold
from orca.match.rules import Rules
from orca.wire.model import (
    Block,
    Json,
    Media,
    Message,
    Opaque,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
)
from orca.wire.parsing import FIELDS

Kind = Literal["fixed", "prompt", "content", "instructions"]
SAID, RESULT = "the model's text", "a tool's result"
_FIXED = 3  # the parts that come before those of the messages
_OPENING = _FIXED + 1


class RequestPart(NamedTuple):
    """One piece of a request. Two conversations line up only if their parts have the same labels."""

    kind: Kind
    label: str
    field: str
    text: str
    call: str = ""
    """For a tool's result, the input of the call that it answers."""

    @property
    def is_result(self) -> bool:
        """Whether this is a tool's result."""
        return self.label == RESULT


class Outline:
    """A request's `conversation`, its `setup` (instructions, tools, parameters) and injected `notices`.

    With `fold`, which must always go with the same rules, messages that were read before are skipped.
    """

    def __init__(self, request: Request, rules: Rules, fold: "MessageFold | None" = None) -> None:
        read = (fold or Fold()).over(request.messages, _read_message, _Messages(rules))
        self._last_role = read.last_role
        self.conversation = [
            RequestPart("fixed", "API", "dialect", request.dialect),
            RequestPart("fixed", "model", "model", request.model),
            # Replies are served byte for byte, so a streamed one cannot answer a non-streaming call.
            RequestPart("fixed", "stream", "stream", json.dumps(request.stream)),
            *read.parts,
        ]
        self.setup = {part.field: part for part in _setup(request, rules)}
        self.notices = read.notices
        """By the number of model turns before them."""
        self.call_ids = read.call_ids
        """The id of the call that each result answers, by the result's place in `conversation`."""

    @property
    def unprompted(self) -> bool:
        """Whether the model's last text is followed only by text that the agent injected."""
        return self.conversation[-1].label == SAID and self._last_role != "assistant"

    @property
    def opening(self) -> int:
        """A hash of the model and the first prompt, which the requests of one conversation share."""
        return hash(tuple(part.text for part in self.conversation[:_OPENING]))

    def fingerprint(self) -> int:
        """A hash that is equal for exact matches. It is valid only within this process."""
        notices = tuple(tuple(parts) for parts in self.notices.values())
        return hash((tuple(self.conversation), frozenset(self.setup.values()), notices))


@dataclass
class _Messages:
    """The parts of a conversation's first messages."""

    rules: Rules
    parts: list[RequestPart] = dataclasses.field(default_factory=list)
    notices: dict[int, list[RequestPart]] = dataclasses.field(default_factory=dict)
    call_ids: dict[int, str] = dataclasses.field(default_factory=dict)
    slots: dict[str, deque[int]] = dataclasses.field(default_factory=dict)
    """For the calls that have no result yet, where in `parts` it goes."""
    count: int = 0
    turn: int = 0
    last_role: str = ""

    def copy(self) -> "_Messages":
        notices = {turn: list(parts) for turn, parts in self.notices.items()}
        slots = {call: deque(places) for call, places in self.slots.items()}
        return replace(
            self, parts=list(self.parts), notices=notices, call_ids=dict(self.call_ids), slots=slots
        )

    def add(self, role: str, field: str, block: Block) -> None:
        if role == "system" or (isinstance(block, Opaque) and block.kind == FIELDS):
            self._notice(field, _text(block))
        elif isinstance(block, ToolResult):
            self._add_result(field, block)
        elif isinstance(block, ToolCall):
            self.parts.append(
                RequestPart("content", f"a call of {_name(block)}", f"{field}.input", _text(block))
            )
            # Parallel calls finish in any order, so each result gets its place beside its call.
            self.slots.setdefault(block.id, deque()).append(len(self.parts))
            self.call_ids[_FIXED + len(self.parts)] = block.id
            self.parts.append(RequestPart("content", RESULT, field, "", self.parts[-1].text))
        elif isinstance(block, Thinking):
            self._notice(f"{field}.thinking", block.text)  # Agents drop old thinking as they see fit.
        elif isinstance(block, Media):
            self.parts.append(
                RequestPart("content", f"an attachment ({block.media_type})", field, _text(block))
            )
        elif role == "assistant":
            self.parts.append(RequestPart("content", SAID, f"{field}.text", _text(block)))
        elif text := self._own(field, _text(block)):
            self.parts.append(RequestPart("prompt", "the user's text", f"{field}.text", text))

    def _add_result(self, field: str, result: ToolResult) -> None:
        texts = [self._own(field, _text(block)) for block in result.content]
        text = "\n".join(filter(None, ("[error]" if result.is_error else "", *texts)))
        part = RequestPart("content", RESULT, f"{field}.tool_result", text)
        if slots := self.slots.get(result.id):
            slot = slots.popleft()
            self.parts[slot] = part._replace(call=self.parts[slot].call)
            if not slots:
                del self.slots[result.id]
        else:
            self.parts.append(part)

    def _own(self, field: str, text: str) -> str:
        own, injected = self.rules.separate(text)
        for piece in injected:
            self._notice(field, piece)
        return own

    def _notice(self, field: str, text: str) -> None:
        self.notices.setdefault(self.turn, []).append(RequestPart("content", "", field, text))


MessageFold = Fold[Message, _Messages]


def _read_message(message: Message, read: _Messages) -> None:
    read.turn += message.role == "assistant" and read.last_role != "assistant"
    read.last_role = message.role
    for position, block in enumerate(message.blocks):
        read.add(message.role, f"messages[{read.count}].content[{position}]", block)
    read.count += 1


def opening_of(request: Request, rules: Rules) -> int:
    """The `opening` of a request's outline, without reading all of its messages."""
    bare = replace(request, system=(), tools=(), params={})
    for message in request.messages:
        if len((outline := Outline(replace(bare, messages=(message,)), rules)).conversation) >= _OPENING:
            return outline.opening
    return Outline(request, rules).opening


def model_blocks(request: Request) -> int:
    """How many texts and tool calls of the model's a request holds. Only requests with as many can match.

    That holds under any rules, so a recording can note it, and a replay need not read the others.
    """
    return sum(
        isinstance(block, ToolCall) or (message.role == "assistant" and _is_worded(block))
        for message in request.messages
        if message.role != "system"
        for block in message.blocks
    )


def _is_worded(block: Block) -> bool:
    return isinstance(block, Text) or (isinstance(block, Opaque) and block.kind != FIELDS)


def _setup(request: Request, rules: Rules) -> Iterator[RequestPart]:
    yield RequestPart("instructions", "", "system", "\n\n".join(request.system))
    seen: dict[str, int] = defaultdict(int)
    for tool in request.tools:
        name = _name(tool)
        field = f"tools.{name}" + (f"[{seen[name]}]" if name in seen else "")
        seen[name] += 1
        yield RequestPart("instructions", "", f"{field}.description", tool.description)
        yield RequestPart("content", "", f"{field}.schema", _json(tool.schema))
    for name, value in request.params.items():
        for field, leaf in _leaves(value, name, rules.ignored):
            if leaf is not None and leaf != {}:
                yield RequestPart("content", "", field, _json(leaf))


def _leaves(value: Json, path: str, ignored: frozenset[str] = frozenset()) -> Iterator[tuple[str, Json]]:
    stack = [(path, value)]
    while stack:
        path, value = stack.pop()
        if path in ignored:
            continue
        if isinstance(value, dict) and value:
            stack += [(f"{path}.{name}", value[name]) for name in sorted(value, reverse=True)]
        else:
            yield path, value


def _text(block: Block) -> str:
    if isinstance(block, Text | Thinking):
        return block.text
    if isinstance(block, ToolResult):
        return block.text
    if isinstance(block, Media):
        digest = hashlib.sha256((block.data or block.url or "").encode(errors="surrogatepass")).hexdigest()
        return f"[{'image' if _is_image(block) else 'file'} {block.media_type} sha256:{digest[:16]}]"
    if isinstance(block, ToolCall):
        # Strings stay unescaped, so that the masks see their lines.
        return "\n".join(
            f'{path}: "{leaf}"' if isinstance(leaf, str) else f"{path}: {_json(leaf)}"
            for path, leaf in _leaves(block.input, "input")
        )
    return _json(block.raw)


def _name(tool: Tool | ToolCall) -> str:
    return f"{tool.namespace}.{tool.name}" if tool.namespace else tool.name


def _is_image(media: Media) -> bool:
    return (media.media_type or "image").startswith("image")


def _json(value: Json) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
