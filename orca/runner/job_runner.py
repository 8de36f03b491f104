"""Run a job on a worker: fetch its run once, then fork it exactly as a local comparison does."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.forks import run_baseline, run_job
from orca.compare.jobs import Job, Row, Task
from orca.runner.access import SILENCE_SECONDS
from orca.runner.messages import MAX_LOGS, Refusal, Sent, WorkerAnswer, pack, unpack
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

_SAID_ONCE = {"workspace.warning"}  # the baseline has reported these already


async def perform(key: str, caller: str, work: Task | Job) -> Sent:
    """Run a baseline or a fork on the current worker. This is the only function that clients submit."""
    job_runner = get_worker().plugins[JobRunner.name]
    assert isinstance(job_runner, JobRunner)
    return await job_runner.perform(key, caller, work)


def _rejected_by_provider(row: Row) -> bool:
    """Whether the provider rejected the fork before it cost anything, so that another worker may try it."""
    unpaid = not (row["inputTokens"] or row["outputTokens"] or "verifyExitCode" in row)
    return row["verdict"] == "error" and row["liveCalls"] > 0 and unpaid


class JobRunner(WorkerPlugin):
    """Holds the worker's options and one store for each client. Neither is ever sent over the network."""

    name = "orca"

    def __init__(self, folder: Path, options: Options, allow_setup: bool, log: OnLog) -> None:
        self.forks = 0
        self._folder = folder
        self._options = options
        self._allow_setup = allow_setup
        self._log = log
        self._stores: dict[str, Store] = {}
        self._fetching = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._running: dict[Hashable, tuple[str, asyncio.Task[Any]]] = {}

    def setup(self, worker: Worker) -> None:
        self._worker = worker

    def transition(self, key: Hashable, start: str, finish: str, **kwargs: Any) -> None:
        """Cancel a fork that its client has dropped. Dask would let it run on, and it would keep spending."""
        if start == "executing" and key in self._running:
            self._running[key][1].cancel()

    async def perform(self, key: str, caller: str, work: Task | Job) -> Sent:
        """Run `work` until it ends, or its caller no longer wants it."""
        answer, bundle = WorkerAnswer(worker=str(self._worker.name)), b""
        task, running = work.task if isinstance(work, Job) else work, asyncio.current_task()
        assert running

        def log(entry: Log) -> None:
            self._log(entry._replace(level="debug"))
            known = entry.event == "replay.stranger" or (isinstance(work, Job) and entry.event in _SAID_ONCE)
            if entry.level != "debug" and not known and len(answer.logs) < MAX_LOGS:
                answer.logs.append(entry)

        self._running[key] = caller, running
        try:
            if task.setup and not self._allow_setup:
                hint = "its owner can allow that with `orca worker --allow-setup`"
                raise UsageError(f"{task.name} has a setup command, which this worker may not run", hint)
            store = await self._store_with(caller, task.run)
            if isinstance(work, Job):
                row, bundle = await self._fork(work, store, log)
                answer.row = dict(row)
                if _rejected_by_provider(row):
                    message = f"its provider did not serve {work.model}"
                    answer.refusal = Refusal(message=message, hint=row["error"])
            else:
                answer.verdict = await run_baseline(task, store, self._options, log)
        except Exception as cause:  # an OSError raised in the client would look like a lost scheduler
            error = cause if isinstance(cause, OrcaError) else OrcaError(f"{type(cause).__name__}: {cause}")
            self._log(Log("warn", "worker.refused", f"{task.name}: {error.message}", error.hint))
            answer.refusal = Refusal(message=error.message, hint=error.hint, exit_code=error.exit_code)
        finally:
            del self._running[key]
        return answer.model_dump_json(), bundle

    async def tidy(self) -> None:
        """Delete the runs of callers that have gone. Raises TimeoutError if the scheduler is silent."""
        known = set(self._stores)
        callers = await asyncio.wait_for(self._worker.scheduler.callers(), SILENCE_SECONDS)
        wanted = {*callers, *(caller for caller, _ in self._running.values())}
        for caller in known - wanted:
            del self._fetching[caller]
            await asyncio.to_thread(remove_tree, self._stores.pop(caller).project)

    async def _store_with(self, caller: str, run: str) -> Store:
        store = self._stores.setdefault(caller, Store(self._folder / os.urandom(8).hex()))
        async with self._fetching[caller]:
            if not (store.runs_dir / run).exists():
                bundle = await self._worker.scheduler.fetch_run(
                    caller=caller, run=run, worker=self._worker.name
                )
                store.project.mkdir(0o700, exist_ok=True)
                await asyncio.to_thread(unpack, store, bundle)
        return store

    async def _fork(self, job: Job, store: Store, log: OnLog) -> tuple[Row, bytes]:
        row, bundle = await run_job(job, store, self._options, log), b""
        if (fork := row.get("forkRunId")) is None:
            raise OrcaError(row["error"])
        try:
            bundle = await asyncio.to_thread(pack, store, fork)
        except OrcaError as error:
            del row["forkRunId"]
            row["verdict"], row["error"] = "error", f"the fork could not be sent back: {error.message}"
        with suppress(OSError):  # otherwise it is removed with the client's store
            await asyncio.to_thread(remove_tree, store.runs_dir / fork)
        self.forks += 1
        self._log(Log("info", "worker.forked", f"{job.model} on {job.task.name}: {row['verdict']}"))
        return row, bundle
