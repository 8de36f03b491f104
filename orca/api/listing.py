"""List the runs of a project, and the events and checkpoints of one."""

import builtins
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from orca.api.base import Base
from orca.base.log import Log


class RunRow(TypedDict):
    """One run in the store."""

    runId: str
    createdAt: str
    dir: str
    parentRun: NotRequired[str]
    forkPoint: NotRequired[int]


class CheckpointRow(TypedDict):
    """A point that a fork can start from."""

    seq: int
    turn: int
    fsTree: NotRequired[str]


class Listing(Base):
    """`list`, `events` and `checkpoints`."""

    def list(self) -> builtins.list[RunRow]:
        """The project's runs, newest first."""
        rows = []
        for run in self._store.runs():
            row = RunRow(runId=run.run_id, createdAt=run.created_at, dir=str(run.dir))
            if run.parent_run is not None:
                row["parentRun"] = run.parent_run
            if run.fork_point is not None:
                row["forkPoint"] = run.fork_point
            rows.append(row)
        return rows

    def run_dir(self, run: str = "last") -> Path:
        """The folder of a run."""
        return self._store.resolve(run)

    def events(self, run: str = "last") -> builtins.list[dict[str, Any]]:
        """The events as stored, with blob references unresolved."""
        trace = self._store.open(run)
        for problem in trace.problems:
            self._log(Log("warn", "trace.problem", str(problem)))
        return [event.raw() for event in trace.events]

    def checkpoints(self, run: str = "last") -> builtins.list[CheckpointRow]:
        """The events that `--from` accepts without snapping back."""
        rows = []
        for point in self._store.open(run).checkpoints():
            rows.append(CheckpointRow(seq=point.seq, turn=point.turn))
            if point.tree:
                rows[-1]["fsTree"] = point.tree
        return rows
