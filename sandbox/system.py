"""What the supervisor asks of the kernel about itself and its children."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from contextlib import suppress

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


def prctl(option: int, value: int) -> None:
    """Set a property of this process, on Linux."""
    if sys.platform == "linux":
        arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
        if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
            raise OSError(ctypes.get_errno(), f"prctl {option} failed")


def signal_name(number: int) -> str:
    """As in `SIGTERM`."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def outcome(status: int) -> tuple[int, str | None]:
    """The exit code that a shell would give for a wait status, and the signal's name if there was one."""
    if os.WIFSIGNALED(status):
        return 128 + os.WTERMSIG(status), signal_name(os.WTERMSIG(status))
    return os.WEXITSTATUS(status), None


def oom_kills() -> int:
    """How many of the container's processes were killed for want of memory."""
    for path in OOM_COUNTERS if os.getpid() == 1 else ():
        with suppress(OSError), open(path, "rb") as counters:
            return sum(int(line.split()[1]) for line in counters if line.startswith(b"oom_kill "))
    return 0


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """Signal a process, or a group, that may have ended already."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_children() -> None:
    """Kill all others in a container. Elsewhere kill our children, whose own children then become ours."""
    if os.getpid() == 1:
        kill(-1)
    elif sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
                if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    kill(int(name))
