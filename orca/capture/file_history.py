"""The workdir's history as events: snapshots, their changes, and where they hold a redacted value."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshot, Snapshotter

if TYPE_CHECKING:
    from orca.record.recorder import Recorder

T = TypeVar("T")
MAX_CHANGE_EVENTS = 2000
"""For one snapshot. The trees hold every change regardless."""
MAX_SEARCHED = 1 << 20


class FileHistory:
    """Takes snapshots on a thread of its own, one at a time, and writes them down."""

    def __init__(self, recorder: "Recorder", folder: Path, snapshotter: Snapshotter) -> None:
        self.tree: str | None = None
        self.begun = 0.0
        """When the last snapshot began, by the monotonic clock."""
        self._recorder = recorder
        self._folder = folder
        self._snapshotter = snapshotter
        self._worker = ThreadPoolExecutor(1, "snapshots")
        self._located: set[str] = set()
        self._skipped: set[str] = set()

    async def take(self, is_busy: Callable[[], bool] = lambda: False, **attrs: Any) -> None:
        """Snapshot the folder. If `is_busy` before or after, something may have been writing to it."""
        self.begun = time.monotonic()
        busy, initial = is_busy(), self.tree is None
        snapshot = await self._call(self._snapshotter.take)
        self.tree = snapshot.tree
        changes = [] if initial else snapshot.changes
        attrs |= {"initial": True} if initial else {}
        attrs |= {"unsettled": True} if busy or is_busy() else {}
        self._recorder.event(
            "fs.snapshot", "orca", attrs={"tree": self.tree, "changes": len(changes), **attrs}
        )
        for change in changes[:MAX_CHANGE_EVENTS]:
            facts = {"path": change.path, "status": change.status}
            counts = {"insertions": change.insertions, "deletions": change.deletions}
            extras = {"old_path": change.old_path, "eol_only": change.eol_only}
            self._recorder.event(
                "fs.change", "orca", attrs=facts | counts | {k: v for k, v in extras.items() if v}
            )
        self._report_skipped(snapshot)
        if changes:
            await self._locate_secrets([change.blob for change in changes if change.blob])

    async def differences(self, recorded: SnapshotStore, tree: str) -> list[str]:
        """The paths at which the last snapshot differs from a recorded tree."""
        if self.tree is None or self.tree == tree:
            return []
        return await self._call(differing_paths, self._snapshotter.shadow, self.tree, recorded, tree)

    async def correct(self, recorded: SnapshotStore, tree: str) -> None:
        """Make the folder equal to a recorded tree."""
        if self.tree is not None:
            await self._call(recorded.correct, self._folder, self._snapshotter.shadow, self.tree, tree)
            await self.take(corrected=True)

    def close(self) -> None:
        """Wait for a snapshot that is under way, and close the store."""
        self._worker.shutdown()
        self._snapshotter.close()

    def _report_skipped(self, snapshot: Snapshot) -> None:
        new = [(path, reason) for path, reason in snapshot.skipped if path not in self._skipped]
        self._skipped.update(path for path, _ in new)
        if new:
            self._recorder.note("fs_skipped", count=len(new), paths=dict(new[:100]))
            others = f", and {len(new) - 1} more" if len(new) > 1 else ""
            self._recorder.warn(f"snapshots leave out {new[0][0]} ({new[0][1]}){others}")

    async def _locate_secrets(self, blobs: list[str]) -> None:
        """A value that a snapshot holds anyway can be put back into a replayed reply, so note where it is."""
        values = self._recorder.redactor.values
        if wanted := {
            key: value.encode(errors="replace") for key, value in values.items() if key not in self._located
        }:
            for place in await self._call(
                _search, self._snapshotter.shadow, blobs[:MAX_CHANGE_EVENTS], wanted
            ):
                self._located.add(place["placeholder"])
                self._recorder.note("secret_in_snapshot", **place)

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)


def differing_paths(one: SnapshotStore, one_tree: str, other: SnapshotStore, other_tree: str) -> list[str]:
    """The paths at which two trees, each in its own store, differ."""
    return sorted({path for path, _, _ in set(one.files(one_tree)) ^ set(other.files(other_tree))})


def _search(shadow: SnapshotStore, blobs: list[str], wanted: Mapping[str, bytes]) -> list[dict[str, Any]]:
    places = {}
    for blob in blobs:
        if len(content := shadow.blob(blob)) <= MAX_SEARCHED:
            for placeholder, value in wanted.items():
                if (offset := content.find(value)) >= 0:
                    places[placeholder] = {"blob": blob, "offset": offset, "length": len(value)}
    return [{"placeholder": placeholder, **place} for placeholder, place in places.items()]
