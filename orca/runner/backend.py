"""A comparison's backend on a cluster: runs go out as bundles, and forks come back as bundles."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import fields

from distributed import KilledWorker

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.driver import BackendLost
from orca.compare.jobs import Job, Row, Task, Verdict, error_row
from orca.permissions import grants
from orca.runner.access import SchedulerAccess
from orca.runner.cluster import Cluster, open_cluster
from orca.runner.messages import WorkerAnswer, pack, unpack
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

_IN_A_TASK = ("setup", "max_turns", "max_cost")
_LEFT_BEHIND = ("setup", "env", "mount", "mcp_config")
_MOST_PROVIDERS = 3  # retries of a provider's refusal; a misspelt model would try every worker


class ClusterBackend:
    """The backend that runs forks on a cluster. Work that one worker refuses is offered to the others."""

    def __init__(self, cluster: Cluster, store: Store, log: OnLog) -> None:
        self._cluster = cluster
        self._store = store
        self._log = log
        self._shelving = asyncio.Lock()  # so that one run's bundle is in memory at a time
        self._shelved: set[str] = set()
        self._refusals: set[str] = set()

    @property
    def slots(self) -> int:
        """The total number of forks that the workers can run at once."""
        return sum(member.slots for member in self._cluster.workers.values())

    async def baseline(self, task: Task) -> Verdict | None:
        """Check the checkpoint on some worker."""
        answer, _ = await self._ask(task)
        return answer.verdict

    async def run(self, job: Job) -> Row:
        """Fork on some worker, and import the fork."""
        try:
            answer, bundle = await self._ask(job)
        except BackendLost:
            raise
        except OrcaError as error:
            return error_row(job, f"{error.message} ({error.hint})" if error.hint else error.message)
        return await asyncio.to_thread(receive, job, answer, bundle, self._store)

    async def _ask(self, work: Task | Job) -> tuple[WorkerAnswer, bytes]:
        """Offer `work` to workers until one accepts. If all refuse, return the last failed row, or else
        raise.
        """
        await self._shelve(work.task if isinstance(work, Job) else work)
        refused: set[str] = set()
        untried: set[str] = set()
        failed, failures = None, 0
        while True:
            answer, bundle = await self._submit(work, untried)
            if not answer.refusal:
                break
            error = answer.refusal.error(answer.worker)
            refused.add(answer.worker)
            if answer.row:
                failed, failures = (answer, bundle), failures + 1
            await self._cluster.refresh()
            if not (untried := self._cluster.workers.keys() - refused) or failures == _MOST_PROVIDERS:
                answer, bundle = failed or (answer, bundle)
                break
            if not error.message.startswith(tuple(self._refusals)):  # a fork's message ends with its hint
                self._refusals.add(error.message)
                self._log(Log("warn", "runner.refused", f"{error.message}; trying another", error.hint))
        for entry in answer.logs:
            self._log(entry)
        if answer.refusal and not answer.row:
            raise answer.refusal.error(answer.worker)
        return answer, bundle

    async def _shelve(self, task: Task) -> None:
        async with self._shelving:
            if task.run in self._shelved:
                return
            await self._cluster.shelve(task.run, await asyncio.to_thread(pack, self._store, task.run))
            self._shelved.add(task.run)
            if flags := await asyncio.to_thread(_left_behind, task, self._store):
                message = f"{task.name} was recorded with {', '.join(flags)}, which no worker is sent"
                hint = "give --setup to `orca compare`, and the other flags to `orca worker`"
                self._log(Log("warn", "runner.left_behind", message, hint))

    async def _submit(self, work: Task | Job, prefer: set[str]) -> tuple[WorkerAnswer, bytes]:
        try:
            text, bundle = await self._cluster.submit(work, prefer)
            return WorkerAnswer.model_validate_json(text), bundle
        except BackendLost:
            raise
        except KilledWorker as error:
            raise OrcaError(f"{error.allowed_failures + 1} workers were lost while they ran it") from error
        except Exception as error:  # one fork's failure must not end the comparison
            raise OrcaError(f"a worker failed: {type(error).__name__}: {error}") from error


def _left_behind(task: Task, store: Store) -> list[str]:
    """The recording's flags that a local fork would inherit, but that are not sent to workers."""
    granted = (grants.lookup(store.resolve(task.run)) or {}) | ({"setup": None} if task.setup else {})
    return [f"--{name.replace('_', '-')}" for name in _LEFT_BEHIND if granted.get(name)]


def receive(job: Job, answer: WorkerAnswer, bundle: bytes, store: Store) -> Row:
    """Validate a worker's row and import its fork. If either is invalid, return an `error` row."""
    try:
        row = answer.row_for(job)
    except ValueError:
        return error_row(job, f"worker {answer.worker} sent a row that is not this fork's")
    if "forkRunId" in row:
        try:
            _import_fork(job, row["forkRunId"], bundle, store)
        except OrcaError as error:
            del row["forkRunId"]  # keep the cost, which counts against the budget
            row["verdict"], row["error"] = "error", f"the fork from worker {answer.worker}: {error.message}"
    return row


def _import_fork(job: Job, run_id: str, bundle: bytes, store: Store) -> None:
    imported = unpack(store, bundle)
    trace = imported.trace
    if (trace.run_id, trace.manifest.parent_run) != (run_id, job.task.run):
        if imported.new:
            remove_tree(trace.dir)
        raise OrcaError("its bundle holds another run")


def refuse_worker_only_flags(options: Options, jobs: int) -> None:
    """Refuse flags that have no effect with --scheduler, because each worker sets them for itself."""
    given = [
        f"--{'no-' * (field.default is True)}{field.name.replace('_', '-')}"
        for field in fields(options)
        if field.name not in _IN_A_TASK and (getattr(options, field.name) or None) != (field.default or None)
    ]
    for flag in [*given, *["--jobs"] * (jobs != 1)]:
        raise UsageError(f"with --scheduler, {flag} is each worker's own choice", "give it to `orca worker`")


@asynccontextmanager
async def open_remote(
    access: SchedulerAccess, wait: float, store: Store, log: OnLog
) -> AsyncIterator[ClusterBackend]:
    """Connect to the scheduler, wait for a worker, and yield the backend."""
    async with open_cluster(access, wait, log) as cluster:
        remote = ClusterBackend(cluster, store, log)
        log(Log("info", "runner.ready", f"workers: {len(cluster.workers)}, forks at a time: {remote.slots}"))
        yield remote
