"""Record the edits that the user makes during a run, and make them again at the same moment of a replay.

A replay restores these edits from the snapshots. If one were really the agent's work, a replay in which the
agent failed to do it would still pass. So a change counts as the user's only if the kernel shows that the
agent's side could not have made it, and every doubtful change stays the agent's.
"""

import asyncio
import posixpath
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from math import inf
from typing import NamedTuple

from orca.base.errors import OrcaError
from orca.base.words import some
from orca.capture.capture import Capture, CaptureContext
from orca.capture.file_history import FileCapture
from orca.match.results import RUNGS
from orca.record.flow import ModelFlow
from orca.replay.stored_run import StoredRun
from orca.trace.events import Divergence, FsSnapshot
from orca.trace.reader import tree_of
from orca.wire.model import ToolCall
from orca.workspace.snapshot_store import SnapshotStore

TICK = 0.1
"""Seconds between two readings of the kernel's counters."""
SCAN_INTERVAL = 0.5
"""The fewest seconds between two scans while nothing runs."""
IDLE_SHARE, ACTIVE_SHARE = 0.02, 0.1
"""The most of one CPU that scans may take: while nothing runs, and after something has."""
AFTER_INPUT = 1.0
"""Seconds in which an agent may act on a line by itself, as Claude Code restores files on /rewind."""
SETTLE = 5.0
"""Seconds that a replay waits for the agent's last work on a turn, before an edit that came after it."""


class _Baseline(NamedTuple):
    """A scan, and the activity that was read both before and after it."""

    activity: object
    tree: str


class UserEditRecorder(Capture):
    """Scans the folder while the sandbox is idle. What differs between two such scans is the user's edit."""

    def __init__(self, context: CaptureContext, files: FileCapture) -> None:
        super().__init__(context)
        self._files = files
        self._baseline: _Baseline | None = None
        self._scanned_at = self._input_at = -inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Watch for as long as the agent runs."""
        task = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def before_request(self, flow: ModelFlow) -> None:
        """The agent has finished acting on its input."""
        self._input_at = -inf

    async def before_reply(self, flow: ModelFlow) -> None:
        """Look once more before the reply wakes the agent, unless that would slow the run."""
        if self._baseline and not flow.side and self._may_scan(ACTIVE_SHARE):
            await self._look()

    async def before_input(self) -> None:
        """Look once more before a line of input wakes the agent."""
        if self._baseline:
            await self._look()
        self._baseline, self._input_at = None, time.monotonic()

    async def _watch(self) -> None:
        previous = None
        while True:
            await asyncio.sleep(TICK)
            activity = await self._activity()
            if self._baseline and self._baseline.activity == activity:
                due = self._may_scan(IDLE_SHARE) and time.monotonic() - self._scanned_at > SCAN_INTERVAL
            else:
                due = activity is not None and activity == previous and self._may_scan(ACTIVE_SHARE)
            if due:
                await self._look()
            previous = activity

    def _may_scan(self, share: float) -> bool:
        """Whether a scan is too quick to notice, or the last one was long enough ago for this share."""
        cost = self._files.scan_seconds
        return cost < TICK * ACTIVE_SHARE or (time.monotonic() - self._scanned_at) * share > cost

    async def _look(self) -> None:
        """Scan. If nothing ran from before the baseline until now, record what changed as the user's."""
        files = self._files
        async with files.lock:
            baseline, self._baseline = self._baseline, None
            if (activity := await self._activity()) is None:
                return
            try:
                tree = await files.scan()
                self._scanned_at = time.monotonic()
                if await self._activity() != activity:
                    return
                if baseline and baseline.activity == activity and baseline.tree != tree:
                    if self._streams_a_call():
                        return
                    await files.write_user_edit(baseline.tree, tree)
            except OrcaError as error:
                return self.recorder.halt(error)
            self._baseline = _Baseline(activity, tree)

    async def _activity(self) -> object:
        """A value that stays equal for as long as the agent's side cannot write. None if it can now."""
        recorder, adapter = self.recorder, self.context.adapter
        if not self.context.live or (self.context.replayer and self.context.replayer.cursor.paused):
            return None  # In a prefix, orca itself writes the files.
        # A tool may be served from outside the sandbox, so an idle sandbox proves nothing during a call.
        if recorder.tools_pending or recorder.agent_ended or time.monotonic() < self._input_at + AFTER_INPUT:
            return None
        with suppress(OrcaError):  # the run notices by itself that the sandbox is lost
            counters = await self.context.sandbox.activity(
                adapter.program if adapter.edits_by_tools else None
            )
            if counters and not recorder.tools_pending:
                return counters, self._files.requests
        return None

    def _streams_a_call(self) -> bool:
        """Whether a reply that is still open holds a tool call, which an agent may have started already."""
        replies = self.recorder.open_replies()
        return any(isinstance(block, ToolCall) for _, reply in replies for block in reply.blocks)


