"""Writes a bare git repository of snapshots.

New objects go into an open pack that is rewritten whole at each snapshot, so a new version of a file or
tree can be a delta against the last, and a long run leaves a few files and not two for each turn.

The first snapshot goes into many small packs instead. A later run links each pack that it needs all of, so
an edit costs it one small pack, and no run ever holds an object that only another one had. Its trees
go last, because an edit changes every tree above it, and each would otherwise spoil a pack of files.
"""

import filecmp
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from orca.workspace.store.delta import make_delta
from orca.workspace.store.objects import MIB, Kind, object_id
from orca.workspace.store.packs import Pack, PackBuilder, write_whole
from orca.workspace.store.reader import ObjectReader

EXCLUDE = b"info/exclude"
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tautocrlf = false\n[gc]\n\tauto = 0\n"
_PACK_BYTES = 16 * MIB
_PACK_OBJECTS = 4096
_PACKS = "objects/pack"
_WORTH_LINKING = 16 * 1024
_SMALL_PACK, _SHARE_OF_PACK = 24 * 1024, 64
"""A shared pack is full at this size, or at this fraction of all that came before it, whichever is more."""
_MAX_LINKED_PACKS, _MAX_SMALL_PACKS = 400, 600
_LARGE = 128 * 1024
_CHAIN = 1024 * MIB
"""The most bytes that reading a large file's latest version may have to rebuild."""
_DELTA_SIZES = range(64, _PACK_BYTES)
_DELTA_MEMORY = 48 * MIB
_DELTA_DEPTH = 200


