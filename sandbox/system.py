"""What the supervisor asks of the kernel about itself and its children."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from contextlib import suppress

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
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
            with suppress(OSError, IndexError):
                if int(stat_fields(f"/proc/{name}")[1]) == os.getpid():
                    kill(int(name))


def is_busy() -> bool:
    """Whether any thread below this process is running, or waiting for a CPU or a disk. False off Linux."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError, IndexError):
            children.setdefault(int(stat_fields(f"/proc/{name}")[1]), []).append(int(name))
    below = children.pop(os.getpid(), [])
    for pid in below:
        below += children.pop(pid, [])
        with suppress(OSError, IndexError):
            tasks = f"/proc/{pid}/task"
            if any(stat_fields(f"{tasks}/{thread}")[0] in (b"R", b"D") for thread in os.listdir(tasks)):
                return True
    return False


def stat_fields(folder: str) -> list[bytes]:
    """The fields of a /proc folder's `stat` file that follow the name: state, parent and so on."""
    with open(f"{folder}/stat", "rb") as status:
        return status.read().rpartition(b")")[2].split()
