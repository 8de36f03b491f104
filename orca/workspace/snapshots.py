"""Takes a run's snapshots."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from orca.workspace import cache as scan_cache
from orca.workspace import nofollow
from orca.workspace.changes import PathChange, describe
from orca.workspace.repo.repository import outer_ignores, tracked_paths
from orca.workspace.scan import Scan, ScannedFolder
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.store.objects import EMPTY_TREE
from orca.workspace.store.trees import differences
from orca.workspace.store.writer import StoreWriter, share_identical
from orca.workspace.watcher import Watcher

WORTH_WATCHING = 5000
"""With fewer files than this, a full scan is quicker than the watcher's look at every process."""


@dataclass(frozen=True)
class Snapshot:
    """A snapshot's tree id, its changes since the previous snapshot, and the paths that were skipped."""

    tree: str
    changes: list[PathChange]
    skipped: list[tuple[str, str]]
    """Each path with the reason. A path is listed when it is first skipped, not at every snapshot."""


class Snapshotter:
    """Snapshots `folder` into a new store at `fs_dir`.

    `cache` shares the first snapshot's work between recordings of one folder. `base` is the store and
    tree that the folder was checked out from: its objects are reused, and its paths and ignore rules
    stand in for the project's git, so that the same files give the same tree as when recorded. Without
    `templates`, files such as `.env.example` are left out, as in format 1.
    """

    def __init__(
        self,
        folder: Path,
        fs_dir: Path,
        *,
        cache: bool,
        base: tuple[SnapshotStore, str] | None = None,
        templates: bool = True,
    ) -> None:
        self._templates = templates
        self._folder = folder
        self._cache = cache and base is None
        self._base = base
        exclude = base[0].exclude() if base else outer_ignores(folder)
        self._rules = ((b"", exclude),) if exclude else ()
        with nofollow.explained("write the snapshots"):
            self._store = StoreWriter(fs_dir, exclude)
        self.shadow = SnapshotStore(fs_dir)
        self._first: ScannedFolder | None = None
        self._last = ScannedFolder()
        self._skipped: set[tuple[bytes, str]] = set()
        self._watcher: Watcher | None = None

    def watch(self, least: int = WORTH_WATCHING) -> bool:
        """After the first snapshot of `least` files or more, let later ones skip what has not changed."""
        try:
            if self._last.entries >= least:
                self._watcher = Watcher(self._folder)
                self._watcher.follow(self._last)
        except OSError:
            self._stop_watching()
        return self._watcher is not None

    def take(self, *, full: bool = False) -> Snapshot:
        """Snapshot the folder as it is now, on disk. A `full` snapshot does not rely on the watcher."""
        with nofollow.explained("take a snapshot"):
            if self._first is None:
                scan, found = self._first_scan()
                self._first = self._last = found
            else:
                # A path counts as tracked if the first snapshot has it, because a replay has no index to ask.
                scan, found = self._scan(self._last, self._first.holds, None if full else self._changed())
            tree = found.tree or EMPTY_TREE
            self._store.commit(tree)
        trees = self.shadow.trees
        changes = describe(trees.objects, differences(trees, self._last.tree, trees, tree))
        skipped = [(os.fsdecode(path), why) for path, why in scan.skipped if (path, why) not in self._skipped]
        self._last, self._skipped = found, set(scan.skipped)
        return Snapshot(tree.hex(), changes, skipped)

    def paths(self) -> set[bytes]:
        """The files and links in the latest snapshot."""
        return {prefix + name for prefix, folder in self._last.walk() for name in folder.leaves}

    def close(self) -> None:
        """Free the scan results, and any second copy of a pack. Every snapshot is already on disk."""
        self._stop_watching()
        if self._base:
            share_identical(self._base[0].path, self._store.root)
        elif self._cache:
            scan_cache.drop_unused_packs(self._folder)
        self._first, self._last = None, ScannedFolder()

    def _changed(self) -> set[bytes] | None:
        try:
            return self._watcher.changed_since(self._last) if self._watcher else None
        except OSError:
            self._stop_watching()
            return None

    def _stop_watching(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.close()

    def _scan(
        self, old: ScannedFolder, tracked: Callable[[bytes], bool], changed: set[bytes] | None = None
    ) -> tuple[Scan, ScannedFolder]:
        relist = self._first is None
        scan = Scan(self._store, tracked, relist=relist, templates=self._templates, changed=changed)
        with nofollow.opened(self._folder) as root:
            return scan, scan.folder(root, old, self._rules)

    def _first_scan(self) -> tuple[Scan, ScannedFolder]:
        earlier = scan_cache.load(self._folder) if self._cache else None
        if self._base:
            objects = self._base[0].objects
            earlier = scan_cache.Earlier(ScannedFolder(), objects, objects.opened_packs())
        self._store.start_shared(earlier.packs if earlier else [])
        tracked = functools.cache(lambda: _with_folders(self._tracked()))
        scan, found = self._scan(earlier.scan if earlier else ScannedFolder(), lambda path: path in tracked())
        if earlier:
            self._store.borrow(earlier.objects, earlier.packs, _objects(found))
        if self._store.finish_shared() and self._cache:
            scan_cache.save(self._folder, found, self.shadow.objects)
        return scan, found

    def _tracked(self) -> Iterable[bytes]:
        if self._base is None:
            return tracked_paths(self._folder)
        store, tree = self._base
        return (os.fsencode(path) for path, _, _ in store.files(tree))


def _with_folders(paths: Iterable[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition(b"/")[0]
    return found


def _objects(root: ScannedFolder) -> set[bytes]:
    ids = set()
    for _, folder in root.walk():
        if folder.tree:
            ids.add(folder.tree)
            ids.update([oid for _, oid in folder.leaves.values()])
    return ids
