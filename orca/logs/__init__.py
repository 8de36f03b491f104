"""Read the logs that Claude Code and Codex keep of their own conversations."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.logs.claude import ClaudeLog
from orca.logs.codex import CodexLog
from orca.logs.log import AgentLog

_KINDS: tuple[type[AgentLog], ...] = (CodexLog, ClaudeLog)


def open_log(path: Path) -> AgentLog:
    """Find out whose log this is. Only its first lines are read."""
    if not path.is_file():
        raise OrcaError(f"there is no file {path}", "`orca import --all` finds this project's logs")
    for kind in _KINDS:
        if header := kind.header_of(path):
            return kind(path.resolve(), header)
    hint = "give a .jsonl file from ~/.claude/projects or ~/.codex/sessions, or use `orca import --all`"
    raise OrcaError(f"{path} holds no conversation of Claude Code or Codex", hint)


def logs_of(project: Path) -> Iterator[AgentLog]:
    """The user's logs of conversations that began in this folder or below it."""
    for kind in _KINDS:
        for path in sorted(path for pattern in kind.PATTERNS for path in kind.folder().glob(pattern)):
            with suppress(OSError):  # the agent may delete an old log at any time
                header = kind.header_of(path) if path.is_file() else None
                if (
                    header
                    and not header.parent
                    and Path(os.path.realpath(header.cwd)).is_relative_to(project)
                ):
                    yield kind(path.resolve(), header)
