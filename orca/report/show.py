"""A run at a glance, and the filters that narrow its timeline."""

from collections.abc import Iterator, Sequence
from typing import NotRequired, TypedDict

from orca.base.errors import UsageError
from orca.report.attention import Item, Loop, attention, loops
from orca.report.brief import Brief, brief, repeats
from orca.report.files import file_change, paths_of, selects, snapshot_path
from orca.report.suspects import Step, steps_of, suspects, windows
from orca.report.timeline import KINDS, Row, kind_of, row_of
from orca.report.usage import RunUsage, usage
from orca.trace.reader import Event, Trace


class Shown(TypedDict):
    """Filters narrow `events` only. All else is about the whole run."""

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
    attention: list[Item]
    brief: Brief
    usage: RunUsage
    events: list[Row]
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


def _events_of(step: Step) -> Iterator[int]:
    shells = (event for command in step.commands for event in (command.exec, command.result))
    return (event.seq for event in (step.event, step.result, *shells) if event)
