"""A run's files at each step: its snapshots, the changes between them, and a copy of one."""

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

from orca.base.errors import OrcaError
from orca.report import content
from orca.report.suspects import Window
from orca.trace.events import FsChange, FsSnapshot
from orca.trace.reader import Event, Trace, tree_of
from orca.workspace.snapshot_store import PathChange, SnapshotStore


class FileChange(TypedDict):
    """One path's change. `status` is added, modified, deleted or renamed."""

    path: str
    status: str
    insertions: int
    deletions: int
    oldPath: NotRequired[str]


class CheckedOut(TypedDict):
    """The result of `orca checkout`. `seq` is the snapshot that was written out."""

    runId: str
    seq: int
    turn: int
    tree: str
    dir: str
    files: int


class Snapshots:
    """The snapshots of a run. A run can have their events without their files, if those were dropped."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.shadow = SnapshotStore(trace.dir / "fs")
        self.events = trace.of(FsSnapshot)

    def require(self) -> None:
        """Refuse a run that never watched its files."""
        if not self.events:
            hint = "a run that is attached, or recorded with --no-fs, has none; `orca show` lists its calls"
            if self.trace.run_start.mode == "import":
                hint = f"it was read from a log; `orca revive {self.trace.run_id}` makes a recording of it"
            raise OrcaError(f"{self.trace.run_id} has no snapshots of its files", hint)

    @property
    def cut_off(self) -> bool:
        """Whether the run went on past its last snapshot: it was killed, or is still going."""
        return bool(self.events) and not self.events[-1].final and self.trace.exit_code is None

    def blind_spot(self) -> str:
        """Say what is unknown about a run that is `cut_off`."""
        return f"what happened to its files after seq {self.events[-1].seq} is unknown"

    def at(self, seq: int | None) -> FsSnapshot:
        """The last snapshot at or before an event, or the first if that is later. None means the end."""
        self.require()
        if seq is None:
            return self.events[-1]
        event_at(self.trace, seq)
        return next((event for event in reversed(self.events) if event.seq <= seq), self.events[0])

    def held(self, snapshot: Event | None) -> str | None:
        """A snapshot's tree, if the run holds its files."""
        tree = tree_of(snapshot) if snapshot else None
        return tree if tree and self.shadow.has(tree) else None

    def tree(self, snapshot: Event) -> str:
        """A snapshot's tree. Raises OrcaError if the run does not hold its files."""
        if tree := self.held(snapshot):
            return tree
        raise OrcaError(
            f"{self.trace.run_id} does not hold the files of its snapshot at seq {snapshot.seq}",
            "they were dropped or never shared; `orca blame` and `orca show --kind file` still list changes",
        )

    def between(self, before: Event, after: Event) -> list[FileChange]:
        return [file_change(change) for change in self.shadow.diff(self.tree(before), self.tree(after))]

    def changes(self, window: Window) -> list[tuple[Event, FileChange]]:
        """List a window's changes with their events. One that has no event gets the snapshot's."""
        found: list[tuple[Event, FileChange]] = [(event, file_change(event)) for event in window.changes]
        cut = (window.snapshot.changes or 0) > len(found)
        if cut and window.before and self.held(window.before) and self.held(window.snapshot):
            listed = {change["path"] for _, change in found}
            rest = self.between(window.before, window.snapshot)
            found += [(window.snapshot, change) for change in rest if change["path"] not in listed]
        return found

    def patch(self, window: Window, event: Event, change: FileChange) -> str:
        """One change as a diff to read: from the snapshots, or else from its event. It may be empty."""
        before, after = self.held(window.before), self.held(window.snapshot)
        if before and after:
            with suppress(UnicodeEncodeError):  # no file can have such a name
                return self.shadow.patch(before, after, paths_of(change)).decode(errors="replace")
        return content.output(self.trace, event)


def checkout(trace: Trace, seq: int | None, folder: Path) -> CheckedOut:
    """Write the files as they were at an event into a folder that is new or empty."""
    snapshots = Snapshots(trace)
    snapshot = snapshots.at(seq)
    tree = snapshots.tree(snapshot)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OrcaError(f"{folder} is not an empty folder", "name a new folder: checkout overwrites nothing")
    snapshots.shadow.checkout(tree, folder)
    files = sum(1 for _ in snapshots.shadow.files(tree))
    return CheckedOut(
        runId=trace.run_id, seq=snapshot.seq, turn=snapshot.turn, tree=tree, dir=str(folder), files=files
    )


def event_at(trace: Trace, seq: int) -> Event:
    """The event with a seq that the user gave. Raises OrcaError if there is none."""
    if event := trace.event(seq):
        return event
    raise OrcaError(f"{trace.run_id} has no event {seq}", "`orca show --all` lists them by SEQ")


def snapshot_path(trace: Trace, path: str) -> str:
    """A path as a user typed it, spelled as snapshots spell it."""
    return content.relative(trace, posixpath.normpath(path))


def paths_of(change: FileChange) -> list[str]:
    """Its path, and its old one if it is a rename."""
    return [change["path"], *([change["oldPath"]] if "oldPath" in change else [])]


def file_change(change: FsChange | PathChange) -> FileChange:
    """A change from an event, or from comparing two snapshots, as reports give it."""
    found = FileChange(
        path=change.path,
        status=change.status or "changed",
        insertions=change.insertions,
        deletions=change.deletions,
    )
    if change.old_path:
        found["oldPath"] = change.old_path
    return found
