"""Creates and removes mount points in the workdir. The engine would leave them behind, owned by root."""

import errno
import fcntl
import os
import re
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from orca.workspace import nofollow

_UNMOUNTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class MountPoints:
    """The mount points in one folder.

    Removing one detaches the mount from every container that has it, so each run holds a shared lock
    on those that it uses, and the last to finish removes them.
    """

    def __init__(self, folder: Path) -> None:
        self._root = folder
        self._cleanup = ExitStack()
        self.identities: set[int] = set()
        """The inode of each mount point, which identifies it even if the agent moves its parent."""

    def folder(self, path: bytes, *, lasting: bool = False) -> None:
        """Ensure that `path` is a real folder. Unless `lasting`, `close` removes it if it is empty."""
        parent, name = self._parent(path)
        while True:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700 if lasting else 0o777, dir_fd=parent)
            with suppress(FileNotFoundError):
                held = nofollow.open_folder(parent, name)
                self._cleanup.callback(os.close, held)
                fcntl.flock(held, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(held), os.lstat(name, dir_fd=parent)):
                    break
        self.identities.add(os.fstat(held).st_ino)
        if not lasting:
            self._cleanup.callback(_remove_if_unused, parent, name, held)

    def file(self, path: bytes, data: bytes = b"") -> None:
        """Ensure that `path` is a regular file. A new one, as only scratch checkouts need, gets `data`."""
        parent, name = self._parent(path)
        with suppress(FileExistsError):
            nofollow.write_path(parent, name, data)
            self._cleanup.callback(_unlink, parent, name)
        status = os.lstat(name, dir_fd=parent)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        self.identities.add(status.st_ino)

    def close(self) -> None:
        """Remove what is no longer needed."""
        self._cleanup.close()

    def _parent(self, path: bytes) -> tuple[int, bytes]:
        folder, name = os.path.split(path)
        if _UNMOUNTABLE.search(os.fsdecode(path)):
            raise OSError(errno.EINVAL, "an engine cannot mount this name", path)
        if not os.path.lexists(self._root / os.fsdecode(folder)):
            self.folder(folder)
        return self._cleanup.enter_context(nofollow.opened(self._root, folder)), name


def _remove_if_unused(parent: int, name: bytes, held: int) -> None:
    with suppress(OSError):
        fcntl.flock(held, fcntl.LOCK_UN)
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(held), os.lstat(name, dir_fd=parent)):
            os.rmdir(name, dir_fd=parent)


def _unlink(parent: int, name: bytes) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=parent)
