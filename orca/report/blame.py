"""Find the step behind a change: to one file (`orca blame`), or to a check's result (`orca bisect`)."""

import difflib
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, TypedDict

from orca.base.errors import OrcaError
from orca.base.words import excerpt, some
from orca.report import content
from orca.report.files import FileChange, Snapshots, paths_of, snapshot_path
from orca.report.suspects import Window, summary, suspects, windows
from orca.trace.events import FsSnapshot, ModelResponse, ToolCallEvent
from orca.trace.reader import Event, Trace
from orca.wire.model import Thinking

if TYPE_CHECKING:
    from orca.runtime.command import CommandResult

_LOOK_BACK = 10
_SAID = 2000
_seq = attrgetter("seq")
_OUTPUT_LINES = 40
_FILES_WEIGHED = 200


class Said(TypedDict):
    """The model's last text before a call. `reasoning` is True if the reply had only reasoning to quote."""

    seq: int
    turn: int
    text: str
    reasoning: bool


class Cause(TypedDict):
    """A tool call, or a command that no call asked for, in which case `tool` is None."""

    seq: int
    turn: int
    tool: str | None
    summary: str
    commands: list[str]
    evidence: str
    said: Said | None


class Blamed(FileChange):
    """`causes` holds every step that could have written the file, the likeliest first.

    An `unsettled` snapshot was taken while something ran. A `corrected` one is orca's own work, in a fork.
    A change `byUser` came from outside the sandbox, and has no causes.
    """

    seq: int
    turn: int
    causes: list[Cause]
    unsettled: bool
    corrected: bool
    byUser: bool
    patch: str


class BlameReport(TypedDict):
    """The changes, oldest first. In a run that was `cutOff`, there may have been later ones."""

    runId: str
    path: str
    changes: list[Blamed]
    cutOff: bool


def blame(trace: Trace, path: str) -> BlameReport:
    """Follow a file through a run, and back through its renames."""
    snapshots, path = Snapshots(trace), snapshot_path(trace, path)
    snapshots.require()
    history = [(window, *change) for window in windows(trace) for change in snapshots.changes(window)]
    describer, names, found = StepDescriber(trace), {path}, []
    for window, event, change in reversed(history):
        if names.intersection(paths_of(change)):
            names.update(paths_of(change)[1:])
            blamed = Blamed(
                **change,
                seq=event.seq,
                turn=event.turn,
                causes=describer.causes(window, *paths_of(change)),
                unsettled=window.snapshot.unsettled,
                corrected=window.snapshot.corrected,
                byUser=window.snapshot.by_user,
                patch=snapshots.patch(window, event, change),
            )
            found.append(blamed)
    if not found:
        _check_known(snapshots, path, [change["path"] for _, _, change in history])
    return BlameReport(runId=trace.run_id, path=path, changes=found[::-1], cutOff=snapshots.cut_off)


class StepDescriber:
    """Describes a run's steps, as blame and bisect report them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._replies: dict[str, list[ModelResponse]] = defaultdict(list)
        """By the subagent that got them, in order."""
        for request, reply in trace.exchanges():
            if reply and not request.side:
                insort(self._replies[request.agent_id], reply, key=_seq)

    def causes(self, window: Window, *paths: str) -> list[Cause]:
        """The steps that could have changed these paths."""
        return [
            Cause(
                seq=step.event.seq,
                turn=step.event.turn,
                tool=step.event.name or "tool" if isinstance(step.event, ToolCallEvent) else None,
                summary=excerpt(summary(self._trace, step)),
                commands=[command.text for command in step.commands],
                evidence=evidence,
                said=self.said_before(step.event),
            )
            for step, evidence in suspects(self._trace, window, *paths)
        ]

    def said_before(self, event: Event) -> Said | None:
        """What the model last said, up to the reply that led to an event."""
        trace = self._trace
        replies = self._replies[content.subagent_of(trace, event)]
        end = bisect_right(replies, (trace.cause(event, ModelResponse) or event).seq, key=_seq)
        for reply in replies[:end][::-1][:_LOOK_BACK]:
            words = content.said(trace, reply)
            if text := words or content.said(trace, reply, Thinking):
                return Said(seq=reply.seq, turn=reply.turn, text=excerpt(text, _SAID), reasoning=not words)
        return None


def _check_known(snapshots: Snapshots, path: str, changed: list[str]) -> None:
    """Raise if no snapshot has the path, so that a typo is not reported as "never changed"."""
    run_id, tree = snapshots.trace.run_id, snapshots.held(snapshots.events[0])
    files = [name for name, _, _ in snapshots.shadow.files(tree)] if tree else []
    if path in files:
        return
    if inside := [
        name for name in dict.fromkeys(changed + files) if path == "." or name.startswith(f"{path}/")
    ]:
        raise OrcaError(f"{path} is a folder", f"name one file, such as {some(inside)}")
    names = [*changed, *files][:20_000]
    near = [name for name in names if name.endswith(f"/{path}")] or difflib.get_close_matches(path, names, 1)
    guess = f"did you mean {near[0]}?" if near else None
    if not tree:
        hint = guess or "the run does not hold its files, so it cannot tell whether there was such a file"
        raise OrcaError(f"{run_id} records no change to {path}", hint)
    hint = guess or "snapshots leave out ignored, dependency and secret files"
    raise OrcaError(f"no snapshot of {run_id} has a file {path}", hint)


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
    byUser: bool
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
        byUser=snapshot.by_user,
        causes=StepDescriber(trace).causes(window, *paths),
        files=files,
        patch=patch.decode(errors="replace"),
    )
