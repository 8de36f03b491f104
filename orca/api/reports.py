"""Reports that explain a stored run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orca.api.base import Base
from orca.base.log import Log
from orca.base.options import Options

if TYPE_CHECKING:
    from orca.report.blame import Bisection, BlameReport
    from orca.report.diff import Patch, RunDiff
    from orca.report.files import CheckedOut
    from orca.report.graph import CausalGraph
    from orca.report.show import Detail, Shown
    from orca.trace.reader import Trace


class Reports(Base):
    """`show`, `graph`, `blame`, `bisect`, `diff` and `checkout`.

    The text in their results is the trace's own, so escape it wherever it is shown.
    """

    def show(
        self,
        run: str = "last",
        *,
        kinds: Sequence[str] = (),
        turns: tuple[int, int] | None = None,
        path: str | None = None,
    ) -> "Shown":
        """A run's timeline, usage and what deserves attention. `turns` is a first and a last turn."""
        from orca.report.show import show

        return show(self._store.open(run), kinds, turns, None if path is None else self._in_project(path))

    def show_event(self, run: str, seq: int) -> "Detail":
        """One event in full."""
        from orca.report.show import detail

        return detail(self._store.open(run), seq)

    def graph(self, run: str = "last", *, to: int | None = None) -> "CausalGraph":
        """What led to what, or only what led to the event `to`."""
        from orca.report.graph import graph

        return graph(self._store.open(run), to)

    def blame(self, run: str, path: str) -> "BlameReport":
        """Each change to a file, and the calls that could have made it."""
        from orca.report.blame import blame

        return blame(self._for_files(run), self._in_project(path))

    def bisect(
        self,
        run: str = "last",
        options: Options | None = None,
        *,
        verify: str,
        from_seq: int | None = None,
        linear: bool = False,
    ) -> "Bisection":
        """Find the snapshot at which `verify` goes from passing to failing, or back. It calls no model."""
        import asyncio

        from orca.replay.stored_run import StoredRun
        from orca.report.blame import bisection, states_of
        from orca.report.files import Snapshots
        from orca.run.bisect import Prober

        parent = StoredRun.open(self._store.resolve(run))
        self._warn_if_cut_off(parent.trace)
        snapshots = Snapshots(parent.trace)
        states = states_of(snapshots, from_seq)
        prober = Prober(self._store, parent, verify, options or Options(), self._log)
        found = asyncio.run(prober.search(states, linear=linear))
        return bisection(snapshots, verify, states, prober.results, found)

    def diff(
        self,
        run: str = "last",
        *,
        from_seq: int | None = None,
        to: int | None = None,
        paths: Sequence[str] = (),
    ) -> "Patch":
        """What a run changed, as a patch that `git apply` takes."""
        from orca.report.diff import patch

        return patch(self._for_files(run), from_seq, to, [self._in_project(path) for path in paths])

    def diff_runs(self, a: str, b: str) -> "RunDiff":
        """Where two runs part, and how their files and cost differ."""
        from orca.report.diff import contrast

        return contrast(self._for_files(a), self._for_files(b))

    def checkout(self, run: str, dir: str | os.PathLike[str], *, at: int | None = None) -> "CheckedOut":
        """Write the files as they were at the event `at`, or at the end, into a new or empty folder."""
        from orca.report.files import checkout

        return checkout(self._for_files(run), at, (self.cwd / dir).resolve())

    def _for_files(self, run: str) -> "Trace":
        trace = self._store.open(run)
        self._warn_if_cut_off(trace)
        return trace

    def _warn_if_cut_off(self, trace: "Trace") -> None:
        from orca.report.files import Snapshots

        if (snapshots := Snapshots(trace)).cut_off:
            message = f"{trace.run_id} was killed or is still going, so {snapshots.blind_spot()}"
            self._log(
                Log("warn", "snapshots.cut_off", message, "`orca show` lists the calls that came later")
            )

    def _in_project(self, path: str) -> str:
        """Make a path in the project relative, since the run may have been recorded in another folder."""
        return str(Path(path).relative_to(self.cwd)) if Path(path).is_relative_to(self.cwd) else path
