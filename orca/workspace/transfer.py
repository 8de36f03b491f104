"""Copies, searches and rewrites whole snapshot stores, for export, import and scrub."""

from collections.abc import Callable, Iterable
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.store.objects import (
    FOLDER,
    GITLINK,
    MAX_BYTES,
    MAX_ENTRIES,
    MIB,
    Entry,
    StoreError,
    encode_tree,
    is_safe_name,
    parse_id,
    parse_tree,
)
from orca.workspace.store.trees import Extent, Trees
from orca.workspace.store.writer import StoreWriter

__all__ = ["StoreError", "copy_store", "rewrite_store", "search_store"]

_BASE_LIMITS = Extent(entries=100_000, size=512 * MIB, depth=MAX_DEPTH)
"""The expanded size that any store is allowed. A larger one gets a limit based on its size on disk."""
_EXPANSION = 100
_HISTORY = 8
"""All of a store's distinct objects together may be this many times the size limit for one tree."""


def copy_store(src_fs: Path, dst_fs: Path, trees: Iterable[str]) -> list[str]:
    """Copy the objects reachable from `trees` into a new store. Returns the trees that were found.

    Every object is checked. A decompression bomb is refused before anything is written.
    """
    return list(_Copy(SnapshotStore(src_fs), None).run(dst_fs, trees)[0])


def rewrite_store(
    src_fs: Path, dst_fs: Path, trees: Iterable[str], rewrite: Callable[[bytes], bytes]
) -> dict[str, str]:
    """Like `copy_store`, with every file's content and name passed through `rewrite`.

    Returns the new id of every tree and blob, by its old one.
    """
    return _Copy(SnapshotStore(src_fs), rewrite).run(dst_fs, trees)[1]


def search_store(fs: Path, predicate: Callable[[bytes], bool]) -> list[str]:
    """The objects, referred to or not, whose content or entry names match. Raises if one is unreadable.

    The store's own ignore rules are searched too, and are listed as `info/exclude`.
    """
    store = SnapshotStore(fs)
    found = ["info/exclude"] if (rules := store.exclude()) and predicate(rules) else []
    with nofollow.explained("search the snapshots"):
        for oid in dict.fromkeys(store.objects.ids()):
            kind, data = store.objects.read_any(oid)
            if any(map(predicate, parse_tree(data) if kind == "tree" else [data])):
                found.append(oid.hex())
    return found


class _Copy:
    def __init__(self, source: SnapshotStore, rewrite: Callable[[bytes], bytes] | None) -> None:
        self._source = source
        self._rewrite = rewrite or bytes
        self._limits = _limits(source.objects.stored_bytes())
        self._trees = Trees(source.objects, self._limits)
        self._ids: dict[Entry, bytes] = {}

    def run(self, target: Path, trees: Iterable[str]) -> tuple[list[str], dict[str, str]]:
        held = [tree for tree in dict.fromkeys(trees) if parse_id(tree) in self._source.objects]
        for tree in held:
            self._trees.measure(parse_id(tree))
            if self._trees.distinct_bytes > _HISTORY * self._limits.size:
                raise StoreError("its objects expand out of all proportion to their stored size")
        with nofollow.explained("copy the snapshots"):
            store = StoreWriter(target, self._rewrite(self._source.exclude()))
            for root in [self._copy(store, (FOLDER, parse_id(tree)), b"") for tree in held]:
                store.commit(root)
        return held, {old.hex(): new.hex() for (_, old), new in self._ids.items()}

    def _copy(self, store: StoreWriter, entry: Entry, path: bytes) -> bytes:
        mode, oid = entry
        if mode == GITLINK:
            return oid
        if entry not in self._ids:
            if mode == FOLDER:
                self._ids[entry] = store.put("tree", self._tree(store, oid, path), path)
            else:
                data = self._rewrite(self._source.objects.read(oid, "blob"))
                self._ids[entry] = store.put("blob", data, path)
        return self._ids[entry]

    def _tree(self, store: StoreWriter, oid: bytes, path: bytes) -> bytes:
        entries: dict[bytes, Entry] = {}
        data = self._source.objects.read(oid, "tree")
        old = parse_tree(data)
        for name, entry in old.items():
            renamed = self._rewrite(name)
            if renamed in entries or (renamed != name and not is_safe_name(renamed)):
                raise StoreError("a rewritten file name is unsafe, or the same as another")
            entries[renamed] = (entry[0], self._copy(store, entry, path + b"/" + name))
        return data if entries == old else encode_tree(entries)


def _limits(stored: int) -> Extent:
    entries, size = _BASE_LIMITS.entries + stored, _BASE_LIMITS.size + stored * _EXPANSION
    return Extent(min(entries, MAX_ENTRIES), min(size, MAX_BYTES), MAX_DEPTH)
