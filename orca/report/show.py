"""`orca show`: a run's summary, findings and filtered timeline, or with --seq one event in full."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

from orca.base.errors import OrcaError, UsageError
from orca.base.globs import selects
from orca.base.words import excerpt
from orca.report import content
from orca.report.attention import AttentionItem, Loop, attention, loops
from orca.report.files import FileChange, Snapshots, event_at, file_change, paths_of, snapshot_path
from orca.report.graph import graph
from orca.report.suspects import ToolStep, steps_of, suspects, windows
from orca.report.timeline import KINDS, EventRow, kind_of, row_of
from orca.report.usage import RunUsage, usage
from orca.trace.events import (
    FsChange,
    FsSnapshot,
    ModelRequest,
    ModelResponse,
    RouteDecision,
    ShellResult,
    ToolCallEvent,
)
from orca.trace.notes import TypedInput
from orca.trace.reader import Event, Trace
from orca.wire.model import Block, Json, Text, Thinking, ToolCall, ToolResult

_WORDS = 1000


class Brief(TypedDict):
    """The first prompt, the model's last text, and the changed files, which are None without snapshots."""

    asked: str
    answered: str
    files: list[FileChange] | None


class Shown(TypedDict):
    """The result of `orca show`. Filters narrow only `events`."""

    runId: str
    adapter: str
    argv: list[str]
    createdAt: str
    durationMs: int
    turns: int
    eventCount: int
    exitCode: int | None
    parentRun: NotRequired[str]
    forkPoint: NotRequired[int]
    forkModel: NotRequired[str]
    attention: list[AttentionItem]
    brief: Brief
    usage: RunUsage
    events: list[EventRow]
    loops: list[Loop]


def show(
    trace: Trace, kinds: Sequence[str] = (), turns: tuple[int, int] | None = None, path: str | None = None
) -> Shown:
    """The run, with the events of these kinds, from the first to the last of `turns`, that concern `path`."""
    manifest, events = trace.manifest, trace.events
    shown = Shown(
        runId=trace.run_id,
        adapter=manifest.adapter.id,
        argv=manifest.argv,
        createdAt=manifest.created_at,
        durationMs=max(events[-1].mono_us - events[0].mono_us, 0) // 1000 if events else 0,
        turns=trace.turns,
        eventCount=len(events),
        exitCode=trace.exit_code,
        attention=attention(trace),
        brief=brief(trace),
        usage=usage(trace),
        events=[row_of(trace, event) for event in _filtered(trace, kinds, turns, path)],
        loops=loops(trace),
    )
    if not kinds and turns is None and path is None:  # a filter may hide the row that another repeats
        repeated = repeats(trace)
        for row in shown["events"]:
            row["routine"] |= row["seq"] in repeated
    if manifest.parent_run is not None:
        shown["parentRun"] = manifest.parent_run
    if manifest.fork_point is not None:
        shown["forkPoint"] = manifest.fork_point
    if manifest.fork_model is not None:
        shown["forkModel"] = manifest.fork_model
    return shown


def _filtered(
    trace: Trace, kinds: Sequence[str], turns: tuple[int, int] | None, path: str | None
) -> list[Event]:
    wanted = {kind.strip().upper() for kind in kinds}
    if unknown := sorted(wanted.difference(KINDS)):
        raise UsageError(f"there is no kind {unknown[0]!r}", f"choose from {', '.join(KINDS).lower()}")
    about = None if path is None else set(_concerning(trace, snapshot_path(trace, path)))
    return [
        event
        for event in trace.events
        if (not wanted or kind_of(event) in wanted)
        and (turns is None or turns[0] <= event.turn <= turns[1])
        and (about is None or event.seq in about)
    ]


def _concerning(trace: Trace, pattern: str) -> Iterator[int]:
    """The changes to a file, folder or glob, and the steps that could have made them or name it."""
    for window in windows(trace):
        for change in window.changes:
            if paths := [path for path in paths_of(file_change(change)) if selects(pattern, path)]:
                yield change.seq
                for suspect in suspects(trace, window, *paths):
                    yield from _events_of(suspect.step)
    for step in steps_of(trace):
        if step.mentions.evidence(trace.manifest.cwd, pattern):
            yield from _events_of(step)


def _events_of(step: ToolStep) -> Iterator[int]:
    shells = (event for command in step.commands for event in (command.exec, command.result))
    return (event.seq for event in (step.event, step.result, *shells) if event)


def brief(trace: Trace) -> Brief:
    """Summarise what was asked, changed and answered."""
    main = content.main_exchanges(trace)
    last = max((reply for _, reply in main if reply), key=lambda reply: reply.seq, default=None)
    return Brief(
        asked=excerpt(content.asked(trace, main[0].request), _WORDS) if main else "",
        answered=excerpt(content.said(trace, last), _WORDS) if last else "",
        files=_net_changes(Snapshots(trace)),
    )


def repeats(trace: Trace) -> set[int]:
    """Find the events whose rows only repeat what a nearby row says, so that they can be hidden."""
    found = {event.seq for event in trace.of(FsSnapshot) if not event.corrected}
    asking = (trace.cause(call, ModelResponse) for call in trace.of(ToolCallEvent))
    found.update(reply.seq for reply in filter(None, asking) if not content.said(trace, reply))
    routes = pairwise(trace.of(RouteDecision))
    found.update(later.seq for earlier, later in routes if later.stored_fields() == earlier.stored_fields())
    if typed := {note.line.strip() for note in trace.of(TypedInput)}:
        prompts = (request for request in trace.of(ModelRequest) if not request.causes)
        found.update(request.seq for request in prompts if content.asked(trace, request) in typed)
    steps = steps_of(trace)
    shells = [e for step in steps for c in step.commands for e in (c.exec, c.result) if e]
    order = sorted({event.seq for event in (*trace.of(ToolCallEvent), *shells)})
    following = dict(pairwise(order))
    for step in steps:
        if isinstance(step.event, ToolCallEvent):
            found.update(_repeats_in(step, following))
    return found


def _repeats_in(step: ToolStep, following: dict[int, int]) -> Iterator[int]:
    ends = [command.result for command in step.commands if command.result]
    if step.result and (not step.failed or any(end.exit_code for end in ends)):
        yield step.result.seq
    if len(step.commands) == len(ends) == 1:
        (command,) = step.commands
        # An exit code can stand alone only directly under its call.
        under = following.get(step.event.seq) == command.exec.seq == ends[0].seq - 1
        if under and command.text.strip() == content.call_field(step.event, content.COMMAND_KEYS).strip():
            yield command.exec.seq


def _net_changes(snapshots: Snapshots) -> list[FileChange] | None:
    if not snapshots.events:
        return None
    first, last = snapshots.events[0], snapshots.events[-1]
    with suppress(OrcaError):
        return snapshots.between(first, last)
    latest: dict[str, FileChange] = {}  # without the files, each path's last change is the best there is
    for change in map(file_change, snapshots.trace.of(FsChange)):
        latest.pop(paths_of(change)[-1], None)
        latest[change["path"]] = change
    return list(latest.values())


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
