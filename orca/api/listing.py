"""List a run's events and checkpoints."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from orca.api.base import Base
from orca.base.log import Log


class CheckpointRow(TypedDict):
    """A point that a fork can start from."""

    seq: int
    turn: int
    fsTree: NotRequired[str]


class Listing(Base):
    """`events` and `checkpoints`."""

    def run_dir(self, run: str = "last") -> Path:
        """The folder of a run."""
        return self._store.resolve(run)

    def events(self, run: str = "last") -> list[dict[str, Any]]:
        """The events as stored, with blob references unresolved."""
        trace = self._store.open(run)
        for problem in trace.problems:
            self._log(Log("warn", "trace.problem", str(problem)))
        return [event.raw() for event in trace.events]

    def checkpoints(self, run: str = "last") -> list[CheckpointRow]:
        """The events that `--from` accepts without snapping back."""
        rows = []
        for point in self._store.open(run).checkpoints():
            rows.append(CheckpointRow(seq=point.seq, turn=point.turn))
            if point.tree:
                rows[-1]["fsTree"] = point.tree
        return rows
