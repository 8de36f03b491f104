"""Record what each slow command changed, anywhere in the sandbox, and whether it left a process running."""

import re
import zlib
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from orca.base.globs import CACHES
from orca.capture.capture import Capture, CaptureContext
from orca.capture.shells import ShellCapture
from orca.trace.events import ShellExec, ShellResult
from orca.trace.notes import ShellEffects

SLOW_MS = 1000
"""A quicker command is not worth a look at every file. It always runs again."""
_LEFTOVERS = (
    *("/tmp/pytest-of-*", "/tmp/node-compile-cache", "/tmp/v8-compile-cache-*", "/tmp/jest_*"),
    *("/tmp/hsperfdata_*", "*/node_modules/.vite", "*/node_modules/.vite-temp", "*/.npm"),
)
"""What test runners leave behind for themselves, besides `CACHES`."""


class EffectsCapture(Capture):
    """Writes a `shell_effects` note for each of the model's commands that the supervisor reports on."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._execs: dict[str, int] = {}
        self._durations: dict[str, int] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Tell the supervisor which paths do not count: caches, and the agent's own files."""
        context = self.context
        patterns = [*(f"*/{cache.rstrip('/')}" for cache in CACHES), *_LEFTOVERS, *context.adapter.temp_files]
        if folder := context.adapter.settings_folder[0]:
            patterns.append(f"{context.sandbox.home}/{folder}*")
        given = [context.launch.workdir, *(mount.target for mount in context.permissions.mounts)]
        await context.sandbox.watch_effects(SLOW_MS / 1000, "|".join(map(_as_regex, patterns)), given)
        try:
            yield
        finally:
            self._durations.clear()  # A report can still come, and the trace is about to be sealed.

    def on_report(self, report: dict[str, Any]) -> None:
        """Follow a command from its start to the report of its effects."""
        kind, call, shells = report.get("kind"), str(report.get("id")), self.context.find(ShellCapture)
        if kind == ShellExec.type and shells and (shell := shells.open.get(call)) and shell[2]:
            self._execs[call] = shell[0]
        elif kind == ShellResult.type and call in self._execs:
            self._durations[call] = report["duration_ms"]
        elif kind == "shell.effects" and call in self._durations:
            self._write(report, self._execs.pop(call), self._durations.pop(call))

    def _write(self, report: dict[str, Any], exec_seq: int, duration_ms: int) -> None:
        if is_record(report, str):
            folders = {path: hashed(names) for path, names in report["folders"].items()}
            payload = {"files": report["files"], "folders": folders}
            self.recorder.write(ShellEffects(duration_ms=duration_ms), causes=[exec_seq], payload=payload)
        else:
            problem = str(report.get("problem") or "its record is malformed")[:200]
            self.recorder.write(ShellEffects(duration_ms=duration_ms, problem=problem), causes=[exec_seq])


def hashed(names: Iterable[str]) -> list[int]:
    """Names as a trace holds them. It has no need to disclose those of files that did not change."""
    return [zlib.crc32(name.encode(errors="replace")) for name in names]


def is_record(changes: Any, kind: type) -> bool:
    """Whether `changes` has `files`, and `folders` whose names are of this type."""
    if not (isinstance(changes, dict) and isinstance(folders := changes.get("folders"), dict)):
        return False
    return _is_list_of(str, changes.get("files")) and all(
        _is_list_of(kind, each) for each in folders.values()
    )


def _as_regex(pattern: str) -> str:
    """A `*` matches slashes, but not at the end: a project below such a folder would seem never to change.

    The result suits the sandbox's Python, which `fnmatch`'s may not.
    """
    end = r"[^/]*\Z" if pattern.endswith("*") else r"\Z"
    return ".*".join(map(re.escape, pattern.removesuffix("*").split("*"))) + end


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
