"""Learns which ignored files a run opens, so that a complete bundle holds those and no others.

Linux's inotify reports the opens to the host, and the sandbox does not wait for it. The list is stored
in the run's `workspace/` folder, which is never exported.
"""

import ctypes
import json
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.ignored.start_state import FOLDER
from orca.workspace.kept.listing import Listing

MAX_WATCHES = 4000
"""All of a user's programs share one limit, which may be as low as 8,192."""
_FILE = FOLDER.encode() + b"/opened.json"
_OPEN, _MOVED_FROM, _OVERFLOW, _DONT_FOLLOW, _IS_FOLDER = 0x20, 0x40, 0x4000, 0x2000000, 0x40000000
_EVENT = struct.Struct("iIII")


class OpenWatch:
    """Watches the listed paths below `folder`. Raises `OSError` if it cannot watch them all."""

    def __init__(self, folder: Path, listing: Listing) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        paths = [*listing.files, *islice(listing.folder_paths(), MAX_WATCHES + 1)]
        if len(paths) > MAX_WATCHES or not hasattr(libc, "inotify_init1"):
            raise OSError("these files cannot be watched")
        self._listed = {*listing.file_paths()}
        self.descriptor = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, list[bytes]] = {}
        self._opened: set[bytes] = set()
        self._is_whole = True
        try:
            for path in paths:
                whole, mask = os.path.join(bytes(folder), path), _OPEN | _MOVED_FROM | _DONT_FOLLOW
                watch = _checked(libc.inotify_add_watch(self.descriptor, whole, mask))
                self._paths.setdefault(watch, []).append(path)  # Hard links share one watch.
        except OSError:
            self.close()
            raise

    def drain(self) -> None:
        """Take in what the kernel has queued. Call it whenever `descriptor` is readable."""
        with suppress(BlockingIOError):
            for watch, mask, name in _events(os.read(self.descriptor, 1 << 20)):
                self._is_whole &= not mask & _OVERFLOW
                if mask & (_OPEN | _MOVED_FROM) and not mask & _IS_FOLDER:
                    paths = (path + b"/" + name if name else path for path in self._paths.get(watch, ()))
                    self._opened.update(self._listed.intersection(paths))

    def save(self, run_dir: Path) -> None:
        """Store the list in a run's folder, unless the kernel dropped some of it."""
        self.drain()
        if self._is_whole:
            nofollow.write_path(run_dir, _FILE, json.dumps(sorted(map(os.fsdecode, self._opened))).encode())

    def close(self) -> None:
        """Stop watching."""
        os.close(self.descriptor)


def opened_files(run_dir: Path) -> set[bytes] | None:
    """The ignored files that a run opened, or None if that is not known."""
    with suppress(ValueError, TypeError):
        return set(map(os.fsencode, json.loads(nofollow.read_path(run_dir, _FILE) or b"")))
    return None


def _events(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at < len(data):
        watch, mask, _, length = _EVENT.unpack_from(data, at)
        at += _EVENT.size + length
        yield watch, mask, data[at - length : at].rstrip(b"\0")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
