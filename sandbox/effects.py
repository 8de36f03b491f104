"""Find what a slow command changed and left running, so that a fork can tell whether to run it again.

A file's change time cannot be set back, so one walk after the command finds all that it wrote. What it
deleted shows later, when the names in a changed folder are compared with those that a fork has there.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .channel import Channel
from .loop import Loop
from .system import stat_fields

AT_ONCE = 5000
"""The entries that are looked at before the agent goes on. The rest follow in slices, while it thinks."""
SLICE = 300
MAX_ENTRIES = 500_000
MAX_LISTED = 5000
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, by which the kernel stamps files
_SECOND = 1_000_000_000
_NO_FILES = re.compile(r"/(?:proc|sys|dev(?!/shm))(?:/.*)?")


class Start(NamedTuple):
    """How things stood when a command began."""

    time_ns: int
    processes: set[int]
    has_jobs: bool


class Unknown(Exception):
    """The command has effects that cannot be listed. The text says which."""


class Effects:
    """Sends a `shell.effects` report for each slow command, once `watch` has been called."""

    def __init__(self, loop: Loop, channel: Channel, spawned: Callable[[], Container[int]]) -> None:
        self._loop, self._channel, self._spawned = loop, channel, spawned
        self._skip: re.Pattern[str] | None = None
        self._seconds = 0.0
        self._given: list[str] = []
        self._walk: _Walk | None = None

    def watch(self, seconds: float, skip: str, given: list[str]) -> None:
        """Report on commands that take this long. `given` are the user's mounts; `skip` does not count."""
        self._seconds, self._skip, self._given = seconds, re.compile(skip), given

    def names(self, folders: list[str]) -> list[list[str] | None]:
        """The names that count in each folder, or None where there is no folder."""
        assert self._skip
        return [_names(folder, self._skip) for folder in folders]

    def began(self) -> Start | None:
        """Call this before a command starts. It ends the walk for an earlier one, which it could mislead."""
        if self._walk:
            self._report(self._walk.call, problem="the next command began before its changes were found")
        return Start(time.clock_gettime_ns(_FILE_CLOCK), *self._processes()) if self._skip else None

    def ended(self, call: str, start: Start, seconds: float) -> None:
        """Call this once the command's shell has ended, before the agent learns of that."""
        if not self._skip or seconds < self._seconds or self._walk:
            return
        processes, has_jobs = self._processes()
        if start.has_jobs:
            self._report(call, problem="a background job was running")
        elif has_jobs or processes - start.processes:
            self._report(call, problem="it left a process running")
        else:
            self._walk = _Walk(call, start.time_ns, _mounts(self._given, self._skip), self._skip)
            self._advance(self._walk, AT_ONCE)

    def _advance(self, walk: _Walk, entries: int) -> None:
        if walk is not self._walk:
            return
        try:
            if walk.advance(entries):
                self._loop.later(lambda: self._advance(walk, SLICE))
            else:
                self._report(walk.call, files=walk.files, folders=walk.folders)
        except Unknown as problem:
            self._report(walk.call, problem=str(problem))

    def _processes(self) -> tuple[set[int], bool]:
        """All process ids, and whether any is an orphan, as a job is once its shell has ended."""
        parents = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                parents[int(name)] = int(stat_fields(f"/proc/{name}")[1])
        spawned = self._spawned()
        return set(parents), any(parents[pid] == os.getpid() and pid not in spawned for pid in parents)

    def _report(self, call: str, **fields: object) -> None:
        self._walk = None
        self._channel.report(json.dumps({"kind": "shell.effects", "id": call, **fields}).encode())


class _Walk:
    """One pass over every place that a command can write to."""

    def __init__(self, call: str, since_ns: int, mounts: dict[str, bool], skip: re.Pattern[str]) -> None:
        self.call = call
        self.files: list[str] = []
        self.folders: dict[str, list[str]] = {}
        self._since, self._until, self._skip = since_ns, time.time_ns(), skip
        self._seen = self._listed = 0
        self._paths = self._every_path(mounts)

    def advance(self, entries: int) -> bool:
        """Look at this many entries. True if there may be more."""
        before = self._seen
        for path in islice(self._paths, entries):
            self._seen += 1
            self._look(path)
        if self._seen > MAX_ENTRIES:
            raise Unknown(f"the sandbox holds more than {MAX_ENTRIES:,} files")
        return self._seen == before + entries

    def _look(self, path: str) -> None:
        try:
            changed = os.lstat(path).st_ctime_ns
        except FileNotFoundError:
            return
        except OSError:
            raise Unknown("a file could not be looked at") from None
        coarse = 0 if changed % _SECOND else 2 * _SECOND  # Some file systems count whole seconds.
        if changed + coarse < self._since:
            return
        if changed > self._until:
            raise Unknown("files changed again before its changes were found")
        if os.path.islink(path) or (names := _names(path, self._skip)) is None:
            self.files.append(path)
        else:
            self.folders[path] = names
            self._listed += len(names)
        if not path.isprintable() or self._listed + len(self.files) + len(self.folders) > MAX_LISTED:
            raise Unknown("its changes are too many to list, or have unprintable names")

    def _every_path(self, mounts: dict[str, bool]) -> Iterator[str]:
        pending = [point for point, counts in mounts.items() if counts]
        yield from pending
        while pending:
            entries = []
            with suppress(OSError):
                entries = list(os.scandir(pending.pop()))
            for entry in entries:
                if entry.path not in mounts and not self._skip.match(entry.path):
                    yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)


def _names(folder: str, skip: re.Pattern[str]) -> list[str] | None:
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return None
    return [name.encode(errors="replace").decode() for name in names if not skip.match(f"{folder}/{name}")]


def _mounts(given: list[str], skip: re.Pattern[str]) -> dict[str, bool]:
    """Each mount point, and whether files that a command leaves there count."""
    mounts = {}
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        for line in table:
            root, escaped, options = line.split(" ")[3:6]
            point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
            is_package_cache = root == "/" and " - overlay " in line
            # What lies above one of the user's folders does not excuse a mount in it, such as `.git`.
            top = max((len(folder) for folder in given if point.startswith(f"{folder}/")), default=0)
            ends = (end.start() for end in re.finditer("/|$", point))
            is_skipped = any(skip.match(point[:end]) for end in ends if end > top)
            counts = point in given or not (is_package_cache or _NO_FILES.fullmatch(point) or is_skipped)
            mounts[point] = counts and options.startswith("rw")
    return mounts
