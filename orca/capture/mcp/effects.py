"""A server that is never started writes no files, so a replay takes them from the recording's snapshots."""

from orca.capture.file_history import FileHistory, differing_paths
from orca.replay.stored_run import StoredRun
from orca.run.context import Run
from orca.trace.derive import tree_of
from orca.trace.reader import Trace


class Effects:
    """Restores the files of a turn in which a local server spoke, if nothing in this run has touched them."""

    def __init__(self, run: Run, parent: StoredRun, files: FileHistory, local: set[str]) -> None:
        self._run = run
        self._files = files
        self._shadow = parent.shadow
        self._end = parent.trace.events[-1].seq
        self._turns = _changing_turns(parent.trace, local)

    async def at_request(self, source_seq: int | None) -> None:
        """The turn before this recorded request is over."""
        if source_seq in self._turns:
            await self._restore(source_seq)

    async def at_end(self) -> None:
        """The agent has ended."""
        if self._end in self._turns and self._run.outcome.exit and not self._run.outcome.went_live:
            await self._files.take()
            await self._restore(self._end)

    async def _restore(self, seq: int) -> None:
        shadow, (before, after) = self._shadow, self._turns[seq]
        if not (shadow.has(before) and shadow.has(after)):
            return
        paths = await self._files.differences(shadow, after)
        touched = await self._files.differences(shadow, before)
        if paths and set(paths) <= set(differing_paths(shadow, before, shadow, after)) - set(touched):
            await self._files.correct(shadow, after)
            detail = f"restored what changed while an MCP server worked: {', '.join(paths[:5])}"
            attrs = {"level": "minor", "rung": 2, "detail": detail, "source_seq": seq}
            self._run.recorder.event("divergence", "orca", attrs=attrs)


def _changing_turns(trace: Trace, local: set[str]) -> dict[int, tuple[str, str]]:
    """The trees before and after each such turn, by the request, or the end, that follows it."""
    turns = {}
    before, after, spoke = None, None, False
    for event in trace.of("fs.snapshot", "mcp.response", "model.request", "run.end"):
        if event.type == "mcp.response":
            spoke |= event.text("server") in local
        elif event.type == "fs.snapshot":
            after = tree_of(event)
            before = before or after
        elif not event.flag("side"):
            if spoke and before and after and before != after:
                turns[event.seq] = (before, after)
            before, spoke = after, False
    return turns
