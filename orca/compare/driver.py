"""Run a comparison on a local or remote backend: first the baselines, then each fork that has no result."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, Protocol, TypeVar

from orca.base.errors import OrcaError, SandboxError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.forks import run_baseline, run_job
from orca.compare.jobs import Job, Key, Progress, Row, Task, Verdict
from orca.compare.results import Results
from orca.trace.store import Store

Item = TypeVar("Item")

_RECOUNT_SECONDS = 1.0  # how often to check whether new workers have added slots


class BackendLost(OrcaError):
    """The backend lost its scheduler or all of its workers, so no more forks can run."""


class Backend(Protocol):
    """Runs baselines and forks, locally or on a cluster. Cancelling a call removes its container."""

    @property
    def slots(self) -> int:
        """How many calls may run at once. This can change during a comparison."""

    async def baseline(self, task: Task) -> Verdict | None:
        """Run the task's --verify command on the unchanged checkpoint, and return its verdict."""

    async def run(self, job: Job) -> Row:
        """Run one fork, store its trace locally and return its row. An exception ends the comparison."""


@dataclass(frozen=True)
class LocalBackend:
    """The backend that runs forks on this machine, up to `slots` containers at once."""

    store: Store
    options: Options
    log: OnLog
    slots: int = 1

    async def baseline(self, task: Task) -> Verdict | None:
        return await run_baseline(task, self.store, self.options, self.log)

    async def run(self, job: Job) -> Row:
        return await run_job(job, self.store, self.options, self.log)


async def drive(
    results: Results,
    backend: Backend,
    log: OnLog,
    on_progress: Callable[[Progress], None],
    budget: float | None = None,
) -> None:
    """Run the jobs that have no row in `results`. Call `on_progress` when a fork starts and when it ends."""
    total, running = len(results.grid), dict[Key, Job]()

    def tell(row: Row | None = None) -> None:
        on_progress(Progress(len(results), total, tuple(running.values()), row))

    async def fork(job: Job) -> None:
        running[job.key] = job
        tell()
        row = await backend.run(job)
        results.add(row)
        del running[job.key]
        tell(row)

    def affordable() -> Iterator[Job]:
        return takewhile(lambda job: not _over(results, budget), results.missing())

    tell()
    tasks = dict.fromkeys(job.task for job in affordable())
    await _run_concurrently(iter(tasks), partial(_baseline, backend=backend, log=log), backend)
    await _run_concurrently(affordable(), fork, backend)
    if len(results) < total:
        message = f"{total - len(results)} of {total} forks were not started: {_over(results, budget)}"
        log(Log("warn", "compare.budget", message, "change --budget and add --resume"))


def _over(results: Results, budget: float | None) -> str | None:
    """Why the budget forbids more forks, if it does. Running forks finish, so the total can exceed it."""
    if budget is not None and results.uncosted:
        return f"the cost of a fork on {results.uncosted} is unknown, so --budget cannot hold"
    if budget is not None and results.spent >= budget:
        return f"${results.spent:.4f} is spent, and --budget is {budget:g}"
    return None


async def _baseline(task: Task, backend: Backend, log: OnLog) -> None:
    try:
        verdict = await backend.baseline(task)
    except (BackendLost, SandboxError, UsageError):
        raise  # every other task would fail the same way
    except OrcaError as error:
        return log(Log("warn", "compare.baseline", f"{task.name}: {error.message}", error.hint))
    if verdict == "pass":
        message = f"{task.name}: --verify already passes on the checkpoint, so a pass shows nothing"
        log(Log("warn", "verify.passes", message, "fork from earlier, or use a stricter check"))
    elif verdict == "error":
        message = f"{task.name}: --verify cannot start on the checkpoint"
        log(Log("warn", "verify.cannot_start", message, "check its spelling, --setup and --image"))


async def _run_concurrently(
    items: Iterator[Item], work: Callable[[Item], Coroutine[Any, Any, None]], backend: Backend
) -> None:
    """Run `work` on each item, up to `backend.slots` at once. The first exception cancels the rest.

    An item is taken from the iterator only when a slot is free, so the budget is checked at that moment.
    """
    under_way: set[asyncio.Task[None]] = set()
    try:
        while True:
            while len(under_way) < max(backend.slots, 1) and (item := next(items, None)) is not None:
                under_way.add(asyncio.create_task(work(item)))
            if not under_way:
                return
            ended, _ = await asyncio.wait(
                under_way, timeout=_RECOUNT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for task in ended:
                under_way.remove(task)
                task.result()
    finally:
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
