"""Check a fork's files at the cursor, and put them right."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orca.run.context import Run
from orca.run.recording import Recording

LISTED = 50


@asynccontextmanager
async def check_trees(run: Run) -> AsyncIterator[None]:
    """The replayed prefix should have made the checkpoint's files. If it did not, two things differ, not one."""
    parent, fork, files, recorder = run.plan.parent, run.plan.fork, run.recorder.files, run.recorder
    if parent and files:
        earlier, checked = _corrections(parent), False

        async def at_request(source_seq: int | None) -> None:
            nonlocal checked
            if source_seq in earlier:  # the parent is a fork that was put right here, so do the same
                await put_right(earlier[source_seq], True)
            elif source_seq is None and fork and fork.tree and not checked:
                checked = True
                await put_right(fork.tree, fork.settled)

        async def put_right(tree: str, settled: bool) -> None:
            if not parent.shadow.has(tree) or not (paths := await files.differences(parent.shadow, tree)):
                return
            correct = settled and not run.plan.in_place
            if correct:
                await files.correct(parent.shadow, tree)
            rule = "tree_corrected" if correct else "tree_differs"
            recorder.note(rule, tree=files.tree if correct else tree, count=len(paths), paths=paths[:LISTED])
            why = "the run is in place" if settled else "a command was running when it was taken"
            action = "restored them" if correct else f"left them, as {why}"
            recorder.warn(f"{len(paths)} files differ from the checkpoint ({', '.join(paths[:5])}); {action}")

        recorder.at_request.append(at_request)
    yield


def _corrections(parent: Recording) -> dict[int, str]:
    """The tree that each request was made on, where that tree had been corrected."""
    corrections, tree = {}, None
    for event in parent.trace.of("note", "model.request"):
        if event.text("rule") == "tree_corrected":
            tree = event.text("tree")
        elif event.type == "model.request" and tree and not event.attrs.get("side"):
            corrections[event.seq], tree = tree, None
    return corrections
