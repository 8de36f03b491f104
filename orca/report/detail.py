"""`orca show --seq`: one event with its content, its causes and its effects."""

from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

from orca.report import content
from orca.report.files import Snapshots, event_at
from orca.report.graph import graph
from orca.report.suspects import windows
from orca.report.timeline import EventRow, row_of
from orca.trace.events import FsChange, ModelRequest, ModelResponse, ShellResult, ToolCallEvent
from orca.trace.reader import Event, Trace
from orca.wire.model import Block, Json, Text, Thinking, ToolCall, ToolResult


class Section(TypedDict):
    """A part of an event's content, as a person would read it."""

    title: str
    text: str


class RelatedRow(EventRow):
    """The row of a cause or an effect, and the rule that links it to the event."""

    inferred: bool
    rule: str


class Detail(TypedDict):
    """`event` is the envelope, with its whole payload in place of any reference."""

    runId: str
    row: EventRow
    event: dict[str, Any]
    causes: list[RelatedRow]
    effects: list[RelatedRow]
    sections: list[Section]


def detail(trace: Trace, seq: int) -> Detail:
    """The event, its content and its neighbours."""
    event, edges = event_at(trace, seq), graph(trace)["edges"]
    payload = trace.payload(event)

    def link(other: int, kind: str, rule: str) -> RelatedRow:
        return RelatedRow(**row_of(trace, event_at(trace, other)), inferred=kind == "inferred", rule=rule)

    return Detail(
        runId=trace.run_id,
        row=row_of(trace, event),
        event=event.raw() | ({} if payload is None else {"payload": payload}),
        causes=[link(edge["from"], edge["kind"], edge["rule"]) for edge in edges if edge["to"] == seq],
        effects=[link(edge["to"], edge["kind"], edge["rule"]) for edge in edges if edge["from"] == seq],
        sections=[
            Section(title=title, text=text) for title, text in _sections(trace, event, payload) if text
        ],
    )


def _sections(trace: Trace, event: Event, payload: Json) -> Iterator[tuple[str, str]]:
    if isinstance(event, ModelRequest) and (request := content.request(trace, event)):
        replies = [index for index, message in enumerate(request.messages) if message.role == "assistant"]
        for message in request.messages[replies[-1] + 1 if replies else 0 :]:
            yield from _blocks(message.role, message.blocks)
    elif isinstance(event, ModelResponse) and (reply := content.reply(trace, event)) and reply.blocks:
        yield from _blocks("text", reply.blocks)
    elif isinstance(event, ToolCallEvent):
        given = event.arguments
        for name, value in given.items() if isinstance(given, dict) else [("input", given)]:
            yield name, content.pretty(value)
    elif isinstance(event, ShellResult) and isinstance(payload, dict):
        yield from ((name, content.pretty(text)) for name, text in payload.items())
    elif isinstance(event, FsChange):
        yield "diff", _patch(trace, event)
    elif payload is not None:
        yield "payload", content.pretty(payload)


def _blocks(role: str, blocks: Iterable[Block]) -> Iterator[tuple[str, str]]:
    for block in blocks:
        if isinstance(block, Text):
            yield role, block.text
        elif isinstance(block, Thinking):
            yield "reasoning", block.text
        elif isinstance(block, ToolCall):
            yield f"call to {block.name}", content.pretty(block.input)
        elif isinstance(block, ToolResult):
            yield "tool result", block.text
        else:
            yield role, "(not text; --json has it)"


def _patch(trace: Trace, event: Event) -> str:
    snapshots = Snapshots(trace)
    for window in windows(trace):
        if window.changes and window.changes[0].seq <= event.seq <= window.changes[-1].seq:
            change = next(change for own, change in snapshots.changes(window) if own is event)
            return snapshots.patch(window, event, change)
    return content.output(trace, event)
