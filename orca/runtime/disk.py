"""A soft limit on what the agent writes to the host. No engine can put a quota on a bind mount."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orca.base.errors import SandboxError

MIB = 1 << 20
RESERVE = 64 * MIB
"""Kept free, so that the trace can still be finished."""


class DiskWatch:
    """Enforces the disk limit. It polls free space, and walks the folders only after a large drop."""

    def __init__(self, folders: Sequence[Path], limit: int) -> None:
        self._folders = folders
        self._limit = limit
        self._since = time.time() - 1  # files are stamped by a coarser clock
        self._first = self._last = self._free()
        self._suspected = 0

    def check(self) -> SandboxError | None:
        """Return an error if the disk limit is exceeded or the disk is nearly full."""
        free = self._free()
        self._suspected += sum(max(0, self._last.get(device, now) - now) for device, now in free.items())
        self._first, self._last = free | self._first, free  # a trace's folder is made later
        if any(now < RESERVE < self._first[device] - now for device, now in free.items()):
            return SandboxError("the sandbox was stopped: the disk is nearly full", "free some space")
        if self._suspected > self._limit:
            self._suspected = sum(self._written(folder) for folder in self._folders)
            if self._suspected > self._limit:
                return SandboxError(
                    f"the sandbox was stopped: it wrote more than the disk limit of {self._limit // MIB} MiB",
                    "raise the limit with --disk",
                )
        return None

    def _free(self) -> dict[int, int]:
        free = {}
        for folder in self._folders:
            with suppress(OSError):
                free[folder.stat().st_dev] = shutil.disk_usage(folder).free
        return free

    def _written(self, folder: Path) -> int:
        """The space taken by the files that changed since the start."""
        sizes = {}
        with suppress(OSError, RecursionError):
            for _, _, names, descriptor in os.fwalk(folder):
                for name in (".", *names):
                    with suppress(OSError):
                        status = os.lstat(name, dir_fd=descriptor)
                        if status.st_ctime >= self._since:
                            sizes[status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())
