"""Writes a bare git repository of snapshots.

New objects go into an open pack that is rewritten whole at each snapshot, so a new version of a file or
tree can be a delta against the last, and a long run leaves a few files and not two for each turn.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from orca.workspace.store.delta import make_delta
from orca.workspace.store.objects import MIB, Kind, object_id
from orca.workspace.store.packs import Pack, PackBuilder, write_whole
from orca.workspace.store.reader import ObjectReader

EXCLUDE = b"info/exclude"
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tautocrlf = false\n[gc]\n\tauto = 0\n"
_PACK_BYTES = 16 * MIB
_PACK_OBJECTS = 4096
_WORTH_LINKING = 64 * 1024
_DELTA_SIZES = range(64, 8 * MIB)
_DELTA_MEMORY = 48 * MIB
_DELTA_DEPTH = 200


class StoreWriter:
    """A new store at `root`. What has been `put` is safe from SIGKILL once `commit` returns."""

    def __init__(self, root: Path, exclude: bytes = b"") -> None:
        self.root = root
        self._folder = root / "objects" / "pack"
        for folder in (root, root / "objects", self._folder, root / "refs", root / "info"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(root / "HEAD", b"ref: refs/heads/main\n")
        write_whole(root / "config", _CONFIG)
        write_whole(root / os.fsdecode(EXCLUDE), exclude)
        self._held: set[bytes] = set()
        self._named: set[bytes] = set()
        self._lent: set[bytes] = set()
        self._start_pack()

    def _start_pack(self) -> None:
        self._pack = PackBuilder()
        self._name = b""
        self._written = 0
        self._latest: dict[tuple[Kind, bytes], tuple[bytes, bytes, int]] = {}
        self._latest_bytes = 0

    def put(self, kind: Kind, data: bytes, path: bytes) -> bytes:
        """Store an object and return its id. `path` says which earlier object it may resemble."""
        oid = object_id(kind, data)
        if oid not in self._held and oid not in self._lent:
            self._add(oid, kind, data, path)
        return oid

    def expect(self, ids: Iterable[bytes]) -> None:
        """Make `put` skip these objects. `borrow` later copies those that are needed from their store."""
        self._lent = set(ids)

    def borrow(self, lender: ObjectReader, packs: Iterable[Pack], needed: set[bytes]) -> None:
        """Take exactly the `needed` objects from another store, sharing packs that hold nothing else."""
        self._lent = set()
        missing = needed - self._held
        for pack in packs:
            if pack.offsets.keys() <= missing and self._link(lender.root, pack):
                self._held.update(pack.offsets)
            elif not missing.isdisjoint(pack.offsets):
                for oid, start, end in pack.whole_entries():
                    if oid in missing:
                        self._make_room()
                        self._pack.add_raw(oid, pack.data[start:end])
                        self._held.add(oid)
            missing.difference_update(pack.offsets.keys() & self._held)
        for oid in missing:
            self._add(oid, *lender.read_any(oid), path=oid)

    def commit(self, tree: bytes) -> None:
        """Put everything on disk, and give `tree` a ref so that `git gc` keeps it."""
        self.flush()
        if tree not in self._named:
            line = f"{tree.hex()} refs/snapshots/{len(self._named):06}\n"
            with open(self.root / "packed-refs", "a", opener=_private) as refs:
                refs.write(line)
            self._named.add(tree)

    def flush(self) -> None:
        """Put every object on disk."""
        if len(self._pack.entries) == self._written:
            return
        replaced, self._name = self._name, self._pack.write(self._folder)
        self._written = len(self._pack.entries)
        if replaced:
            for suffix in (".idx", ".pack"):
                (self._folder / (replaced.decode() + suffix)).unlink()

    def seal(self) -> None:
        """Finish the open pack, so that its files never change and other stores can share them."""
        self.flush()
        self._start_pack()

    def _make_room(self) -> None:
        if len(self._pack.body) > _PACK_BYTES or len(self._pack.entries) >= _PACK_OBJECTS:
            self.seal()

    def _add(self, oid: bytes, kind: Kind, data: bytes, path: bytes) -> None:
        self._make_room()
        base_id, base, depth = self._latest.pop((kind, path), (b"", b"", 0))
        self._latest_bytes -= len(base)
        delta = make_delta(base, data) if base and depth < _DELTA_DEPTH else None
        if delta is None:
            self._pack.add(oid, kind, data)
        else:
            self._pack.add_delta(oid, base_id, delta)
        self._held.add(oid)
        if len(data) in _DELTA_SIZES and self._latest_bytes < _DELTA_MEMORY:
            self._latest[kind, path] = (oid, data, depth + 1 if delta else 0)
            self._latest_bytes += len(data)

    def _link(self, lender: Path, pack: Pack) -> bool:
        return len(pack.data) >= _WORTH_LINKING and link_pack(lender, self.root, pack.name)


def link_pack(source: Path, target: Path, name: bytes) -> bool:
    """Share a pack between two stores. False if it is gone, or they are on different file systems."""
    paths = [f"objects/pack/{os.fsdecode(name)}{suffix}" for suffix in (".pack", ".idx")]
    try:
        for path in paths:
            os.link(source / path, target / path, follow_symlinks=False)
    except OSError:
        for path in paths:
            (target / path).unlink(missing_ok=True)
        return False
    return True


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
