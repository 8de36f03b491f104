"""Keep a run with no model delay from writing two versions of a file that look the same to a cache.

Python's bytecode cache, mypy and rsync take a file for unchanged if its size and its time in whole seconds
are. A model needs seconds between two edits, but a trace or a log answers at once. So `a - b` could become
`a + b` within one second, and the next test would run the old code. Such a reply waits for the next second.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from orca.capture.capture import Capture, CaptureContext
from orca.capture.file_history import FileCapture
from orca.record.flow import ModelFlow
from orca.replay.stored_run import StoredRun
from orca.trace.events import FsChange, FsSnapshot, ModelRequest, ShellResult
from orca.trace.reader import Trace, tree_of
from orca.workspace import nofollow
from orca.workspace.store.objects import StoreError

CLOCK_LAG = 0.02
"""Seconds by which the kernel's clock for file times can be behind."""
MAX_LOOKUPS = 20
"""With more recent files than this, waiting is cheaper than finding their recorded sizes."""


class _FileTimes(Capture):
    """Remembers the sizes of files that were written in the current second."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._second = 0
        self._sizes: defaultdict[str, set[int]] = defaultdict(set)

    def _look_at(self, paths: Iterable[str]) -> None:
        if (second := int(time.time() - CLOCK_LAG)) != self._second:
            self._second = second
            self._sizes.clear()
        for path in paths:
            with suppress(OSError, ValueError):
                folder, name = os.path.split(os.fsencode(path))
                with nofollow.opened(self.context.folder, folder) as parent:
                    status = os.lstat(name, dir_fd=parent)
                if int(status.st_mtime) in (second, second + 1):
                    self._sizes[path].add(status.st_size)

    async def _next_second(self) -> None:
        await asyncio.sleep(1 + CLOCK_LAG - time.time() % 1)


class ReplayFileTimes(_FileTimes):
    """Waits if the recorded turn gives a file a size that it has had in this second."""

    def __init__(self, context: CaptureContext, parent: StoredRun) -> None:
        super().__init__(context)
        self._recorded = parent.shadow
        self._rewrites = _rewrites(parent.trace)

    async def before_request(self, flow: ModelFlow) -> None:
        """Look at the files that this request's reply leads the agent to write."""
        if rewrites := self._rewrites.get(flow.source_seq):
            self._look_at(path for _, path in rewrites)
            recent = [(tree, path) for tree, path in rewrites if path in self._sizes]
            if len(recent) > MAX_LOOKUPS or any(self._repeats_size(*each) for each in recent):
                await self._next_second()

    def _repeats_size(self, tree: str, path: str) -> bool:
        try:
            return self._recorded.size(tree, path) in self._sizes[path]
        except StoreError:  # a scrubbed run may lack the content
            return True


class RevivalFileTimes(_FileTimes):
    """A log does not say what a turn writes. So this waits if a command may have cached a new file."""

    def __init__(self, context: CaptureContext, files: FileCapture) -> None:
        super().__init__(context)
        self._files = files
        self._command_ended = False

    def on_report(self, report: dict[str, Any]) -> None:
        """Notice the end of a command."""
        self._command_ended |= report.get("kind") == ShellResult.type

    async def before_request(self, flow: ModelFlow) -> None:
        """Look at the files that the last turn wrote."""
        self._look_at(change.path for change in self._files.changes)
        ended, self._command_ended = self._command_ended, False
        if ended and self._sizes:
            await self._next_second()


def _rewrites(trace: Trace) -> dict[int | None, list[tuple[str, str]]]:
    """The tree and path of each file that was modified after a request, by the request's seq."""
    found: dict[int | None, list[tuple[str, str]]] = defaultdict(list)
    request = tree = None
    for event in trace.events:
        if isinstance(event, ModelRequest) and not event.side:
            request = event.seq
        elif isinstance(event, FsSnapshot):
            tree = tree_of(event)
        elif isinstance(event, FsChange) and event.status == "modified" and tree and request is not None:
            found[request].append((tree, event.path))
    return found
