"""Lists folders by `stat` alone, to learn their size and what has changed since an earlier listing.

Only a file's ctime is compared. Every write, `chmod` and `utime` moves it, and no program can set it.
"""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from orca.workspace import nofollow
from orca.workspace.kept.folders import is_storable
from orca.workspace.nofollow import MAX_DEPTH

BLOCK = 4096
"""The least that a name counts for, so that a limit on size also limits the number of files."""
_TOP = (0, 0, 0, 0)
_ctime = attrgetter("st_ctime_ns")


@dataclass(slots=True)
class Listing:
    """One folder. At the top, names are the paths that were asked for."""

    stamp: tuple[int, ...] = ()
    """The folder's own inode, ctime, mode and mtime. Empty if it could not be read."""
    files: list[bytes] = field(default_factory=list)
    ctimes: list[int] = field(default_factory=list)
    own_size: int = 0
    stored: str = ""
    """The id of the stored folder, once this very listing has been stored."""
    secrets: list[bytes] = field(default_factory=list)
    """The names that were not stored because they are secret."""
    folders: dict[bytes, "Listing"] = field(default_factory=dict)

    def secret_paths(self, prefix: bytes = b"") -> Iterator[bytes]:
        """The `secrets` of this folder and of all below it."""
        for name in self.secrets:
            yield prefix + name
        for name, folder in self.folders.items():
            yield from folder.secret_paths(prefix + name + b"/")

    def file_paths(self, prefix: bytes = b"") -> Iterator[bytes]:
        """The `files` of this folder and of all below it."""
        yield from (prefix + name for name in self.files)
        for name, folder in self.folders.items():
            yield from folder.file_paths(prefix + name + b"/")

    def folder_paths(self, prefix: bytes = b"") -> Iterator[bytes]:
        """All the folders below this one."""
        for name, folder in self.folders.items():
            yield prefix + name
            yield from folder.folder_paths(prefix + name + b"/")

    def flatten(self, doubtful: Container[int]) -> tuple[Any, ...]:
        """The listing in built-in types, for the cache. Those whose `id` is `doubtful` will be read again."""
        inner = {name: folder.flatten(doubtful) for name, folder in self.folders.items()}
        if id(self) in doubtful:
            return (), inner
        return (self.stamp, self.files, self.ctimes, self.own_size, self.stored, self.secrets), inner

    @classmethod
    def unflatten(cls, flat: tuple[Any, ...]) -> "Listing":
        """Undo `flatten`."""
        listing = cls(*flat[0])
        listing.folders = {name: cls.unflatten(inner) for name, inner in flat[1].items()}
        return listing


class _TooLarge(Exception):
    pass


class Lister:
    """Lists paths below one folder, as far as they fit into `budget` bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._seen = 0
        self.size = 0
        self.too_large: list[bytes] = []

    def paths(self, base: Path, paths: Iterable[bytes], old: Listing) -> Listing:
        """List each path whole or not at all, the smallest first. Whatever is as in `old` is reused."""
        found: list[tuple[int, bytes, Listing | int]] = []
        with nofollow.opened(base) as root:
            for path in sorted({path for path in paths if all(map(is_storable, path.split(b"/")))}):
                try:
                    found.append(self._path(root, path, old))
                except _TooLarge:
                    self.too_large.append(path)
                except FileNotFoundError:
                    continue
                except OSError:
                    found.append((BLOCK, path, 0))  # Storing it fails too, and gives the reason.
        top = Listing(_TOP)
        for size, path, what in sorted(found, key=lambda each: each[:2]):
            if self.size + size > self._budget:
                self.too_large.append(path)
                continue
            self.size += size
            if isinstance(what, Listing):
                top.folders[path] = what
            else:
                top.files.append(path)
                top.ctimes.append(what)
        return _or_old(top, old)

    def _path(self, root: int, path: bytes, old: Listing) -> tuple[int, bytes, Listing | int]:
        with nofollow.opened(root, os.path.dirname(path)) as parent:
            status = os.lstat(name := os.path.basename(path), dir_fd=parent)
            if not stat.S_ISDIR(status.st_mode):
                return max(status.st_size, BLOCK), path, status.st_ctime_ns
            self._seen = 0
            listing = self._folder(parent, name, old.folders.get(path) or Listing(), path.count(b"/") + 1)
            return self._seen, path, listing

    def _folder(self, parent: int, name: bytes, old: Listing, depth: int) -> Listing:
        if depth > MAX_DEPTH:
            return Listing()
        try:
            folder = nofollow.open_folder(parent, name)
        except OSError:
            return Listing()
        try:
            status = os.fstat(folder)
            stamp = (status.st_ino, status.st_ctime_ns, status.st_mode, status.st_mtime_ns)
            files, inner = (old.files, list(old.folders)) if stamp == old.stamp else _names(folder)
            files, statuses = _statuses(folder, files)
            ctimes, size = list(map(_ctime, statuses)), old.own_size
            if ctimes != old.ctimes or not size:
                size = BLOCK + sum([max(each.st_size, BLOCK) for each in statuses])
            self._seen += size
            if self._seen > self._budget:
                raise _TooLarge
            new = Listing(stamp, files, ctimes, size)
            for each in inner:
                new.folders[each] = self._folder(folder, each, old.folders.get(each) or Listing(), depth + 1)
            return _or_old(new, old)
        finally:
            os.close(folder)


def _names(folder: int) -> tuple[list[bytes], list[bytes]]:
    names = sorted(each for each in nofollow.listing(folder).items() if is_storable(each[0]))
    return [name for name, is_folder in names if not is_folder], [n for n, is_folder in names if is_folder]


def _statuses(folder: int, names: list[bytes]) -> tuple[list[bytes], list[os.stat_result]]:
    """Stat the files that still exist. This is most of a listing's time, so it makes no Python calls."""
    try:
        return names, list(map(partial(os.lstat, dir_fd=folder), names))
    except OSError:
        found = {}
        for name in names:
            with suppress(OSError):
                found[name] = os.lstat(name, dir_fd=folder)
        return list(found), list(found.values())


def _or_old(new: Listing, old: Listing) -> Listing:
    """`old` itself if nothing below the folder has changed, so that `is` tells an unchanged folder."""
    if new.stamp != old.stamp or new.ctimes != old.ctimes or new.files != old.files:
        return new
    same = len(new.folders) == len(old.folders)
    return old if same and all(old.folders.get(name) is each for name, each in new.folders.items()) else new


def changes(old: Listing, new: Listing, prefix: bytes = b"") -> Iterator[tuple[bytes, str]]:
    """Each file that was added, modified or deleted between two listings."""
    if old is new:
        return
    before, after = (dict(zip(each.files, each.ctimes, strict=True)) for each in (old, new))
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        yield prefix + name, "added" if name not in before else "modified" if name in after else "deleted"
    for name in sorted(old.folders.keys() | new.folders.keys()):
        pair = old.folders.get(name) or Listing(), new.folders.get(name) or Listing()
        yield from changes(*pair, prefix + name + b"/")
