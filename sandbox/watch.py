"""Tell what has changed in folders that the host cannot see, such as HOME.

A file is compared by its inode and ctime. Every write and `chmod` moves that, and no program can set it.
"""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress

MAX_ENTRIES = 50_000
MAX_NAMED = 500
MAX_PATH = 512


class Watches:
    """The folders that are watched. Their first listings stay here, where the agent cannot reach them."""

    def __init__(self) -> None:
        self._first: dict[str, _Listing] = {}

    def start(self, folder: str, skip: list[str]) -> None:
        """List a folder, which need not exist. Its subfolders in `skip` are left out, and so are mounts."""
        prefix = os.path.join(folder, "")
        mounts = {point[len(prefix) :] for point in _mount_points() if point.startswith(prefix)}
        self._first[folder] = _Listing(folder, {*skip, *mounts})

    def changes(self, folder: str) -> dict[str, object]:
        """The `count` of changed files, the `paths` of those nearest the top, and the `unwatched` folders."""
        old = self._first.pop(folder)
        new = _Listing(folder, old.skip)
        unread = old.unread | new.unread
        changed = {path for path, _ in old.stamps.items() ^ new.stamps.items()}
        known = [p for p in changed if (p in old.stamps and p in new.stamps) or not _is_below(p, unread)]
        paths = {
            path: "added" if path not in old.stamps else "modified" if path in new.stamps else "deleted"
            for path in sorted(known, key=_from_the_top)[:MAX_NAMED]
        }
        unwatched = sorted(unread, key=_from_the_top)[:MAX_NAMED]
        return {"count": len(known), "paths": paths, "unwatched": unwatched}


class _Listing:
    """Made breadth first, so that a huge cache cannot hide a file near the top."""

    def __init__(self, top: str, skip: set[str]) -> None:
        self.skip = skip
        self.stamps: dict[str, tuple[int, int]] = {}
        self.unread: set[str] = set()
        self._pending = deque([""] if os.path.isdir(top) else [])
        self._room = MAX_ENTRIES
        while self._pending:
            folder = self._pending.popleft()
            try:
                if not self._read(top, folder):
                    self.unread.add(folder)
            except OSError:
                self.unread.add(folder)

    def _read(self, top: str, folder: str) -> bool:
        with os.scandir(os.path.join(top, folder)) as entries:
            for entry in entries:
                path = os.path.join(folder, entry.name)
                self._room -= 1
                if self._room < 0 or len(path) > MAX_PATH:
                    return False
                if not entry.is_dir(follow_symlinks=False):
                    status = entry.stat(follow_symlinks=False)
                    self.stamps[path] = status.st_ino, status.st_ctime_ns
                elif path not in self.skip:
                    self._pending.append(path)
        return True


def _is_below(path: str, folders: set[str]) -> bool:
    while path:
        if (path := os.path.dirname(path)) in folders:
            return True
    return False


def _from_the_top(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _mount_points() -> list[str]:
    with suppress(OSError), open("/proc/self/mounts", "rb") as table:
        return [os.fsdecode(line.split()[1].replace(rb"\040", b" ")) for line in table]
    return []
