"""A comparison's backend on a cluster: runs go out as bundles, and forks come back as bundles."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import fields

from distributed import KilledWorker

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.backends import Lost
from orca.compare.jobs import Job, Row, Task, Verdict, error_row
from orca.permissions import grants
from orca.runner.access import SchedulerAccess
from orca.runner.answers import Answer
from orca.runner.bundles import pack, unpack
from orca.runner.cluster import Cluster, open_cluster
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

_IN_A_TASK = ("setup", "max_turns", "max_cost")
_LEFT_BEHIND = ("setup", "env", "mount", "mcp_config")
_MOST_PROVIDERS = 3  # each costs a sandbox, and a misspelt model would go round every worker


class Remote:
    """A worker that cannot begin some work passes it to the others, so one bad worker spoils no row."""

    def __init__(self, cluster: Cluster, store: Store, log: OnLog) -> None:
        self._cluster = cluster
        self._store = store
        self._log = log
        self._shelving = asyncio.Lock()  # so that one run's bundle is in memory at a time
        self._shelved: set[str] = set()
        self._refusals: set[str] = set()

    @property
    def slots(self) -> int:
        """What the workers can take between them."""
        return sum(member.slots for member in self._cluster.workers.values())

    async def baseline(self, task: Task) -> Verdict | None:
        """Check the checkpoint on some worker."""
        answer, _ = await self._ask(task)
        return answer.verdict

    async def run(self, job: Job) -> Row:
        """Fork on some worker, and import the fork."""
        try:
            answer, bundle = await self._ask(job)
        except Lost:
            raise
        except OrcaError as error:
            return error_row(job, f"{error.message} ({error.hint})" if error.hint else error.message)
        return await asyncio.to_thread(receive, job, answer, bundle, self._store)

    async def _ask(self, work: Task | Job) -> tuple[Answer, bytes]:
        """The first answer that is no refusal, or else the last with a row. Failing that, raise a refusal."""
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
            if not error.message.startswith(tuple(self._refusals)):  # a fork's has the hint at its end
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

    async def _submit(self, work: Task | Job, prefer: set[str]) -> tuple[Answer, bytes]:
        try:
            text, bundle = await self._cluster.submit(work, prefer)
            return Answer.model_validate_json(text), bundle
        except Lost:
            raise
        except KilledWorker as error:
            raise OrcaError(f"{error.allowed_failures + 1} workers were lost while they ran it") from error
        except Exception as error:  # one fork must never cost the others their results
            raise OrcaError(f"a worker failed: {type(error).__name__}: {error}") from error


def _left_behind(task: Task, store: Store) -> list[str]:
    """The flags that a local fork would inherit from the recording, and a stranger's does not."""
    granted = (grants.lookup(store.resolve(task.run)) or {}) | ({"setup": None} if task.setup else {})
    return [f"--{name.replace('_', '-')}" for name in _LEFT_BEHIND if granted.get(name)]


def receive(job: Job, answer: Answer, bundle: bytes, store: Store) -> Row:
    """A worker's row, once the fork that it names is in the store. What does not check out is an error."""
    try:
        row = answer.row_for(job)
    except ValueError:
        return error_row(job, f"worker {answer.worker} sent a row that is not this fork's")
    if "forkRunId" in row:
        try:
            _import_fork(job, row["forkRunId"], bundle, store)
        except OrcaError as error:
            del row["forkRunId"]  # what it spent stays, for the budget
            row["verdict"], row["error"] = "error", f"the fork from worker {answer.worker}: {error.message}"
    return row


def _import_fork(job: Job, run_id: str, bundle: bytes, store: Store) -> None:
    imported = unpack(store, bundle)
    trace = imported.trace
    if (trace.run_id, trace.manifest.parent_run) != (run_id, job.task.run):
        if imported.new:
            remove_tree(trace.dir)
        raise OrcaError("its bundle holds another run")


def refuse_workers_choices(options: Options, jobs: int) -> None:
    """A flag that no worker would heed must not look as if it had been."""
    given = [
        f"--{'no-' * (field.default is True)}{field.name.replace('_', '-')}"
        for field in fields(options)
        if field.name not in _IN_A_TASK and (getattr(options, field.name) or None) != (field.default or None)
    ]
    for flag in [*given, *["--jobs"] * (jobs != 1)]:
        raise UsageError(f"with --scheduler, {flag} is each worker's own choice", "give it to `orca worker`")


@asynccontextmanager
async def open_remote(link: SchedulerAccess, wait: float, store: Store, log: OnLog) -> AsyncIterator[Remote]:
    """The backend, once the scheduler has a worker."""
    async with open_cluster(link, wait, log) as cluster:
        remote = Remote(cluster, store, log)
        log(Log("info", "runner.ready", f"workers: {len(cluster.workers)}, forks at a time: {remote.slots}"))
        yield remote
