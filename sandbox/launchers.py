"""Recognise the shell that a task runner (make, npm) uses to start the agent, so it is not recorded."""

from __future__ import annotations

import os
from collections.abc import Collection

from .system import stat_fields

RUNNERS = frozenset({"make", "gmake", "just", "npm", "npx", "pnpm", "pnpx", "yarn"})
SHELLS = frozenset({"sh", "dash", "bash", "zsh"})
MAX_DEPTH = 32


def runs_a_task(shell: int, programs: Collection[int]) -> bool:
    """Whether a runner forked this shell, with only runners and shells above, up to one of `programs`."""
    try:
        pid, allowed = _parent(shell), RUNNERS
        for _ in range(MAX_DEPTH):
            if _name(pid) not in allowed:
                break
            if pid in programs:
                return True
            pid, allowed = _parent(pid), RUNNERS | SHELLS
    except OSError:
        pass
    return False


def _parent(pid: int) -> int:
    return int(stat_fields(f"/proc/{pid}")[1])


def _name(pid: int) -> str:
    """A process's program name, allowing for titles such as `npm run dev` and `node /path/to/yarn.js`."""
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        title, _, rest = os.fsdecode(file.read(4096)).partition("\0")
    if os.path.basename(title) == "node":
        title = rest.partition("\0")[0]
    return "npm" if title.startswith("npm ") else os.path.basename(title).partition(".")[0]
