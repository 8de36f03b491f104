"""Fork runs onto several models, and report on the results."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from orca.api.runners import WAIT, Runners
from orca.api.sharing import ExportedRun, File, Sharing
from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from orca.compare.driver import Backend
    from orca.compare.jobs import Progress, Row


class Comparing(Sharing, Runners):
    """`compare`."""

    def compare(
        self,
        run: str | Sequence[str] = "last",
        options: Options | None = None,
        *,
        models: Sequence[str] = (),
        from_seq: int | None = None,
        verify: str | None = None,
        verify_timeout: float | None = None,
        protect: Sequence[str] = (),
        loose: bool = False,
        repeat: int | None = None,
        jobs: int = 1,
        budget: float | None = None,
        resume: bool = False,
        scheduler: str | None = None,
        cert: File | None = None,
        wait: float = WAIT,
        leave_out: Sequence[File] = (),
        on_progress: Callable[["Progress"], None] | None = None,
    ) -> list["Row"]:
        """Fork a run, several, or a suite file's onto each model or variant. This costs tokens.

        There is one row for each fork. Rows are saved as they arrive, and on Ctrl-C the KeyboardInterrupt
        has those so far as `rows`. The paths in `leave_out`, such as reports, are no part of a task's `repo`.
        """
        import asyncio

        from orca.compare.conditions import Conditions
        from orca.compare.driver import drive
        from orca.compare.jobs import Interrupted
        from orca.compare.planning import Planner, check_prices
        from orca.compare.results import open_results
        from orca.compare.suite import settings_from

        if jobs < 1:
            raise UsageError("--jobs must be 1 or more")
        if budget is not None and not budget > 0:
            raise UsageError("--budget must be above 0")
        options = options or Options()
        if not options.sandbox:
            raise UsageError(
                "without a sandbox, every fork would work in the real project", "drop --no-sandbox"
            )
        place = self._backend(options, jobs, scheduler, cert, wait)
        flags = settings_from(
            {"from": from_seq, "setup": options.setup, "verify": verify, "verify_timeout": verify_timeout},
            protect,
        )
        outputs = [self.cwd / path for path in leave_out]
        planner = Planner(self._store, options, flags, loose, self._log, self._imported, outputs)
        grid = planner.grid([run] if isinstance(run, str) else run, models, repeat)
        if scheduler is None:  # a worker has its own prices
            check_prices(grid.variants, options.max_cost, budget)
        conditions = Conditions(self._store, grid, options, local=scheduler is None)
        with open_results(self._store, grid, conditions, resume=resume) as results:
            if results.outdated:
                message = (
                    f"{results.outdated} of the saved forks had other options or providers, so they run again"
                )
                self._log(Log("warn", "compare.outdated", message))
            if resume:
                self._log(Log("info", "compare.resumed", f"{len(results)} of {len(grid)} forks are done"))

            async def run_all() -> None:
                async with place as backend:
                    await drive(results, backend, self._log, on_progress or (lambda progress: None), budget)

            try:
                asyncio.run(run_all())
            except KeyboardInterrupt:
                message = f"interrupted after {len(results)} of {len(grid)} forks"
                self._log(Log("warn", "compare.interrupted", message, "add --resume to run the rest"))
                raise Interrupted(results.rows()) from None
            return results.rows()

    def compare_report(self, rows: Sequence["Row"], out: File) -> ExportedRun:
        """Write rows as a page (.html), JUnit XML (.xml), JSON (.json) or a card (.svg or .png).

        A page links each failure to its run's viewer, which is written to a folder beside the page.
        """
        from orca.compare.reports import write_report

        path = self.cwd / out
        return ExportedRun(path=str(path), bytes=write_report(rows, path, self._store, self._log))

    def _backend(
        self, options: Options, jobs: int, scheduler: str | None, cert: File | None, wait: float
    ) -> "AbstractAsyncContextManager[Backend]":
        from contextlib import nullcontext

        from orca.compare.driver import LocalBackend

        if scheduler is None:
            if cert is not None:
                raise UsageError("--cert is for a scheduler, and none is named", "add --scheduler ADDRESS")
            return nullcontext(LocalBackend(self._store, options, self._log, jobs))
        link = self._link(scheduler, "client", cert, wait)
        from orca.runner.backend import open_remote, refuse_worker_only_flags

        refuse_worker_only_flags(options, jobs)
        return open_remote(link, wait, self._store, self._log)

    def _imported(self, bundle: File) -> str:
        return self.import_run(bundle)["runId"]
