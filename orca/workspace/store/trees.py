"""Walks untrusted git trees, with limits on their expanded size and depth."""

from collections.abc import Iterator
from typing import NamedTuple

from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.store.objects import (
    FOLDER,
    GITLINK,
    MAX_BYTES,
    MAX_ENTRIES,
    MIB,
    Entry,
    StoreError,
    parse_tree,
)
from orca.workspace.store.reader import ObjectReader


class Extent(NamedTuple):
    """A tree's totals when checked out: entries, bytes and depth."""

    entries: int
    size: int
    depth: int


LIMITS = Extent(MAX_ENTRIES, MAX_BYTES, MAX_DEPTH)


class TreeDifference(NamedTuple):
    """A file or link that two trees disagree on. It is None in a tree that lacks it."""

    path: bytes
    old: Entry | None
    new: Entry | None


class Trees:
    """The trees of one store."""

    def __init__(self, objects: ObjectReader, limits: Extent = LIMITS) -> None:
        self.objects = objects
        self._limits = limits
        self._extents: dict[bytes, Extent] = {}
        self._sizes: dict[bytes, int] = {}
        self.distinct_bytes = 0
        """The size of all that has been measured, counting each object once."""

    def entries(self, tree: bytes) -> dict[bytes, Entry]:
        """One tree's entries."""
        return parse_tree(self.objects.read(tree, "tree"))

    def measure(self, tree: bytes, level: int = 0) -> Extent:
        """Refuse a tree that expands past the limits, in time that grows only with its stored size."""
        if tree not in self._extents and level <= self._limits.depth:
            self._extents[tree] = self._add_up(tree, level)
        if tree not in self._extents or level + self._extents[tree].depth > self._limits.depth:
            raise StoreError(f"a tree is nested deeper than {self._limits.depth} folders")
        return self._extents[tree]

    def _add_up(self, tree: bytes, level: int) -> Extent:
        count = size = depth = 0
        self.distinct_bytes += self.objects.size(tree)
        for mode, oid in self.entries(tree).values():
            count += 1
            if mode == FOLDER:
                inner = self.measure(oid, level + 1)
                count, size, depth = count + inner.entries, size + inner.size, max(depth, inner.depth + 1)
            elif mode != GITLINK:
                if oid not in self._sizes:
                    self._sizes[oid] = self.objects.size(oid)
                    self.distinct_bytes += self._sizes[oid]
                size += self._sizes[oid]
            if count > self._limits.entries:
                raise StoreError(f"a tree expands to more than {self._limits.entries:,} entries")
            if size > self._limits.size:
                raise StoreError(f"a tree expands to more than {self._limits.size // MIB:,} MiB")
        return Extent(count, size, depth)

    def files(self, tree: bytes, prefix: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
        """Every file and link of a measured tree. Gitlinks have no content, and are left out."""
        for name, entry in self.entries(tree).items():
            if entry[0] == FOLDER:
                yield from self.files(entry[1], prefix + name + b"/")
            elif entry[0] != GITLINK:
                yield prefix + name, entry


def differences(
    before: Trees, old: bytes | None, after: Trees, new: bytes | None, prefix: bytes = b""
) -> Iterator[TreeDifference]:
    """Where two measured trees differ. A name's removal comes before whatever replaces it."""
    if old == new:
        return
    left, right = before.entries(old) if old else {}, after.entries(new) if new else {}
    for name in sorted({name for name, _ in left.items() ^ right.items()}):
        (old_file, old_tree), (new_file, new_tree) = _split(left.get(name)), _split(right.get(name))
        if old_file:
            yield TreeDifference(prefix + name, old_file, new_file)
        yield from differences(before, old_tree, after, new_tree, prefix + name + b"/")
        if new_file and not old_file:
            yield TreeDifference(prefix + name, None, new_file)


def _split(entry: Entry | None) -> tuple[Entry | None, bytes | None]:
    if entry is None or entry[0] == GITLINK:
        return None, None
    return (None, entry[1]) if entry[0] == FOLDER else (entry, None)