class StoreWriter:
    """A new store at `root`. What has been `put` is safe from SIGKILL once `commit` returns."""

    def __init__(self, root: Path, exclude: bytes = b"") -> None:
        self.root = root
        self._folder = root / _PACKS
        for folder in (root, root / "objects", self._folder, root / "refs", root / "info"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(root / "HEAD", b"ref: refs/heads/main\n")
        write_whole(root / "config", _CONFIG)
        write_whole(root / os.fsdecode(EXCLUDE), exclude)
        self._held: set[bytes] = set()
        self._named: set[bytes] = set()
        self._lent: set[bytes] = set()
        self._reader = ObjectReader(root)
        self._depths: Counter[bytes] = Counter()
        self._packs = 0
        self._shared_bytes: int | None = None
        self._late_trees: list[tuple[bytes, bytes]] = []
        self._start_pack()

    def _start_pack(self) -> None:
        self._pack = PackBuilder()
        self._name = b""
        self._written = 0
        self._latest: dict[tuple[Kind, bytes], tuple[bytes, bytes, int]] = {}
        self._latest_bytes = 0

    def put(self, kind: Kind, data: bytes, path: bytes, previous: bytes | None = None) -> bytes:
        """Store an object and return its id. It may resemble the last at `path`, or the one `previous`."""
        oid = object_id(kind, data)
        if oid not in self._held and oid not in self._lent and not self._extend(previous, oid, data):
            self._add(oid, kind, data, path)
        return oid

    def start_shared(self, lent: Collection[Pack]) -> None:
        """Start writing small packs, for other stores to link. `put` skips the objects of `lent`."""
        self._lent = {oid for pack in lent for oid in pack.offsets}
        self._shared_bytes = sum(len(pack.data) for pack in lent)

    def borrow(self, lender: ObjectReader, packs: Iterable[Pack], needed: set[bytes]) -> None:
        """Take exactly the `needed` objects from another store, linking the packs that hold nothing else."""
        self._lent = set()
        missing, unlinked = needed - self._held, []
        for pack in sorted(packs, key=lambda pack: -len(pack.data)):
            if pack.offsets.keys() <= missing and self._link(lender.root, pack):
                self._held.update(pack.offsets)
                missing.difference_update(pack.offsets)
            else:
                unlinked.append(pack)
        for pack in unlinked:
            for oid, start, end in () if missing.isdisjoint(pack.offsets) else pack.entries():
                if oid in missing and pack.header(start).kind == "blob":
                    self._make_room(end - start)
                    self._pack.add_raw(oid, pack.pieces(start, end))
                    self._held.add(oid)
                    missing.remove(oid)
        for oid in sorted(missing):
            self._add(oid, *lender.read_any(oid), path=oid)

    def finish_shared(self) -> bool:
        """Go back to large packs. Returns whether this store has enough in it to be worth sharing."""
        if len(self._pack.body) >= _WORTH_LINKING:
            self.seal()
        for oid, data in self._late_trees:
            self._make_room(len(data))
            self._pack.add(oid, "tree", data)
        self._late_trees = []
        is_worth_it = bool(self._packs) or len(self._pack.body) >= _WORTH_LINKING
        if is_worth_it:
            self.seal()
        self._shared_bytes = None
        return is_worth_it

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
            self._remove(replaced)

    def seal(self) -> None:
        """Finish the open pack, so that its files never change and other stores can share them."""
        self.flush()
        self._packs += bool(self._written)
        self._start_pack()

    def _make_room(self, size: int) -> None:
        """Seal the open pack if it is full. While packs are shared, a large object also starts its own."""
        filled = len(self._pack.body)
        if self._shared_bytes is None or self._packs >= _MAX_SMALL_PACKS:
            if filled > _PACK_BYTES or len(self._pack.entries) >= _PACK_OBJECTS:
                self.seal()
        elif filled and max(filled, size // 4) >= max(_SMALL_PACK, self._shared_bytes // _SHARE_OF_PACK):
            self._shared_bytes += filled
            self.seal()

    def _extend(self, previous: bytes | None, oid: bytes, data: bytes) -> bool:
        """Store a large file as a delta, by replacing the sealed pack that has its previous version.

        Git wants a delta in the same pack as its base. The pack is only replaced in this store.
        """
        if previous is None or len(data) < _LARGE:
            return False
        if previous not in self._held or previous in self._pack.entries:
            return False
        pack = next(pack for pack in self._reader.packs() if previous in pack.offsets)
        if len(pack.data) > 2 * len(data) or self._depths[previous] >= min(_DELTA_DEPTH, _CHAIN // len(data)):
            return False
        if (delta := make_delta(self._reader.read(previous, "blob"), data)) is None:
            return False
        longer = PackBuilder()
        for each, start, end in pack.entries():
            longer.add_raw(each, pack.pieces(start, end))
        longer.add_delta(oid, previous, delta)
        longer.write(self._folder)
        self._remove(pack.name)
        self._held.add(oid)
        self._depths[oid] = self._depths[previous] + 1
        return True

    def _remove(self, name: bytes) -> None:
        for suffix in (".idx", ".pack"):
            (self._folder / (name.decode() + suffix)).unlink()

    def _add(self, oid: bytes, kind: Kind, data: bytes, path: bytes) -> None:
        if kind == "tree" and self._shared_bytes is not None:
            self._late_trees.append((oid, data))
            self._held.add(oid)
            return
        self._make_room(len(data))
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
        is_worth_it = len(pack.data) >= _WORTH_LINKING and self._packs < _MAX_LINKED_PACKS
        is_linked = is_worth_it and link_pack(lender, self.root, pack.name)
        self._packs += is_linked
        return is_linked


def link_pack(source: Path, target: Path, name: bytes) -> bool:
    """Share a pack between two stores. False if it is gone, or they are on different file systems."""
    paths = [f"{_PACKS}/{os.fsdecode(name)}{suffix}" for suffix in (".pack", ".idx")]
    try:
        for path in paths:
            _link(f"{source}/{path}", f"{target}/{path}")
    except OSError:
        for path in paths:
            (target / path).unlink(missing_ok=True)
        return False
    return True


def share_identical(source: Path, target: Path) -> None:
    """Replace each pack file of `target` by a link, if `source` has the same name with the same bytes."""
    with suppress(OSError):
        for name in os.listdir(target / _PACKS):
            theirs, ours = f"{source}/{_PACKS}/{name}", f"{target}/{_PACKS}/{name}"
            with suppress(OSError):
                is_copy = os.lstat(ours).st_nlink == 1 and stat.S_ISREG(os.lstat(theirs).st_mode)
                if is_copy and filecmp.cmp(theirs, ours, shallow=False):
                    _link(theirs, ours)


def _link(source: str, target: str) -> None:
    """Make `target` a hard link to `source`. A file that it replaces is never missing in between."""
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        if not os.path.samestat(os.lstat(source), os.lstat(target)):
            draft = f"{os.path.dirname(target)}/tmp_{os.urandom(8).hex()}"
            os.link(source, draft, follow_symlinks=False)
            os.replace(draft, target)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
