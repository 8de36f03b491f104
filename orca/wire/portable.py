"""Reduce a request to the features that every API has, and list what had to be dropped."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby

from orca.wire.model import (
    FILE_ID,
    Block,
    Json,
    Media,
    Message,
    Opaque,
    Request,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    WireError,
)
from orca.wire.parsing import FIELDS, Role
from orca.wire.settings import read_settings
from orca.wire.shape import Object, present
from orca.wire.toolbox import ToolMapping, plain_schema
from orca.wire.traits import traits_of

PDF = "application/pdf"
_INLINE = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)


class PortableRequest:
    """A request that is ready to be rendered in another API.

    Its messages hold only text, media, calls and results. No message is empty, and the results of a turn's
    calls are alone in the next message. `freeform` says whether the target has free-form tools.
    """

    def __init__(self, request: Request, model: str, *, freeform: bool) -> None:
        self.model, self.stream, self.traits = model, request.stream, traits_of(model)
        self.dropped: list[str] = []
        self.settings = read_settings(request, self.drop)
        self.output_schema: Json = plain_schema(self.settings.output_schema)
        self.tool_mapping = ToolMapping(request.tools, self.drop, freeform=freeform)
        self.tools = self.tool_mapping.offered
        self.forced = self.tool_mapping.named(self.settings.forced) if self.settings.forced else None
        self.system = "\n\n".join(request.system).strip()
        self.messages = self._paired(request.messages)
        if not self.messages:
            raise WireError("the request has no message that another API could read")

    def drop(self, what: str) -> None:
        """Record a feature that the translation loses."""
        if what not in self.dropped:
            self.dropped.append(what)

    def sampling(self, *, accepted: bool) -> Object:
        """`temperature` and `top_p`, if the target accepts them."""
        given = present(temperature=self.settings.temperature, top_p=self.settings.top_p)
        for name in () if accepted else given:
            self.drop(f"parameter {name}")
        return given if accepted else {}

    def stops(self, most: int) -> list[str] | None:
        """As many stop sequences as the target accepts."""
        if len(self.settings.stop) > most:
            self.drop(f"stop sequences after the first {most}" if most else "stop sequences")
        return list(self.settings.stop[:most]) or None

    def alternating(self) -> list[Message]:
        """The messages for an API that requires user and assistant turns to alternate, with no other role."""
        turns = groupby(map(as_reminder, self.messages), lambda message: message.role)
        return [Message(role, tuple(b for message in run for b in message.blocks)) for role, run in turns]

    def _paired(self, messages: Iterable[Message]) -> list[Message]:
        turns: list[tuple[Role, list[Block]]] = []
        waiting: dict[str, deque[tuple[str, list[Block]]]] = defaultdict(deque)  # new id, and where it goes
        for role, run in groupby(messages, lambda message: message.role):
            blocks: list[Block] = []
            results: list[Block] = []
            for block in (block for message in run for block in message.blocks):
                if isinstance(block, ToolCall) and role == "assistant":
                    blocks.append(call := self.tool_mapping.outbound(block))
                    waiting[block.id].append((call.id, results))
                elif isinstance(block, ToolResult):
                    if not waiting[block.id]:
                        raise WireError(f"the tool result {block.id[:64]!r} answers no call")
                    call_id, place = waiting[block.id].popleft()
                    place.append(
                        ToolResult(call_id, tuple(self._content(block.content, "user")), block.is_error)
                    )
                else:
                    blocks += self._content([block], role)
            turns += [(role, blocks), ("user", results)]
        for call_id in filter(waiting.get, waiting):
            raise WireError(f"the tool call {call_id[:64]!r} has no result")
        return [Message(role, tuple(blocks)) for role, blocks in turns if blocks]

    def _content(self, blocks: Iterable[Block], role: Role) -> Iterator[Block]:
        for block in blocks:
            match block:
                case Text():
                    if block.text.strip():  # Anthropic refuses blank text
                        yield block
                case Media() if role == "user" and _crosses(block):
                    yield block
                case Opaque(kind="item_reference" | "compaction"):
                    raise WireError(
                        f"a {block.kind} item stands for content that only the first provider can read"
                    )
                case Opaque(kind="tool_reference", raw={"tool_name": str(name)}):
                    yield Text(f"The tool {name} is available.")  # deferred tools are all offered at once
                case Opaque() if block.kind == FIELDS:
                    for name in block.raw:
                        self.drop(f"field {name}")
                case _:
                    self.drop(in_words(block))


def _crosses(media: Media) -> bool:
    if media.data:
        return media.media_type in _INLINE
    return media.media_type is None and media.url is not None and media.url.startswith(("https:", "http:"))


def in_words(block: Block) -> str:
    """Describe a dropped block, for the warning."""
    match block:
        case Thinking():
            return "signed or encrypted reasoning" if block.seal else "reasoning"
        case Media(url=str(url)) if url.startswith(FILE_ID):
            return "a file stored at the provider"
        case Media():
            return f"media of type {block.media_type or 'unknown'}"
        case Opaque():
            return f"{block.kind} block"
    return "a misplaced tool call"


def as_reminder(message: Message) -> Message:
    """Turn a mid-conversation system message into a user message with <system-reminder> tags."""
    if message.role != "system":
        return message
    return Message("user", (Text(reminder(text_of(message.blocks))),))


def reminder(text: str) -> str:
    """An instruction, as it is given in the user's role."""
    return f"<system-reminder>\n{text}\n</system-reminder>"


def text_of(blocks: Iterable[Block]) -> str:
    """The text among some blocks, as paragraphs."""
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))


def url_of(media: Media) -> str:
    """Media as a URL: a `data:` one, if it is inline."""
    return f"data:{media.media_type};base64,{media.data}" if media.data else media.url or ""
