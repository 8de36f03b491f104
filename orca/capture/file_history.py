"""Snapshot the workdir at the start, at each model request and at the end, and record what changed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from typing import Any, TypeVar

from orca.capture.capture import Capture, CaptureContext
from orca.capture.shells import is_command_running
from orca.record.flow import ModelFlow
from orca.redact.search import ValueSearch
from orca.trace.events import FsChange, FsSnapshot
from orca.trace.notes import FsSkipped, SecretInSnapshot
from orca.workspace.changes import PathChange
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshot, Snapshotter
from orca.workspace.store.objects import parse_id

T = TypeVar("T")
MAX_CHANGE_EVENTS = 2000
"""The most `fs.change` events for one snapshot. Its tree still holds every change."""
MAX_SEARCHED = 1 << 20
"""The largest file that is searched for redacted values."""


class FileCapture(Capture):
    """Takes snapshots one at a time, on a thread of its own."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self.tree = ""
        """The tree of the latest snapshot."""
        self.changes: list[PathChange] = []
        """How it differs from the one before, up to `MAX_CHANGE_EVENTS`."""
        self.after_last: list[Callable[[], Awaitable[None]]] = []
        """What to do once the last snapshot has been taken."""
        self.lock = asyncio.Lock()
        """Held from a scan until its events are written, so that snapshots stand in the order of time."""
        self.requests = 0
        """How many model requests have arrived."""
        self.scan_seconds = 0.0
        """The CPU time of the latest scan."""
        self._latest = ("", Snapshot("", [], []))
        """The tree of the scan before the latest, and the latest scan."""
        self._newly_skipped: list[tuple[str, str]] = []
        self._begun = 0.0
        self._worker = ThreadPoolExecutor(1, "snapshots")
        self._located: set[str] = set()
        self._skipped: set[str] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take the first and the last snapshot."""
        parent, first_tree = self.context.parent, self.context.first_tree
        base = (parent.shadow, first_tree) if parent and first_tree else None
        folder, fs_dir = self.context.folder, self.recorder.writer.dir / "fs"
        templates = parent is None or parent.format > 1
        self._snapshotter = await asyncio.to_thread(
            Snapshotter, folder, fs_dir, cache=base is None, base=base, templates=templates
        )
        with closing(self._snapshotter), self._worker:
            await self.take()
            self._worker.submit(self._snapshotter.watch)  # while the agent starts
            try:
                yield
            finally:
                await self.take(final=True)
                for step in self.after_last:
                    await step()

    @property
    def store(self) -> SnapshotStore:
        """The store that holds this run's snapshots."""
        return self._snapshotter.shadow

    async def before_request(self, flow: ModelFlow) -> None:
        """Take a snapshot, unless one was begun after this request arrived."""
        self.requests += 1
        if self._begun <= flow.started:
            await self.take(lambda: is_command_running(self.context) or self.recorder.reply_pending)

    async def take(
        self, is_busy: Callable[[], bool] = lambda: False, *, final: bool = False, corrected: bool = False
    ) -> None:
        """Snapshot the folder. It is marked unsettled if `is_busy` is true before or after."""
        async with self.lock:
            self._begun = time.monotonic()
            busy, initial = is_busy(), not self.tree
            tree = await self._call(self._scan, final)
            await self._write(
                tree, final=final, corrected=corrected, initial=initial, unsettled=busy or is_busy()
            )

    async def scan(self) -> str:
        """Store the folder's files and return their tree, but write no event. The caller holds `lock`."""
        return await self._call(self._scan)

    async def write_user_edit(self, before: str, after: str) -> None:
        """Write the user's edit between two scans, after the agent's changes up to the first of them."""
        if before != self.tree:
            await self._write(before)
        await self._write(after, by_user=True)

    def _scan(self, full: bool = False) -> str:
        started, before = time.thread_time(), self._latest[1].tree
        snapshot = self._snapshotter.take(full=full)
        self._latest = (before, snapshot)
        self._newly_skipped += snapshot.skipped
        self.scan_seconds = time.thread_time() - started
        return snapshot.tree

    async def _write(self, tree: str, **flags: bool) -> None:
        before, latest = self._latest
        if self.tree in ("", tree):
            changes = []
        elif (before, latest.tree) == (self.tree, tree):
            changes = latest.changes
        else:
            changes = await self._call(self.store.diff, self.tree, tree)
        self.tree, self.changes = tree, changes[:MAX_CHANGE_EVENTS]
        self.recorder.write(FsSnapshot(tree=tree, changes=len(changes), **flags))
        for change in self.changes:
            event = FsChange(
                path=change.path,
                status=change.status,
                insertions=change.insertions,
                deletions=change.deletions,
                old_path=change.old_path,
                eol_only=change.eol_only,
                by_user=flags.get("by_user", False),
            )
            self.recorder.write(event)
        self._report_skipped()
        if changes:
            await self._locate_secrets([change.blob for change in changes if change.blob])

    def paths(self) -> set[bytes]:
        """The files and links in the latest snapshot."""
        return self._snapshotter.paths()

    def outer_ignores(self) -> bytes:
        """The ignore rules that come from outside the folder."""
        return self._snapshotter.shadow.exclude()

    async def differences(self, recorded: SnapshotStore, tree: str) -> list[str]:
        """The paths at which the latest snapshot differs from a recorded tree."""
        if self.tree == tree:
            return []
        return await self._call(differing_paths, self.store, self.tree, recorded, tree)

    async def correct(self, recorded: SnapshotStore, tree: str) -> None:
        """Make the folder equal to a recorded tree."""
        await self._call(recorded.correct, self.context.folder, self.store, self.tree, tree)
        await self.take(corrected=True)

    def _report_skipped(self) -> None:
        skipped, self._newly_skipped = self._newly_skipped, []
        new = [(path, reason) for path, reason in skipped if path not in self._skipped]
        self._skipped.update(path for path, _ in new)
        if new:
            self.recorder.write(FsSkipped(count=len(new), paths=dict(new[:100])))
            others = f", and {len(new) - 1} more" if len(new) > 1 else ""
            self.recorder.warn(f"snapshots leave out {new[0][0]} ({new[0][1]}){others}")

    async def _locate_secrets(self, blobs: list[str]) -> None:
        """Note where a snapshot holds a redacted value anyway, so that a replay can put it back."""
        values, store = self.recorder.redactor.values, self.store
        if wanted := {key: values[key] for key in values if key not in self._located}:
            for note in await self._call(_search, store, blobs[:MAX_CHANGE_EVENTS], wanted):
                self._located.add(note.placeholder)
                self.recorder.write(note)

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)


def differing_paths(one: SnapshotStore, one_tree: str, other: SnapshotStore, other_tree: str) -> list[str]:
    """The paths at which two trees, each in its own store, differ."""
    return sorted({path for path, _, _ in set(one.files(one_tree)) ^ set(other.files(other_tree))})


def _search(store: SnapshotStore, blobs: list[str], wanted: Mapping[str, str]) -> list[SecretInSnapshot]:
    found, search = {}, ValueSearch()
    # In Latin-1, an offset counts bytes.
    keys = {value.encode(errors="replace").decode("latin-1"): key for key, value in wanted.items() if value}
    for value in keys:
        search.add(value)
    for blob in blobs:
        if store.objects.size(parse_id(blob)) <= MAX_SEARCHED:
            content = store.blob(blob).decode("latin-1")
            for start, end in sorted(search.spans(content), reverse=True):
                found[keys[content[start:end]]] = blob, start, end - start
    return [
        SecretInSnapshot(placeholder=key, blob=blob, offset=offset, length=length)
        for key, (blob, offset, length) in found.items()
    ]
