"""Stores a listed folder in chunks. It reads only the files that changed, and no secret file is stored."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from orca.workspace import nofollow
from orca.workspace.exclusions import holds_secret, is_secret_folder
from orca.workspace.kept.folders import Item, StoredFolders
from orca.workspace.kept.listing import Listing
from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.scan import is_settled
from orca.workspace.store.objects import MIB, StoreError


class _Unreadable(Exception):
    """A file could not be read. An `OSError` means that the store could not be written."""


class _Earlier(NamedTuple):
    ctimes: dict[bytes, int]
    items: dict[bytes, Item]


class Keeper:
    """One pass over a listing that was begun at the time `listed_ns`."""

    def __init__(self, folders: StoredFolders, listed_ns: int) -> None:
        self._folders = folders
        self._listed_ns = listed_ns
        self.unreadable: dict[bytes, str] = {}
        self.doubtful: set[int] = set()
        """The `id` of each listing that must not be cached: a file was unreadable, or had just changed."""

    def folder(self, fd: int, new: Listing, old: Listing, prefix: bytes = b"") -> str:
        """Store a folder, and return its id. `old` is the listing that `new` was made from."""
        if new.stored:
            return new.stored
        earlier, items, failures = self._earlier(old), {}, len(self.unreadable)
        new.secrets = []
        for name, ctime in zip(new.files, new.ctimes, strict=True):
            if earlier.ctimes.get(name) == ctime and name in earlier.items:
                items[name] = earlier.items[name]
            elif item := self._file(fd, name, prefix, new):
                items[name] = item
        for name, inner in new.folders.items():
            if is_secret_folder(os.path.basename(name)) and b"pyvenv.cfg" not in inner.files:
                new.secrets.append(name)
            elif item := self._subfolder(fd, name, inner, old.folders.get(name) or Listing(), prefix):
                items[name] = item
        new.stored = self._folders.put_folder(items)
        newest = max([*new.ctimes, *new.stamp[1:2]], default=0)
        if len(self.unreadable) > failures or not is_settled(newest, self._listed_ns):
            self.doubtful.add(id(new))
        return new.stored

    def _earlier(self, old: Listing) -> _Earlier:
        with suppress(StoreError):
            if old.stored:
                return _Earlier(
                    dict(zip(old.files, old.ctimes, strict=True)), self._folders.items(old.stored)
                )
        return _Earlier({}, {})

    def _subfolder(self, fd: int, name: bytes, new: Listing, old: Listing, prefix: bytes) -> Item | None:
        stored, path = new.stored, prefix + name
        if not stored:
            try:
                if path.count(b"/") >= MAX_DEPTH:
                    raise _Unreadable(f"nested deeper than {MAX_DEPTH} folders")
                inner = _open_folder(fd, name)
            except _Unreadable as error:
                self.unreadable[path] = str(error)
                return None
            try:
                stored = self.folder(inner, new, old, path + b"/") if new.stamp else ""
            finally:
                os.close(inner)
        return Item(new.stamp[2], new.stamp[3], 0, (stored,)) if stored else None

    def _file(self, fd: int, name: bytes, prefix: bytes, listing: Listing) -> Item | None:
        folder, _, leaf = name.rpartition(b"/")
        parent = fd
        try:
            parent = _open_folder(fd, folder) if folder else fd
            if holds_secret(prefix + name, lambda: nofollow.read_path(parent, leaf, MIB)):
                listing.secrets.append(name)
                return None
            status, pieces = _open(parent, leaf)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                return self._folders.put_file(status.st_mode, status.st_mtime_ns, pieces)
        except _Unreadable as error:
            self.unreadable[prefix + name] = str(error)
        finally:
            if parent != fd:
                os.close(parent)
        return None


def _open_folder(parent: int, path: bytes) -> int:
    try:
        with nofollow.opened(parent, path) as folder:
            return os.dup(folder)
    except OSError as error:
        raise _Unreadable(error.strerror) from error


def _open(parent: int, name: bytes) -> tuple[os.stat_result, Iterator[bytes]]:
    """A file's status, and its content in pieces. It is opened when the first piece is asked for."""

    def pieces() -> Iterator[bytes]:
        try:
            if stat.S_ISLNK(status.st_mode):
                yield os.readlink(name, dir_fd=parent)
                return
            file, left = nofollow.open_file(parent, name)[0], status.st_size
            try:
                while left and (piece := os.read(file, min(left, 4 * MIB))):
                    left -= len(piece)
                    yield piece
            finally:
                os.close(file)
        except OSError as error:
            raise _Unreadable(error.strerror) from error

    try:
        status = os.lstat(name, dir_fd=parent)
    except OSError as error:
        raise _Unreadable(error.strerror) from error
    return status, pieces()
