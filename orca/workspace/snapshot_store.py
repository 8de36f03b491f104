"""Reads, compares and checks out a run's snapshots, treating them as untrusted input."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.workspace import nofollow
from orca.workspace.changes import PathChange, describe, patches
from orca.workspace.exclusions import is_excluded
from orca.workspace.store.objects import EXECUTABLE, FOLDER, GITLINK, LINK, MIB, Entry, StoreError, parse_id
from orca.workspace.store.reader import ObjectReader
from orca.workspace.store.trees import TreeDifference, Trees, differences
from orca.workspace.store.writer import EXCLUDE

__all__ = ["PathChange", "SnapshotStore", "StoreError"]

MAX_PATCH = 256 * MIB


class SnapshotStore:
    """The store in a run's `fs/` folder, which need not exist. Bad or oversized data raises `StoreError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = ObjectReader(path)
        self.trees = Trees(self.objects)

    def has(self, tree: str) -> bool:
        """Whether the store holds this tree."""
        try:
            self.objects.read(parse_id(tree), "tree")
        except StoreError:
            return False
        return True

    def exclude(self) -> bytes:
        """The ignore rules that came from outside the folder when it was recorded."""
        return nofollow.read_path(self.path, EXCLUDE, MIB) or b""

    def files(self, tree: str) -> Iterator[tuple[str, int, str]]:
        """The path, mode and id of each file and link."""
        for path, (mode, oid) in self.trees.files(self._measured(tree)):
            yield os.fsdecode(path), mode, oid.hex()

    def blob(self, oid: str) -> bytes:
        """A file's content, by its id."""
        return self.objects.read(parse_id(oid), "blob")

    def read(self, tree: str, path: str) -> bytes | None:
        """A file's content or a link's target, or None if the tree has neither at `path`."""
        oid = self._blob_at(tree, path)
        return None if oid is None else self.objects.read(oid, "blob")

    def size(self, tree: str, path: str) -> int | None:
        """The length of what `read` would return."""
        oid = self._blob_at(tree, path)
        return None if oid is None else self.objects.size(oid)

    def _blob_at(self, tree: str, path: str) -> bytes | None:
        mode, oid = FOLDER, parse_id(tree)
        for name in os.fsencode(path).split(b"/"):
            entry = self.trees.entries(oid).get(name) if mode == FOLDER else None
            if entry is None:
                return None
            mode, oid = entry
        return None if mode in (FOLDER, GITLINK) else oid

    def diff(self, a: str | None, b: str) -> list[PathChange]:
        """What changed from tree `a`, or from nothing, to tree `b`."""
        return describe(self.objects, self._differences(self, a, b))

    def differing(self, tree: str, other: "SnapshotStore", other_tree: str) -> list[str]:
        """The paths at which one of these trees differs from a tree of another store."""
        return sorted({os.fsdecode(each.path) for each in self._differences(other, other_tree, tree)})

    def patch(self, a: str | None, b: str, paths: Collection[str] | None = None) -> bytes:
        """The diff from `a` to `b` as a patch for `git apply`, limited to `paths` if they are given."""
        found = self._differences(self, a, b)
        if paths is not None:
            prefixes = tuple(os.fsencode(path).rstrip(b"/") + b"/" for path in paths)
            found = (each for each in found if (each.path + b"/").startswith(prefixes))
        out = bytearray()
        for piece in patches(self.objects, found):
            out += piece
            if len(out) > MAX_PATCH:
                raise OrcaError(f"the patch is larger than {MAX_PATCH // MIB} MiB", "ask for fewer paths")
        return bytes(out)

    def checkout(self, tree: str, empty_dir: Path) -> None:
        """Write a tree into a folder that is empty or does not exist yet."""
        root = self._measured(tree)
        with nofollow.explained("check out the snapshot"):
            empty_dir.mkdir(parents=True, exist_ok=True)
            with nofollow.opened(empty_dir) as folder:
                self._write_tree(folder, root)

    def correct(
        self,
        folder: Path,
        current: "SnapshotStore",
        current_tree: str,
        tree: str,
        only: Collection[str] | None = None,
    ) -> None:
        """Make a live folder, whose snapshot in `current` is `current_tree`, equal to `tree`.

        Files that snapshots leave out, such as ignored ones, are not touched, nor are any but `only`.
        """
        with nofollow.explained("restore the snapshot"), nofollow.opened(folder) as root:
            for path, old, new in self._differences(current, current_tree, tree):
                if only is not None and os.fsdecode(path) not in only:
                    continue
                if any(map(is_excluded, path.split(b"/"))):
                    continue
                parent_path, name = os.path.split(path)
                with nofollow.opened(root, parent_path, create=True) as parent:
                    _clear(parent, name)
                    if new:
                        self._write_file(parent, name, new)
                if old and not new:
                    _prune(root, parent_path)

    def _measured(self, tree: str) -> bytes:
        oid = parse_id(tree)
        self.trees.measure(oid)
        return oid

    def _differences(self, before: "SnapshotStore", a: str | None, b: str) -> Iterator[TreeDifference]:
        return differences(before.trees, before._measured(a) if a else None, self.trees, self._measured(b))

    def _write_tree(self, folder: int, tree: bytes) -> None:
        # Names are created with O_EXCL, so two that collide on a case-insensitive file system are refused.
        for name, entry in self.trees.entries(tree).items():
            if entry[0] == FOLDER:
                os.mkdir(name, dir_fd=folder)
                with nofollow.opened(folder, name) as inner:
                    self._write_tree(inner, entry[1])
            elif entry[0] != GITLINK:
                self._write_file(folder, name, entry)

    def _write_file(self, folder: int, name: bytes, entry: Entry) -> None:
        mode, data = entry[0], self.objects.read(entry[1], "blob")
        if mode == LINK:
            if b"\0" in data:
                raise StoreError("a link's target is malformed")
            os.symlink(data, name, dir_fd=folder)
            return
        with open(nofollow.create_file(folder, name, 0o777 if mode == EXECUTABLE else 0o666), "wb") as file:
            file.write(data)


def _clear(parent: int, name: bytes) -> None:
    """Remove what is at `name`. A folder that still holds files is refused: no snapshot has them."""
    with suppress(NotADirectoryError, FileNotFoundError), nofollow.opened(parent, name) as folder:
        if not all(all(names.values()) for _, _, names in nofollow.walk(folder)):
            problem = f"cannot restore the snapshot: {os.fsdecode(name)} holds ignored files"
            raise OrcaError(problem, "move them away")
    nofollow.remove(parent, name)


def _prune(root: int, path: bytes) -> None:
    """Remove the folders of `path` that are now empty."""
    with suppress(OSError):
        while path:
            path, name = os.path.split(path)
            with nofollow.opened(root, path) as parent:
                os.rmdir(name, dir_fd=parent)
