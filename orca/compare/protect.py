"""The files of a check: those that --protect restores before it runs, and the hidden ones that it is given.

Protection walks the folder, because a model could hide a file from snapshots by ignoring it.
"""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orca.base.globs import CACHES, matcher
from orca.compare.jobs import GivenFile
from orca.workspace import nofollow

_NOT_WALKED = (b".git", b".orca")


class _File(NamedTuple):
    mode: int
    content: bytes
    """A link's target, or the digest of a regular file."""


class Protection:
    """Copies the files that match `globs` to the private folder `stash`, and back. Follows no link."""

    def __init__(self, globs: Sequence[str], stash: Path) -> None:
        self._picks = matcher(globs)
        self._stash = stash
        self._kept: dict[bytes, _File] = {}

    def keep(self, folder: Path) -> int:
        """Save the protected files as they are now, and return how many there are."""
        with nofollow.explained("read the protected files"):
            self._kept = dict(self._survey(folder))
            for path, file in self._kept.items():
                if stat.S_ISREG(file.mode):
                    nofollow.copy_path(folder, self._stash, path)
        return len(self._kept)

    def restore(self, folder: Path) -> list[str]:
        """Undo every edit, deletion and addition of a protected file. Return their paths, except caches."""
        with nofollow.explained("restore the protected files"):
            now = dict(self._survey(folder))
            changed = sorted({path for path, _ in now.items() ^ self._kept.items()})
            for path in (path for path in changed if path in now):
                with nofollow.opened(folder, os.path.dirname(path)) as parent:
                    nofollow.remove(parent, os.path.basename(path))
            for path in (path for path in changed if path in self._kept):
                self._put_back(folder, path, self._kept[path])
        is_cache = matcher(CACHES)
        return [name for name in map(os.fsdecode, changed) if not is_cache(name)]

    def _survey(self, folder: Path) -> Iterator[tuple[bytes, _File]]:
        _make_accessible(None, os.fsencode(folder))
        with nofollow.opened(folder) as root:
            for prefix, parent, names in nofollow.walk(root):
                for name, is_folder in list(names.items()):
                    if name in _NOT_WALKED:
                        del names[name]
                    elif is_folder:
                        _make_accessible(parent, name)
                    elif self._matches(parent, name, os.fsdecode(prefix + name)):
                        yield prefix + name, _describe(parent, name)

    def _matches(self, parent: int, name: bytes, path: str) -> bool:
        """Whether a path is protected. A symlink can replace a folder, so folder patterns apply to it."""
        if self._picks(path):
            return True
        return self._picks(f"{path}/") and stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode)

    def _put_back(self, folder: Path, path: bytes, file: _File) -> None:
        parent_path, name = os.path.split(path)
        _clear_the_way(folder, parent_path)
        with nofollow.opened(folder, parent_path, create=True) as parent:
            nofollow.remove(parent, name)
            if stat.S_ISLNK(file.mode):
                os.symlink(file.content, name, dir_fd=parent)
            elif stat.S_ISREG(file.mode):
                nofollow.copy_path(self._stash, folder, path)
                os.utime(name, dir_fd=parent, follow_symlinks=False)  # so that a build tool sees a change


def put_hidden(folder: Path, files: Sequence[GivenFile]) -> None:
    """Write each file in place of whatever is at its path. Follows no link."""
    with nofollow.explained("put the hidden files in the workdir"):
        _make_accessible(None, os.fsencode(folder))
        for file in files:
            parent_path, name = os.path.split(os.fsencode(file.path))
            _clear_the_way(folder, parent_path)
            with nofollow.opened(folder, parent_path, create=True) as parent:
                nofollow.remove(parent, name)
                nofollow.write_path(parent, name, file.content, 0o777 if file.executable else 0o666)


def _describe(parent: int, name: bytes) -> _File:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISLNK(mode):
        return _File(mode, os.readlink(name, dir_fd=parent))
    if not (stat.S_ISREG(mode) and mode & stat.S_IRUSR):
        return _File(0, b"")
    with open(nofollow.open_file(parent, name)[0], "rb") as file:
        return _File(mode & (stat.S_IFREG | stat.S_IXUSR), hashlib.file_digest(file, "sha256").digest())


def _make_accessible(parent: int | None, name: bytes) -> None:
    """Give the owner full access to a folder, so that no file can hide in it. Only a mount point refuses."""
    mode = stat.S_IMODE(os.lstat(name, dir_fd=parent).st_mode)
    if mode & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(PermissionError):
            os.chmod(name, mode | stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)


def _clear_the_way(folder: Path, path: bytes) -> None:
    """Remove the file or link, if any, that has taken the place of one of the folders of `path`."""
    names = path.split(b"/") if path else []
    for depth, name in enumerate(names):
        with nofollow.opened(folder, b"/".join(names[:depth])) as parent:
            if not nofollow.listing(parent).get(name):
                return nofollow.remove(parent, name)
            _make_accessible(parent, name)
