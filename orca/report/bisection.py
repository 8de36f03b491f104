"""The result of `orca bisect`: the snapshots that were tested, and the step at which the result changed."""

from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, TypedDict

from orca.report.blame import Cause, StepDescriber
from orca.report.files import FileChange, Snapshots, paths_of
from orca.report.suspects import windows
from orca.trace.events import FsSnapshot
from orca.trace.reader import Event

if TYPE_CHECKING:
    from orca.runtime.command import CommandResult

_OUTPUT_LINES = 40
_FILES_WEIGHED = 200


class Probe(TypedDict):
    """One run of the command on a snapshot. `exitCode` is None after a time-out; `output` is its end."""

    seq: int
    turn: int
    passed: bool
    exitCode: int | None
    durationMs: int
    output: str


class ChangePoint(TypedDict):
    """The snapshot at which the result changed, and what led to it from the one before."""

    seq: int
    turn: int
    passed: bool
    unsettled: bool
    causes: list[Cause]
    files: list[FileChange]
    patch: str


class Bisection(TypedDict):
    """`states` counts the snapshots that differ from the one before. `step` is None if none was found."""

    runId: str
    verify: str
    states: int
    probes: list[Probe]
    step: ChangePoint | None
    assumesOneChange: bool
    """True if states that could alter the answer were skipped."""


def states_of(snapshots: Snapshots, from_seq: int | None) -> list[FsSnapshot]:
    """List the snapshots to test: the first, and each that changed a file."""
    snapshots.require()
    first = snapshots.events[0] if from_seq is None else snapshots.at(from_seq)
    later = (event for event in snapshots.events if event.seq >= first.seq)
    return [next(same) for _, same in groupby(later, snapshots.tree)]


def bisection(
    snapshots: Snapshots,
    verify: str,
    states: list[FsSnapshot],
    results: Mapping[int, "CommandResult"],
    found: int | None,
) -> Bisection:
    """The report on a search of `states` that ended at the index `found`."""
    probes = [_probe(state, results[state.seq]) for state in states if state.seq in results]
    step = None if found is None else _change_point(snapshots, states[found], not probes[0]["passed"])
    return Bisection(
        runId=snapshots.trace.run_id,
        verify=verify,
        states=len(states),
        probes=probes,
        step=step,
        assumesOneChange=any(state.seq not in results for state in states[:found]),
    )


def _probe(snapshot: Event, ran: "CommandResult") -> Probe:
    return Probe(
        seq=snapshot.seq,
        turn=snapshot.turn,
        passed=ran.exit_code == 0,
        exitCode=ran.exit_code,
        durationMs=ran.duration_ms,
        output="\n".join(ran.output.rstrip().split("\n")[-_OUTPUT_LINES:]),
    )


def _change_point(snapshots: Snapshots, snapshot: FsSnapshot, passed: bool) -> ChangePoint:
    trace = snapshots.trace
    window = next(window for window in windows(trace) if window.snapshot is snapshot)
    assert window.before
    files = snapshots.between(window.before, snapshot)
    paths = [path for file in files[:_FILES_WEIGHED] for path in paths_of(file)]
    patch = snapshots.shadow.patch(snapshots.tree(window.before), snapshots.tree(snapshot))
    return ChangePoint(
        seq=snapshot.seq,
        turn=snapshot.turn,
        passed=passed,
        unsettled=snapshot.unsettled,
        causes=StepDescriber(trace).causes(window, *paths),
        files=files,
        patch=patch.decode(errors="replace"),
    )
