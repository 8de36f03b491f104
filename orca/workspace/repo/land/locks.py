"""Changes files in the user's git directory the way git does: through `NAME.lock` and a rename."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from orca.workspace import nofollow
from orca.workspace.repo.repository import MAX_INDEX

_WAIT_SECONDS = 2


@dataclass
class LockedFile:
    """A file whose lock is held. It can be replaced once, which releases the lock."""

    folder: int
    name: bytes
    descriptor: int
    released: bool = False

    def read(self) -> bytes | None:
        """The file's content, or None if there is no such file."""
        return nofollow.read_path(self.folder, self.name, MAX_INDEX)

    def replace(self, data: bytes | None, mtime_ns: int | None = None) -> None:
        """Replace the file in one step, or delete it if `data` is None."""
        if data is None:
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(self.name, dir_fd=self.folder)
            return
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(data)
        if mtime_ns is not None:
            os.utime(self.descriptor, ns=(mtime_ns, mtime_ns))
        os.rename(self.name + b".lock", self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        self.released = True


class Locks:
    """Takes lock files, and lists them in a journal so that those of a killed attempt can be removed."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        lines = journal.read_text().splitlines() if journal.exists() else []
        for age, line in enumerate(reversed(lines)):
            with suppress(OSError, ValueError):
                path, inode, taken_ns = json.loads(line)
                status = os.lstat(path)
                was_being_made = inode is None and age == 0 and status.st_size == 0
                # An inode can be reused, so a lock that was made much later is someone else's.
                if (status.st_ino == inode or was_being_made) and status.st_mtime_ns < taken_ns + 60 * 10**9:
                    os.unlink(path)
        journal.unlink(missing_ok=True)

    @contextmanager
    def hold(self, gitdir: Path, path: bytes) -> Iterator[LockedFile]:
        """Lock the file at `path`. Raises `BlockingIOError` if another program does not release it soon."""
        parent, name = os.path.split(path)
        lock = gitdir / os.fsdecode(path + b".lock")
        with nofollow.opened(gitdir, parent, create=True) as folder, self._journal.open("a", 1) as journal:
            file = LockedFile(folder, name, _create(folder, lock, journal))
            try:
                status = os.fstat(file.descriptor)
                journal.write(json.dumps([str(lock), status.st_ino, status.st_mtime_ns]) + "\n")
                yield file
            finally:
                os.close(file.descriptor)
                if not file.released:
                    os.unlink(name + b".lock", dir_fd=folder)

    def write(self, gitdir: Path, path: bytes, data: bytes | None) -> None:
        """Replace or delete a file, whatever it holds now."""
        with self.hold(gitdir, path) as file:
            file.replace(data)
        if data is None:
            remove_empty_folders(gitdir, os.path.dirname(path))

    def swap(self, gitdir: Path, path: bytes, old: bytes | None, new: bytes | None) -> bool:
        """Replace a file if it still holds `old`. Returns whether it now holds `new`."""
        with self.hold(gitdir, path) as file:
            if (current := file.read()) == old != new:
                file.replace(new)
        return current in (old, new)


def _create(folder: int, lock: Path, journal: TextIO) -> int:
    """Announce the lock before making it, since a kill can come before its inode is noted."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        if not os.path.lexists(lock):
            journal.write(json.dumps([str(lock), None, time.time_ns()]) + "\n")
            try:
                return nofollow.create_file(folder, os.fsencode(lock.name), 0o666)
            except FileExistsError:
                journal.write("\n")  # Only the last line counts as an announcement.
        if time.monotonic() > deadline:
            raise BlockingIOError(errno.EAGAIN, f"another git process holds {lock}")
        time.sleep(0.02)


def remove_empty_folders(gitdir: Path, path: bytes) -> None:
    """Remove the folder at `path` and its parents while they are empty, except those that git needs."""
    with suppress(OSError):
        while path not in (b"", b"refs", b"refs/heads", b"refs/tags"):
            path, name = os.path.split(path)
            with nofollow.opened(gitdir, path) as parent:
                os.rmdir(name, dir_fd=parent)
