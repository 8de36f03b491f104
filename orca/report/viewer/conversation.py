"""Show only what is new in each model call, since every request resends the whole conversation."""

from collections.abc import Hashable, Iterator
from itertools import groupby

from orca.base.openings import Openings
from orca.base.words import count, size
from orca.report import content
from orca.report.viewer.parts import Part, PartBudget
from orca.trace import jsonio
from orca.trace.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import Json
from orca.trace.reader import Trace
from orca.wire.model import Block, Media, Opaque, Request, Text, Thinking, ToolCall, ToolResult


class History:
    """Parses a run's requests in order, each without the messages seen before, so long runs open quickly."""

    def __init__(self) -> None:
        self._openings = Openings(0)

    def read(self, body: str) -> tuple[Json, int]:
        """Parse a body without its known first messages. Also returns their number. Raises ValueError."""
        known = self._openings.of(body)
        document = jsonio.loads(known.cut_from(body).encode())
        if isinstance(document, dict):
            self._openings.extend(known, body, lambda _, new: known.learned + len(new))
        return document, known.learned


class Conversation:
    """Takes a run's requests and responses in order. Skips tool calls and results that have events."""

    def __init__(self, trace: Trace, budget: PartBudget) -> None:
        self._trace = trace
        self._budget = budget
        self._seen: set[Hashable] = set()
        self._history = History()
        self._own_events = {(call.type, call.tool_use_id) for call in trace.of(ToolCallEvent)}
        self._own_events |= {(result.type, result.tool_use_id) for result in trace.of(ToolResultEvent)}

    def request(self, event: ModelRequest, body: str) -> list[Part]:
        """The instructions, tools and messages that no earlier call held."""
        dialect = content.dialect_of(event)
        try:
            document, skipped = self._history.read(body)
            request = dialect.parse_request(event.path, document) if dialect else None
        except ValueError:
            request = None
        if request is None:
            return [self._budget.part("raw", body, "The request, which is in no known form")]
        return [*self._setting(request), *self._messages(request, skipped + len(request.messages))]

    def response(self, event: ModelResponse, body: str) -> list[Part]:
        """What the model thought and said."""
        reply = content.reply(self._trace, event)
        if reply is None or (reply.error and not reply.blocks):
            return [self._budget.part("code", body, "The reply")]
        self._seen.update(("assistant", _identity(block)) for block in reply.blocks)
        return [part for block in reply.blocks for part in self._block("assistant", block)]

    def _setting(self, request: Request) -> Iterator[Part]:
        if system := [text for text in request.system if self._is_new(("system", text))]:
            title = "System prompt" if len(system) == len(request.system) else "System prompt, the new parts"
            yield self._budget.part("system", "\n\n".join(system), title)
        if tools := [tool for tool in request.tools if self._is_new(("tool", tool.name, tool.description))]:
            text = "\n\n".join(f"## {tool.name}\n{tool.description}" for tool in tools)
            yield self._budget.part("tools", text, f"{count(len(tools), 'new tool')} on offer")

    def _messages(self, request: Request, length: int) -> Iterator[Part]:
        for is_context, blocks in groupby(self._new_blocks(request, length), lambda new: _is_context(*new)):
            if is_context:
                texts = [block.text.strip() for _, block in blocks if isinstance(block, Text)]
                title = f"{count(len(texts), 'note')} from the agent to the model"
                yield self._budget.part("context", "\n\n".join(texts), title)
            else:
                yield from (part for role, block in blocks for part in self._block(role, block))

    def _new_blocks(self, request: Request, length: int) -> Iterator[tuple[str, Block]]:
        roles = [message.role for message in request.messages]
        answered = max((index for index, role in enumerate(roles) if role == "assistant"), default=-1)
        for index, message in enumerate(request.messages):
            for block in message.blocks:
                key = (message.role, _identity(block))
                # A user may well say "go on" twice, so past the last answer a new place makes it new.
                newly_placed = index > answered and self._is_new((length, key))
                if self._is_new(key) or newly_placed:
                    yield message.role, block

    def _block(self, role: str, block: Block) -> Iterator[Part]:
        part = self._budget.part
        match block:
            case Text(text) if text.strip():
                yield part("assistant" if role == "assistant" else "user", text)
            case Thinking(text):
                yield part("thinking", text or "The reasoning is encrypted.")
            case ToolCall(id, name, input) if ("tool.call", id) not in self._own_events:
                yield part("code", content.as_text(input), f"Call to {name}")
            case ToolResult(id, blocks):
                if ("tool.result", id) not in self._own_events:
                    yield part("stdout", block.text, "Tool result")
                for inner in blocks:
                    yield from () if isinstance(inner, Text) else self._block(role, inner)
            case Media(media_type, data, url):
                where = size(len(data) * 3 // 4) if data else url
                yield part("notice", f"{media_type or 'A file'} ({where}) is not part of this page.")
            case Opaque(name, raw):
                yield part("raw", content.as_text(raw), f"Other content: {name}")

    def _is_new(self, key: Hashable) -> bool:
        known = len(self._seen)
        self._seen.add(key)
        return len(self._seen) > known


def _identity(block: Block) -> Hashable:
    match block:
        case ToolCall(id):
            return "call", id
        case ToolResult(id):
            return "result", id, block.text
        case Thinking(text):
            return "thinking", text
        case Opaque(_, raw):
            return content.as_text(raw)
    return block


def _is_context(role: str, block: Block) -> bool:
    """Whether the agent, and not the user, wrote this text: a system message, or a block wrapped in tags."""
    text = block.text.strip() if isinstance(block, Text) and role != "assistant" else ""
    return bool(text) and (role == "system" or (text.startswith("<") and text.endswith(">")))
