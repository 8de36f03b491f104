"""`orca diff`: what one run changed, or how two runs differ."""

from collections.abc import Iterator, Sequence
from itertools import product, starmap, zip_longest
from typing import NamedTuple, TypedDict

from orca.base.errors import UsageError
from orca.base.globs import selects
from orca.base.words import excerpt
from orca.report import content
from orca.report.files import FileChange, Snapshots, paths_of, snapshot_path
from orca.report.timeline import EventRow, row_of
from orca.report.usage import RunUsage, usage
from orca.trace.events import ModelRequest, ModelResponse, ToolCallEvent
from orca.trace.reader import Event, Trace
from orca.wire.model import Json


class Patch(TypedDict):
    """The changes between two snapshots. `patch.encode(errors="surrogateescape")` gives its exact bytes."""

    runId: str
    fromSeq: int
    toSeq: int
    files: list[FileChange]
    patch: str


class Side(TypedDict):
    """One of two compared runs. `partsAt` is its first prompt, reply or call that the other run lacks."""

    runId: str
    model: str
    turns: int
    exitCode: int | None
    usage: RunUsage
    partsAt: EventRow | None


class FileDifference(TypedDict):
    """A path that ends differently, and what each run did to it. None means nothing."""

    path: str
    a: FileChange | None
    b: FileChange | None


class RunDiff(TypedDict):
    """Two runs side by side. `sameStart` and `files` are None unless both runs hold their snapshots."""

    a: Side
    b: Side
    sharedMoves: int
    sameStart: bool | None
    files: list[FileDifference] | None


class _Move(NamedTuple):
    event: Event
    substance: Json


def patch(
    trace: Trace, from_seq: int | None = None, to: int | None = None, paths: Sequence[str] = ()
) -> Patch:
    """Diff two snapshots of a run: by default, the first and the last."""
    snapshots = Snapshots(trace)
    after = snapshots.at(to)
    before = snapshots.events[0] if from_seq is None else snapshots.at(from_seq)
    if before.seq > after.seq:
        raise UsageError(f"--from {from_seq} is later than --to {to}", "swap them, and use `git apply -R`")
    files, wanted = snapshots.between(before, after), None
    patterns = [snapshot_path(trace, path) for path in paths]
    if patterns and "." not in patterns:
        files = [file for file in files if any(starmap(selects, product(patterns, paths_of(file))))]
        wanted = [path for file in files for path in paths_of(file)]
    data = snapshots.shadow.patch(snapshots.tree(before), snapshots.tree(after), wanted)
    text = data.decode(errors="surrogateescape")
    return Patch(runId=trace.run_id, fromSeq=before.seq, toSeq=after.seq, files=files, patch=text)


def contrast(a: Trace, b: Trace) -> RunDiff:
    """Compare two runs: where they first differ, and how their final files and cost differ."""
    shared = 0
    parting: tuple[_Move | None, _Move | None] = (None, None)
    for pair in zip_longest(_moves(a), _moves(b)):
        if None in pair or pair[0].substance != pair[1].substance:
            parting = pair
            break
        shared += 1
    same_start, files = _files(Snapshots(a), Snapshots(b))
    return RunDiff(
        a=_side(a, parting[0]), b=_side(b, parting[1]), sharedMoves=shared, sameStart=same_start, files=files
    )


def _moves(trace: Trace) -> Iterator[_Move]:
    """Yield what two runs are compared by: prompts, replies and calls. Ids and tool output always differ."""
    side = {event.seq for pair in trace.exchanges() if pair.request.side for event in pair if event}
    previous = None
    for event in trace.of(ModelRequest, ModelResponse, ToolCallEvent):
        if side.intersection([event.seq, *event.causes]):
            continue
        if isinstance(event, ToolCallEvent):
            yield _Move(event, (event.name, event.arguments))
        elif isinstance(event, ModelResponse):
            if words := content.said(trace, event):
                yield _Move(event, ("reply", words))
        elif isinstance(event, ModelRequest) and not event.causes:
            words = content.asked(trace, event)
            if words and words != previous:  # a retry is no new move
                previous = words
                yield _Move(event, ("prompt", words))


def _side(trace: Trace, move: _Move | None) -> Side:
    return Side(
        runId=trace.run_id,
        model=excerpt(content.model_of_run(trace)),
        turns=trace.turns,
        exitCode=trace.exit_code,
        usage=usage(trace),
        partsAt=row_of(trace, move.event) if move else None,
    )


def _files(a: Snapshots, b: Snapshots) -> tuple[bool | None, list[FileDifference] | None]:
    if not all(run.events and run.held(run.events[0]) and run.held(run.events[-1]) for run in (a, b)):
        return None, None
    in_a, in_b = (
        {path: file for file in run.between(run.events[0], run.events[-1]) for path in paths_of(file)}
        for run in (a, b)
    )
    paths = a.shadow.differing(a.tree(a.events[-1]), b.shadow, b.tree(b.events[-1]))
    files = [FileDifference(path=path, a=in_a.get(path), b=in_b.get(path)) for path in paths]
    return a.tree(a.events[0]) == b.tree(b.events[0]), files
