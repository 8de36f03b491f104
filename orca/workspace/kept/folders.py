"""Folders as they are stored in chunks, with modes and times. They are read as untrusted input.

A stored folder is one chunk of JSON that maps each name to an `Item`. In the top folder of a set, a name
may be a path of several parts.
"""

import json
import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from orca.workspace import nofollow
from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.store.chunks import COARSE, ChunkStore, cut
from orca.workspace.store.objects import MAX_BYTES, MIB, StoreError, is_safe_name

_MAX_PARTS = 4_000_000
_MAX_TARGET = 4096
_FREE_BYTES, _EXPANSION = 512 * MIB, 100


class Item(NamedTuple):
    """A file, link or folder. `chunks` hold the file's content, the link's target, or the stored folder."""

    mode: int
    mtime_ns: int
    size: int
    chunks: tuple[str, ...]


class Totals(NamedTuple):
    """What a stored folder expands to. `parts` counts names and chunks, and so the work of restoring it."""

    files: int
    size: int
    parts: int


Change = Callable[[bytes, bytes, Item], tuple[bytes, Item] | None]
"""Given a name, its path and its item, returns the name and item to store, or None to leave it out."""


def is_storable(name: bytes) -> bool:
    """Whether a stored folder may hold this name. It holds no repository and no store of runs."""
    return is_safe_name(name) and name.lower() != b".orca"


