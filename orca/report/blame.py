"""Each change to one file, with the calls that could have made it and what the model said before them."""

import difflib
from typing import TypedDict

from orca.errors import OrcaError
from orca.report import content
from orca.report.files import FileChange, Snapshots, paths_of, snapshot_path
from orca.report.suspects import Step, Window, summary, suspects, windows
from orca.report.words import excerpt, some
from orca.trace.reader import Event, Trace
from orca.wire.model import Thinking

_LOOK_BACK = 10
_SAID = 2000


class Said(TypedDict):
    """The model's last words before a call. They are its `reasoning` if the reply had no others."""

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
    """

    seq: int
    turn: int
    causes: list[Cause]
    unsettled: bool
    corrected: bool
    patch: str


class Blame(TypedDict):
    """The changes, oldest first. There are none if the file never changed."""

    runId: str
    path: str
    changes: list[Blamed]


def blame(trace: Trace, path: str) -> Blame:
    """Follow a file through a run, and back through its renames."""
    snapshots, path = Snapshots(trace), snapshot_path(trace, path)
    snapshots.require()
    history = [(window, *change) for window in windows(trace) for change in snapshots.changes(window)]
    names, found = {path}, []
    for window, event, change in reversed(history):
        if names.intersection(paths_of(change)):
            names.update(paths_of(change)[1:])
            found.append(_blamed(snapshots, window, event, change))
    if not found:
        _check_known(snapshots, path, [change["path"] for _, _, change in history])
    return Blame(runId=trace.run_id, path=path, changes=found[::-1])


def cause(trace: Trace, step: Step, evidence: str = "") -> Cause:
    """A step, as blame and bisect report it."""
    event = step.event
    return Cause(
        seq=event.seq,
        turn=event.turn,
        tool=event.text("name", "tool") if event.type == "tool.call" else None,
        summary=excerpt(summary(trace, step)),
        commands=[command.text for command in step.commands],
        evidence=evidence,
        said=_said_before(trace, event),
    )


def _blamed(snapshots: Snapshots, window: Window, event: Event, change: FileChange) -> Blamed:
    trace = snapshots.trace
    return Blamed(
        **change,
        seq=event.seq,
        turn=event.turn,
        causes=[cause(trace, *suspect) for suspect in suspects(trace, window, *paths_of(change))],
        unsettled=window.snapshot.flag("unsettled"),
        corrected=window.snapshot.flag("corrected"),
        patch=snapshots.patch(window, event, change),
    )


def _said_before(trace: Trace, event: Event) -> Said | None:
    own = content.cause_of(trace, event, "model.response")
    last = own.seq if own else event.seq
    replies = [reply for request, reply in trace.exchanges() if reply and not request.flag("side")]
    for response in sorted((r for r in replies if r.seq <= last), key=lambda r: -r.seq)[:_LOOK_BACK]:
        words, parsed = content.said(trace, response), content.reply(trace, response)
        thoughts = " ".join(b.text for b in parsed.blocks if isinstance(b, Thinking)) if parsed else ""
        if text := words or thoughts.strip():
            return Said(seq=response.seq, turn=response.turn, text=excerpt(text, _SAID), reasoning=not words)
    return None


def _check_known(snapshots: Snapshots, path: str, changed: list[str]) -> None:
    """A slip of the hand must not read as "never changed"."""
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
