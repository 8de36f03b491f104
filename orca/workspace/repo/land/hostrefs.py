"""Reads and updates the refs of the user's repository, with their reflogs."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pygit2

from orca.workspace import nofollow
from orca.workspace.repo.gitdir import OBJECT_ID
from orca.workspace.repo.land.locks import Locks, remove_empty_folders
from orca.workspace.repo.repository import MAX_INDEX

NO_OBJECT = b"0" * 40
LOG_ENTRY = re.compile(rb"^([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]*> \d+ [-+]\d{4}[^\0\n]*\n)", re.MULTILINE)
"""A reflog line: the old id, the new id, and the rest."""
_LOGGED = (b"refs/heads/", b"refs/remotes/", b"refs/notes/")


class HostRefs:
    """The refs in a repository's common directory. A value is an object id, or `ref: NAME`."""

    def __init__(self, common: Path, locks: Locks, signature: pygit2.Signature) -> None:
        self._common = common
        self._locks = locks
        self._identity = b"%s <%s>" % (signature.raw_name, signature.raw_email)
        self._packed_stamp: object = None
        self._packed: dict[bytes, bytes] = {}
        self._packed_folders: set[bytes] = set()

    def get(self, name: bytes) -> bytes | None:
        """A ref's current value, or None if it does not exist."""
        loose = nofollow.read_path(self._common, name, 4096)
        return loose.strip() if loose is not None else self._packed_refs().get(name)

    def swap(self, name: bytes, old: bytes | None, new: bytes | None, log: Sequence[bytes] = ()) -> bool:
        """Set or delete a ref if its value is still `old`. Returns whether its value is now `new`.

        `log` holds the reflog lines that led there. Without any, one is made.
        """
        if (current := self.get(name)) != old or (new and self._clashes(name)):
            return current == new
        with self._locks.hold(self._common, name) as file:
            if (current := self.get(name)) != old:
                return current == new
            if new is None:
                self.unpack(name)
                self._locks.write(self._common, b"logs/" + name, None)
            elif name.startswith(_LOGGED) and OBJECT_ID.fullmatch(new):
                self.append_log(self._common, name, log or [self.log_entry(old, new)])
            file.replace(new and new + b"\n")
        if new is None:
            remove_empty_folders(self._common, os.path.dirname(name))
        return True

    def log_entry(self, old: bytes | None, new: bytes) -> bytes:
        """A reflog line for a change that the agent's own reflog does not explain."""
        old = old if old and OBJECT_ID.fullmatch(old) else NO_OBJECT
        return b"%s %s %s %d +0000\torca: set by the agent\n" % (old, new, self._identity, time.time())

    def append_log(self, gitdir: Path, name: bytes, lines: Sequence[bytes], tail: bytes = b"") -> None:
        """Add lines to a reflog, unless an earlier attempt did. `tail` is how it ended before the run."""
        path, added = b"logs/" + name, b"".join(lines)
        _remove_empty_tree(gitdir, path)
        with self._locks.hold(gitdir, path) as file:
            log = file.read() or b""
            if (tail and log.endswith(tail)) or not log.endswith(added):
                file.replace(log + added)

    def unpack(self, name: bytes) -> None:
        """Remove a ref from `packed-refs`, where it would reappear once its own file is deleted."""
        with self._locks.hold(self._common, b"packed-refs") as file:
            if name in self._packed_refs():
                line = rb"(?m)^[0-9a-f]{40} %s\n(\^[0-9a-f]{40}\n)?" % re.escape(name)
                file.replace(re.sub(line, b"", file.read() or b""))

    def _clashes(self, name: bytes) -> bool:
        """Whether another ref is in the way, as `a` and `a/b` are for each other."""
        parents = [name[: found.start()] for found in re.finditer(rb"/", name)]
        if any(self.get(parent) is not None for parent in parents) or name in self._packed_folders:
            return True
        _remove_empty_tree(self._common, name)
        return (self._common / os.fsdecode(name)).is_dir()

    def _packed_refs(self) -> dict[bytes, bytes]:
        stamp = None
        with suppress(FileNotFoundError):
            status = (self._common / "packed-refs").lstat()
            stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
        if stamp != self._packed_stamp:
            lines = (nofollow.read_path(self._common, b"packed-refs", MAX_INDEX) or b"").split(b"\n")
            self._packed = {line[41:]: line[:40] for line in lines if line[41:].startswith(b"refs/")}
            self._packed_folders = {
                name[: found.start()] for name in self._packed for found in re.finditer(rb"/", name)
            }
            self._packed_stamp = stamp
        return self._packed


def _remove_empty_tree(gitdir: Path, path: bytes) -> None:
    """Remove a folder that holds only empty folders. Git leaves these behind when it deletes refs."""
    for folder, _, _ in os.walk(gitdir / os.fsdecode(path), topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
