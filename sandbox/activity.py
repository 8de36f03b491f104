"""Read from the kernel whether any process has run. One that did not run cannot have written a file."""

from __future__ import annotations

import os
import time

from .system import stat_fields

_PARENT, _OWN_FAULTS, _CHILD_FAULTS, _STARTED = 1, 7, 8, 19  # indexes into `stat_fields`
_BUSY = (b"R", b"D")


def activity(started: list[int], program: str | None) -> list[list[int]] | None:
    """Counters that are equal at two moments only if no process ran, started or ended between them.

    If the agent's `program` is named, the agent may run: that is the last process that the supervisor
    `started`, and a chain of children with that name, as below an npm launcher. Returns None while any
    other process is running, or if the kernel keeps no such counters.
    """
    try:
        own = stat_fields("/proc/self")
        if os.getpid() != 1 or not int(own[_OWN_FAULTS]):  # gVisor counts no faults, and samples CPU time
            return None
        pids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1")
        counters, exempt = [[int(own[_CHILD_FAULTS])]], set[int]()
        agent = started[-1] if started and program else None
        for pid in pids:
            fields = stat_fields(f"/proc/{pid}")
            if pid == agent or (int(fields[_PARENT]) in exempt and _name(pid) == program):
                exempt.add(pid)
            elif _is_running(pid):
                return None
            # A child that came and went between two readings shows in its parent's count of page faults.
            cpu = 0 if pid in exempt else _cpu_nanoseconds(pid)
            counters.append([pid, int(fields[_STARTED]), int(fields[_CHILD_FAULTS]), cpu])
    except (OSError, IndexError):  # a process has just ended
        return None
    return counters


def _name(pid: int) -> str:
    with open(f"/proc/{pid}/comm", "rb") as file:
        return os.fsdecode(file.read().rstrip(b"\n"))


def _is_running(pid: int) -> bool:
    """Whether one of its threads is running. The kernel may not have counted that thread's time yet."""
    tasks = f"/proc/{pid}/task"
    return any(stat_fields(f"{tasks}/{thread}")[0] in _BUSY for thread in os.listdir(tasks))


def _cpu_nanoseconds(pid: int) -> int:
    """The exact CPU time of all its threads, from the clock that clock_getcpuclockid(3) would name."""
    return time.clock_gettime_ns(~pid << 3 | 2)
