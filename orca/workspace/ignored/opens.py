"""Learns which ignored files a run opens, so that a complete bundle holds those and no others.

Linux's inotify reports the opens to the host, and the sandbox does not wait for it. The list is stored
in the run's `workspace/` folder, which is never exported.
"""

import json
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orca.workspace import inotify, nofollow
from orca.workspace.ignored.start_state import FOLDER
from orca.workspace.kept.listing import Listing

MAX_WATCHES = 4000
"""All of a user's programs share one limit, which may be as low as 8,192."""
_FILE = FOLDER.encode() + b"/opened.json"
_USED = inotify.OPEN | inotify.MOVED_FROM


class OpenWatch:
    """Watches the listed paths below `folder`. Raises `OSError` if it cannot watch them all."""

    def __init__(self, folder: Path, listing: Listing) -> None:
        paths = [*listing.files, *islice(listing.folder_paths(), MAX_WATCHES + 1)]
        if len(paths) > MAX_WATCHES:
            raise OSError("these files cannot be watched")
        self._listed = {*listing.file_paths()}
        self._inotify = inotify.Inotify()
        self.descriptor = self._inotify.descriptor
        self._paths: dict[int, list[bytes]] = {}
        self._opened: set[bytes] = set()
        self._is_whole = True
        try:
            for path in paths:
                watch = self._inotify.watch(os.path.join(bytes(folder), path), _USED)
                self._paths.setdefault(watch, []).append(path)  # Hard links share one watch.
        except OSError:
            self.close()
            raise

    def drain(self) -> None:
        """Take in what the kernel has queued. Call it whenever `descriptor` is readable."""
        for watch, mask, name in self._inotify.events():
            self._is_whole &= not mask & inotify.OVERFLOW
            if mask & _USED and not mask & inotify.IS_FOLDER:
                paths = (path + b"/" + name if name else path for path in self._paths.get(watch, ()))
                self._opened.update(self._listed.intersection(paths))

    def save(self, run_dir: Path) -> None:
        """Store the list in a run's folder, unless the kernel dropped some of it."""
        self.drain()
        if self._is_whole:
            nofollow.write_path(run_dir, _FILE, json.dumps(sorted(map(os.fsdecode, self._opened))).encode())

    def close(self) -> None:
        """Stop watching."""
        self._inotify.close()


def opened_files(run_dir: Path) -> set[bytes] | None:
    """The ignored files that a run opened, or None if that is not known."""
    with suppress(ValueError, TypeError):
        return set(map(os.fsencode, json.loads(nofollow.read_path(run_dir, _FILE) or b"")))
    return None
