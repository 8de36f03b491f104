"""The traced processes, and the rows about them that wait to be sent. docs/format.md lists the rows."""

from __future__ import annotations

import _thread
import fcntl
import json
import os
import re
import select
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .. import system
from .caller import read_start

MAX_BYTES = 64 << 20
MAX_ROWS = 400_000
_MAX_DEPTH = 256
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 8
_PIDFD_INFO = struct.Struct("Q52xi")  # which fields are set, and the wait status


def kernel_keeps_status() -> bool:
    """Whether a pidfd gives the status of a process that another has reaped, as it does from Linux 6.15."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        return False
    pidfd = os.pidfd_open(os.getpid())
    try:
        _wait_status(pidfd)
    except OSError:
        return False
    finally:
        os.close(pidfd)
    return True


class Program:
    """One exec. A process that execs again is a new `Program`, whose parent is the old one."""

    __slots__ = ("exit_code", "id", "path", "shim_words")

    def __init__(self, number: int, path: str, shim_words: frozenset[str]) -> None:
        self.id = number
        self.path = path
        self.shim_words: frozenset[str] | None = shim_words
        """The words that a shim could pass on to the real shell. None once one has."""
        self.exit_code: int | None = None


class Table:
    """Used by the listener's thread and the main one. Nothing that could block happens under its lock."""

    def __init__(self, status_is_kept: bool) -> None:
        self._status_is_kept = status_is_kept
        self._lock = _thread.allocate_lock()
        self._exits = select.epoll()
        self._pids: dict[int, int] = {}  # by pidfd
        self._running: dict[int, Program] = {}  # by pid
        self._ended: dict[int, int] = {}  # the id of each pid's last program, which may have left orphans
        self._said: set[str] = set()
        self._rows: list[str] = []
        self._programs = self._count = self._bytes = 0
        self.stopped = False

    def program_of(self, pid: int) -> Program | None:
        """The program that a process runs. A fork that has not called exec runs its nearest ancestor's."""
        self._collect_exits()
        for _ in range(_MAX_DEPTH):
            if pid in self._running or pid in (0, os.getpid()):
                break
            pid = _relatives(pid)[0]
        return self._running.get(pid)

    def id_of(self, pid: int) -> int | None:
        """The id of `program_of(pid)`. For an orphan, that of the leader of its group or session."""
        with suppress(OSError):
            if program := self.program_of(pid):
                return program.id
            for leader in _relatives(pid)[1:]:
                if found := self._running[leader].id if leader in self._running else self._ended.get(leader):
                    return found
        return None

    def started(self, pid: int, called: str, **fields: Any) -> None:
        """Add an exec. `called` is the path as the process gave it."""
        parent = self.id_of(pid)
        with self._lock:
            if pid not in self._running:
                pidfd = os.pidfd_open(pid)
                self._pids[pidfd] = pid
                # A pidfd is readable once its process has exited, and hangs up once that has been reaped.
                self._exits.register(pidfd, select.EPOLLHUP if self._status_is_kept else select.EPOLLIN)
            self._programs += 1
            words = frozenset((called, os.path.basename(called), *fields["argv"]))
            self._running[pid] = Program(self._programs, fields["program"], words)
            self._add({"kind": "exec", "id": self._programs, "parent": parent, "pid": pid, **fields})

    def exiting(self, pid: int, code: int) -> None:
        """Keep the code that a process passed to exit_group."""
        self._collect_exits()
        if program := self._running.get(pid):
            program.exit_code = code & 0xFF

    def acted(self, pid: int, kind: str, **fields: Any) -> None:
        """Add a connect or an open, unless this program has done the same before."""
        row = {"kind": kind, "id": self.id_of(pid), **fields}
        if (key := repr(row)) not in self._said:
            self._said.add(key)
            with self._lock:
                self._add({**row, "pid": pid})

    def stop(self, reason: str) -> None:
        """Add a last row, which says why there are no more."""
        with self._lock:
            self._stop(reason)

    def take(self, size: int) -> Iterator[str]:
        """Remove the rows so far, and give them as JSON arrays of about `size` bytes."""
        self._collect_exits()
        with self._lock:
            rows, self._rows = self._rows, []
        start = taken = 0
        for end, row in enumerate(rows, 1):
            taken += len(row)
            if taken >= size or end == len(rows):
                yield f"[{','.join(rows[start:end])}]"
                start, taken = end, 0

    def _collect_exits(self) -> None:
        with self._lock:
            for pidfd, _ in self._exits.poll(0, len(self._pids) + 1):
                pid = self._pids.pop(pidfd)
                program = self._running.pop(pid)
                self._ended[pid] = program.id
                status = _wait_status(pidfd) if self._status_is_kept else None
                self._exits.unregister(pidfd)
                os.close(pidfd)
                if status is not None:
                    code, signal = system.outcome(status)
                else:  # A process that ends without a call to exit_group was killed.
                    code, signal = program.exit_code, "unknown" if program.exit_code is None else None  # type: ignore[assignment]
                self._add({"kind": "exit", "id": program.id, "code": code, "signal": signal})

    def _add(self, row: dict[str, Any]) -> None:
        text = json.dumps({key: value for key, value in row.items() if value is not None})
        self._count += 1
        self._bytes += len(text)
        if self._count > MAX_ROWS or self._bytes > MAX_BYTES:
            self._stop(f"it reached its limit of {MAX_ROWS:,} rows or {MAX_BYTES >> 20} MiB")
        elif not self.stopped:
            self._rows.append(text)

    def _stop(self, reason: str) -> None:
        if not self.stopped:
            self.stopped = True
            self._rows.append(json.dumps({"kind": "stop", "reason": reason}))


def _relatives(pid: int) -> list[int]:
    """A process's parent, process group and session."""
    return [int(field) for field in read_start(f"/proc/{pid}/stat", 256).rpartition(b")")[2].split()[1:4]]


def _wait_status(pidfd: int) -> int | None:
    info = bytearray(_PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
    fcntl.ioctl(pidfd, _PIDFD_GET_INFO, info)
    fields, status = _PIDFD_INFO.unpack(info)
    return status if fields & _PIDFD_INFO_EXIT else None