class StoredFolders:
    """Reads and writes the folders of one chunk store."""

    def __init__(self, chunks: ChunkStore) -> None:
        self.chunks = chunks
        self._items: dict[str, dict[bytes, Item]] = {}
        self._totals: dict[str, Totals] = {}

    def put_folder(self, items: Mapping[bytes, Item]) -> str:
        """Store a folder, and return its id."""
        named = {os.fsdecode(name): items[name] for name in sorted(items)}
        return self.chunks.put(json.dumps(named, separators=(",", ":")).encode())

    def put_file(self, mode: int, mtime_ns: int, pieces: Iterable[bytes], window: int = COARSE) -> Item:
        """Store a file's content or a link's target."""
        size, chunks = 0, []
        for chunk in cut(pieces, window):
            size += len(chunk)
            chunks.append(self.chunks.put(chunk))
        return Item(mode, mtime_ns, size, tuple(chunks))

    def items(self, folder: str) -> dict[bytes, Item]:
        """A stored folder's items, by name."""
        if folder not in self._items:
            try:
                named = json.loads(self.chunks.read(folder))
                self._items[folder] = dict(_checked(name, *fields) for name, fields in named.items())
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                raise StoreError("a kept folder is malformed") from error
        return self._items[folder]

    def content(self, item: Item) -> Iterator[bytes]:
        """The content of a file or link, in pieces."""
        left = item.size
        for chunk in item.chunks:
            data = self.chunks.read(chunk)
            if (left := left - len(data)) < 0:
                raise StoreError("a kept file is larger than its folder says")
            yield data

    def measure(self, folder: str, depth: int = 0) -> Totals:
        """Add up a folder, in time that grows only with its stored size. Refuses one past the limits."""
        if depth > MAX_DEPTH + 1:
            raise StoreError(f"a kept folder is nested deeper than {MAX_DEPTH} folders")
        if folder not in self._totals:
            files = size = parts = 0
            for name, item in self.items(folder).items():
                is_folder = stat.S_ISDIR(item.mode)
                inner = self.measure(item.chunks[0], depth + 1) if is_folder else Totals(1, item.size, 0)
                files, size = files + inner.files, size + inner.size
                parts += 1 + name.count(b"/") + len(item.chunks) + inner.parts
            if parts > _MAX_PARTS:
                raise StoreError(f"a kept folder expands to more than {_MAX_PARTS:,} names and chunks")
            self._totals[folder] = Totals(files, size, parts)
        return self._totals[folder]

    def refuse_bombs(self, folders: Iterable[str]) -> None:
        """Refuse folders that someone else stored, if they expand far beyond their size on disk."""
        size = sum(self.measure(folder).size for folder in folders)
        if size > min(_FREE_BYTES + _EXPANSION * self.chunks.stored_bytes(), MAX_BYTES):
            raise StoreError("its kept files expand past 8 GiB, or out of all proportion to their size")

    def walk(self, folder: str, prefix: bytes = b"") -> Iterator[tuple[bytes, Item]]:
        """Every item below a measured folder, with its path."""
        for name, item in self.items(folder).items():
            yield _shallow(prefix + name), item
            if stat.S_ISDIR(item.mode):
                yield from self.walk(item.chunks[0], prefix + name + b"/")

    def reachable(self, tops: Iterable[str]) -> set[str]:
        """The chunks that these folders need. A damaged folder needs none of its own."""
        pending, folders, found = list(tops), set(), set[str]()
        while pending:
            if (folder := pending.pop()) not in folders:
                folders.add(folder)
                with suppress(StoreError):
                    for item in self.items(folder).values():
                        (pending.extend if stat.S_ISDIR(item.mode) else found.update)(item.chunks)
        return found | folders

    def rebuild(self, folder: str, target: "StoredFolders", change: Change, prefix: bytes = b"") -> str:
        """Store a changed copy of a measured folder in `target`, and return the copy's id."""
        items = {}
        for old_name, old in self.items(folder).items():
            if changed := change(old_name, _shallow(prefix + old_name), old):
                name, item = changed
                if stat.S_ISDIR(item.mode):
                    inner = self.rebuild(item.chunks[0], target, change, prefix + old_name + b"/")
                    item = item._replace(chunks=(inner,))
                elif target is not self:
                    for piece in self.content(item):
                        target.chunks.put(piece)
                items[name] = item
        return target.put_folder(items)

    def restore(self, folder: str, target: int, skipped: Container[bytes] = (), prefix: bytes = b"") -> None:
        """Write new copies of a measured folder's items into `target`. A file that is there already stays."""
        for path, item in self.items(folder).items():
            if path in skipped:
                continue
            parent, _, name = path.rpartition(b"/")
            try:
                if parent:
                    with nofollow.opened(target, parent, create=True) as inner:
                        self._restore_item(inner, name, item, prefix + path)
                else:
                    self._restore_item(target, name, item, prefix + path)
            except (FileExistsError, NotADirectoryError):
                continue

    def _restore_item(self, parent: int, name: bytes, item: Item, path: bytes) -> None:
        times = (item.mtime_ns, item.mtime_ns)
        if stat.S_ISDIR(item.mode):
            with nofollow.opened(parent, name, create=True) as folder:
                self.restore(item.chunks[0], folder, prefix=_shallow(path) + b"/")
                os.fchmod(folder, item.mode & 0o777 | 0o700)
                os.utime(folder, ns=times)
        elif stat.S_ISLNK(item.mode):
            if b"\0" in (link := b"".join(self.content(item))):
                raise StoreError("a link's target is malformed")
            os.symlink(link, name, dir_fd=parent)
            os.utime(name, ns=times, dir_fd=parent, follow_symlinks=False)
        else:
            file = nofollow.create_file(parent, name, 0o600)
            try:
                for piece in self.content(item):
                    while piece:
                        piece = piece[os.write(file, piece) :]
                os.fchmod(file, item.mode & 0o777 | 0o400)
                os.utime(file, ns=times)
            finally:
                os.close(file)


def _checked(name: str, mode: int, mtime_ns: int, size: int, chunks: list[str]) -> tuple[bytes, Item]:
    path, item = os.fsencode(name), Item(mode, mtime_ns, size, tuple(map(str, chunks)))
    if not all(map(is_storable, path.split(b"/"))):
        raise StoreError(f"a kept folder holds the unsafe name {path[:60]!r}")
    is_numeric = type(mode) is type(mtime_ns) is type(size) is int
    if not (is_numeric and 0 <= mode <= 0xFFFF and abs(mtime_ns) < 1 << 63 and size >= 0):
        raise ValueError(name)
    if (stat.S_ISDIR(mode) and len(chunks) != 1) or (stat.S_ISLNK(mode) and size > _MAX_TARGET):
        raise ValueError(name)
    return path, item


def _shallow(path: bytes) -> bytes:
    """Return the path, unless it is too deep. `measure` misses a folder that it first met higher up."""
    if path.count(b"/") > MAX_DEPTH:
        raise StoreError(f"a kept folder is nested deeper than {MAX_DEPTH} folders")
    return path