class _Edit(NamedTuple):
    """A recorded edit: its snapshot, the trees on either side of it, and when it is due."""

    seq: int
    before: str
    after: str
    request: float
    """The seq of the request that waits for this edit before it gets its reply."""
    replies: float
    """For an edit between two turns, how many replies came before it. It is due at the next input."""


class UserEditPlayer(Capture):
    """Makes each recorded edit again, in order, until the run goes live."""

    def __init__(self, context: CaptureContext, files: FileCapture, parent: StoredRun) -> None:
        super().__init__(context)
        self._files, self._recorded = files, parent.shadow
        self._due = deque(_recorded_edits(parent))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Once the agent has ended, make the edits that came after its last reply."""
        yield
        while self.context.exit and self._is_next(replies=self.recorder.replies):
            await self._apply(self._due.popleft())

    async def before_request(self, flow: ModelFlow) -> None:
        """Make the edits from while the model was answering this request, and any that are overdue."""
        while flow.source_seq is not None and self._is_next(request=flow.source_seq):
            await self._apply(self._due.popleft())

    async def before_input(self) -> None:
        """Make the edits from after the last reply."""
        while self._is_next(replies=self.recorder.replies):
            await self._apply(self._due.popleft(), patience=SETTLE)

    def _is_next(self, *, request: int = -1, replies: int = -1) -> bool:
        if not self._due or self.context.live:
            return False
        return self._due[0].request <= request or self._due[0].replies <= replies

    async def _apply(self, edit: _Edit, patience: float = 0) -> None:
        """Change only the files that are as the user found them. Others may lack the agent's work."""
        files, recorded, deadline = self._files, self._recorded, time.monotonic() + patience
        paths = _edited_paths(recorded, edit)
        while time.monotonic() < deadline and await self.context.sandbox.is_busy():
            await asyncio.sleep(TICK / 4)
        async with files.lock:
            while True:
                found = await files.scan()
                other = paths.intersection(recorded.differing(edit.before, files.store, found))
                if not other or time.monotonic() >= deadline:
                    break
                await asyncio.sleep(TICK)
            folder = self.context.folder
            await asyncio.to_thread(
                recorded.correct, folder, recorded, edit.before, edit.after, paths - other
            )
            tree = await files.scan()
            if tree != found and paths.issuperset(files.store.differing(found, files.store, tree)):
                await files.write_user_edit(found, tree)  # so that a replay of this run has the edit too
        if other:
            detail = f"the user's edit to {some(sorted(other))} was left out: it was made to other content"
            self.recorder.write(
                Divergence(level="major", rung=RUNGS["major"], detail=detail, source_seq=edit.seq)
            )


def _edited_paths(recorded: SnapshotStore, edit: _Edit) -> set[str]:
    """The paths to write. A new ignore rule adds or drops files that nobody touched, so those stay out."""
    paths = recorded.differing(edit.before, recorded, edit.after)
    rules = {path for path in paths if posixpath.basename(path) == ".gitignore"}
    if not rules:
        return set(paths)
    before, after = ({path for path, _, _ in recorded.files(tree)} for tree in (edit.before, edit.after))
    return rules | (before & after).intersection(paths)


def _recorded_edits(run: StoredRun) -> Iterator[_Edit]:
    exchanges = [exchange for exchange in run.trace.exchanges() if not exchange.request.side]
    for earlier, snapshot in pairwise(run.trace.of(FsSnapshot)):
        before, after, seq = tree_of(earlier), tree_of(snapshot), snapshot.seq
        if not (snapshot.by_user and before and after and run.shadow.has(before) and run.shadow.has(after)):
            continue
        begun = [exchange for exchange in exchanges if exchange.request.seq < seq]
        replies = [reply for _, reply in begun if reply and reply.seq < seq]
        if len(replies) < len(begun):
            yield _Edit(seq, before, after, begun[-1].request.seq, inf)
        else:
            yield _Edit(seq, before, after, seq, sum(reply.status < 400 for reply in replies))
