"""Requests, replies and their blocks, in one form that all the model APIs are parsed into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Json = Any
StopReason = Literal["end_turn", "tool_use", "max_tokens", "stop_sequence", "error", "unknown"]

FILE_ID = "file-id:"
"""What a `Media.url` starts with when it names a file stored at the provider."""


class WireError(ValueError):
    """A body that its API would not accept, or that another API cannot express."""


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    """Reasoning. `seal` is its signature or encrypted form, which only its own provider accepts."""

    text: str
    seal: str | None = None


@dataclass(frozen=True, slots=True)
class Media:
    """An image or document, either inline as base64 `data` or at a `url` that the provider fetches."""

    media_type: str | None
    data: str | None = None
    url: str | None = None

    @classmethod
    def stored(cls, file_id: str, media_type: str | None = None) -> "Media":
        """A file that is stored at the provider."""
        return cls(media_type, url=FILE_ID + file_id)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The model asks for a tool. `input` is parsed JSON, or a string for a free-form tool."""

    id: str
    name: str
    input: Json
    freeform: bool = False
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The agent's answer to the `ToolCall` with the same id."""

    id: str
    content: tuple["Block", ...]
    is_error: bool = False

    @property
    def text(self) -> str:
        """The text parts, joined by newlines."""
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


@dataclass(frozen=True, slots=True)
class Opaque:
    """A block of a kind that orca does not model. It is kept whole, so that matching still compares it."""

    kind: str
    raw: Json


Block = Text | Thinking | Media | ToolCall | ToolResult | Opaque


@dataclass(frozen=True, slots=True)
class Message:
    """One side's turn. `system` appears only for instructions in the middle of a conversation."""

    role: Literal["user", "assistant", "system"]
    blocks: tuple[Block, ...]


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool on offer.

    `schema` is a function's JSON Schema, a free-form tool's format, or the whole definition of a
    `hosted` tool: one that the provider defines, and usually runs.
    """

    name: str
    description: str
    schema: Json
    kind: Literal["function", "freeform", "hosted"] = "function"
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """A model call.

    `params` holds every other top-level field, under its name on the wire, and under "tools" the
    options (such as `strict`) of each tool that has any.
    """

    dialect: str
    model: str
    system: tuple[str, ...]
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    stream: bool = False
    params: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Usage:
    """What a call used. `input` leaves out the cached tokens, whatever the API's own convention."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    units: Mapping[str, int] = field(default_factory=dict)
    """What has a price of its own: searches, and those of the tokens that are media or cached for an hour."""
    tier: str = ""
    """The service tier or speed, unless it is the standard one."""
    stated_cost: float | None = None
    """The US dollars that the provider says it charged."""
    advisors: tuple[tuple[str, "Usage"], ...] = ()
    """Other models that the provider consulted, and what each used on top of these counts."""

    @property
    def prompt(self) -> int:
        """All the input, cached or not."""
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer. `usage` is None if the provider gave none; `complete` is False for a cut stream."""

    model: str
    blocks: tuple[Block, ...]
    stop_reason: StopReason
    usage: Usage | None = None
    error: str | None = None
    complete: bool = True
    removed: tuple[str, ...] = ()
    """Why the provider left earlier reasoning out of the prompt, if it did."""
