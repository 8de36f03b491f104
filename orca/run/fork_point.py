"""Check a fork's files at the cursor, and put them right."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from orca.run.context import Run

if TYPE_CHECKING:
    from orca.replay.stored_run import StoredRun

LISTED = 50


@asynccontextmanager
async def check_trees(run: Run) -> AsyncIterator[None]:
    """The replayed prefix should make the checkpoint's files. If not, two things differ, not one."""
    plan, arrived = run.plan, False
    earlier = _corrections(plan.parent) if plan.parent else {}

    async def at_request(source_seq: int | None) -> None:
        nonlocal arrived
        cursor = run.replayer.cursor if run.replayer else None
        if source_seq in earlier:  # the parent is a fork that was put right here, so do the same
            await _put_right(run, earlier[source_seq], None)
        elif (
            source_seq is None and plan.fork and cursor and (cursor.went_live or cursor.loose) and not arrived
        ):
            arrived = True
            unsettled = None if plan.fork.settled else "a command was running when it was taken"
            if plan.fork.tree:
                await _put_right(run, plan.fork.tree, "the fork went live early" if cursor.due else unsettled)
            if plan.at_fork:
                await plan.at_fork(run)

    run.at_request.append(at_request)
    yield


async def _put_right(run: Run, tree: str, why_not: str | None) -> None:
    """Report the files that differ from a tree of the parent's, and restore them unless `why_not`."""
    from orca.base.globs import matcher
    from orca.run.verdict import CACHES

    plan, recorder, files = run.plan, run.recorder, run.files
    if not (files and plan.parent and plan.parent.shadow.has(tree)):
        return
    ignored = matcher([*CACHES, *plan.adapter.state_files])
    paths = [path for path in await files.differences(plan.parent.shadow, tree) if not ignored(path)]
    if not paths:
        return
    why_not = "the run is in place" if plan.in_place else why_not
    if not why_not:
        await files.correct(plan.parent.shadow, tree)
    rule, tree = ("tree_differs", tree) if why_not else ("tree_corrected", files.tree or tree)
    recorder.note(rule, tree=tree, count=len(paths), paths=paths[:LISTED])
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    action = f"left them, as {why_not}" if why_not else "restored them"
    recorder.warn(f"files differ from the checkpoint ({', '.join(paths[:5])}{more}); {action}")


def _corrections(parent: "StoredRun") -> dict[int, str]:
    """The tree that each request was made on, where that tree had been corrected."""
    corrections, tree = {}, None
    for event in parent.trace.of("note", "model.request"):
        if event.text("rule") == "tree_corrected":
            tree = event.text("tree")
        elif event.type == "model.request" and tree and not event.attrs.get("side"):
            corrections[event.seq], tree = tree, None
    return corrections
