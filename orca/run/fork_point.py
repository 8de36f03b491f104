"""At the fork point, restore files that differ from the checkpoint, and then make its changes."""

from orca.base.globs import CACHES, matcher
from orca.capture.capture import CaptureContext
from orca.capture.file_history import FileCapture
from orca.record.flow import ModelFlow
from orca.record.hooks import RecorderHooks
from orca.run.fork_changes import ForkChanges
from orca.run.plan import Fork, Plan
from orca.trace.events import ModelRequest
from orca.trace.notes import TreeCorrected, TreeDiffers
from orca.trace.reader import Trace

LISTED = 50


class ForkPointCheck(RecorderHooks):
    """Checks the files at a fork's first live request. A rerun of that fork repeats the correction."""

    def __init__(self, plan: Plan, context: CaptureContext, changes: ForkChanges) -> None:
        self._plan, self._context, self._changes = plan, context, changes
        self._corrected = _corrections(plan.parent.trace) if plan.parent else {}
        self._done = False

    async def before_request(self, flow: ModelFlow) -> None:
        """Compare the request's snapshot with the checkpoint, and then call the plan's `at_fork`."""
        fork, cursor = self._plan.fork, self._context.replayer.cursor if self._context.replayer else None
        source_seq = flow.source_seq
        if source_seq is not None:
            if source_seq in self._corrected:
                await self._restore(self._corrected[source_seq], None)
            await self._changes.repeat(flow)
        elif fork and cursor and (cursor.went_live or cursor.loose) and not self._done:
            await self._arrive(fork, early=bool(cursor.due))
            await self._changes.at_fork(flow)
            if self._plan.at_fork:
                await self._plan.at_fork(self._context)

    async def before_handover(self) -> None:
        """Check the files before a rewind's user gets them, since by the next request they are the user's."""
        if self._plan.fork and not self._done and (files := self._context.find(FileCapture)):
            await self._context.recorder.before_input()  # for the user's edits before that prompt
            await files.take()
            await self._arrive(self._plan.fork, early=False)

    async def _arrive(self, fork: Fork, *, early: bool) -> None:
        self._done = True
        unsettled = None if fork.settled else "a command was running when it was taken"
        if fork.tree:
            await self._restore(fork.tree, "the fork went live early" if early else unsettled)

    async def _restore(self, tree: str, why_not: str | None) -> None:
        """Report the files that differ from a tree of the parent's, and restore them unless `why_not`."""
        plan, recorder, files = self._plan, self._context.recorder, self._context.find(FileCapture)
        if not (files and plan.parent and plan.parent.shadow.has(tree)):
            return
        ignored = matcher([*CACHES, *plan.adapter.state_files])
        differing = await files.differences(plan.parent.shadow, tree)
        paths = [path for path in differing if not ignored(path) and path not in plan.changes.files]
        if not paths:
            return
        if why_not := why_not if plan.may_restore_files else "the run is in place":
            recorder.write(TreeDiffers(tree=tree, count=len(paths), paths=paths[:LISTED]))
        else:
            await files.correct(plan.parent.shadow, tree)
            recorder.write(TreeCorrected(tree=files.tree, count=len(paths), paths=paths[:LISTED]))
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        action = f"left them, as {why_not}" if why_not else "restored them"
        recorder.warn(f"files differ from the checkpoint ({', '.join(paths[:5])}{more}); {action}")


def _corrections(trace: Trace) -> dict[int, str]:
    """Each tree that was corrected, by the seq of the request that was made on it."""
    corrections, tree = {}, None
    for event in trace.events:
        if isinstance(event, TreeCorrected):
            tree = event.tree
        elif isinstance(event, ModelRequest) and tree and not event.side:
            corrections[event.seq], tree = tree, None
    return corrections
