"""A comparison's client on a cluster: runs go out as bundles, and forks come back as bundles."""

import asyncio
import concurrent.futures
import time
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import asynccontextmanager, closing
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from distributed import Client, KilledWorker

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.driver import BackendLost
from orca.compare.jobs import Job, Row, Task, Verdict, error_row
from orca.permissions import grants
from orca.runner.access import SILENCE_SECONDS, SchedulerAccess, using_dask
from orca.runner.messages import Sent, WorkerAnswer, pack, unpack
from orca.runner.worker import perform
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
_IN_A_TASK = ("setup", "max_turns", "max_cost")
_LEFT_BEHIND = ("setup", "env", "mount", "mcp_config")
_MOST_PROVIDERS = 3  # retries of a provider's refusal; a misspelt model would try every worker


class WorkerInfo(NamedTuple):
    """A worker as the scheduler knows it. The address is resolved, so it need not be the advertised one."""

    address: str
    slots: int


class Cluster:
    """Each call raises `BackendLost` if the scheduler goes, or has no worker for `wait` seconds."""

    def __init__(self, client: Client, access: SchedulerAccess, wait: float, log: OnLog) -> None:
        self.workers: dict[str, WorkerInfo] = {}
        """The connected workers, by name."""
        self._client = client
        self._scheduler: Any = client.scheduler
        self._address = access.address
        self._wait = wait
        self._log = log
        self._joined = asyncio.Event()
        self._watch = asyncio.create_task(self._until_lost())

    async def ready(self) -> None:
        """Wait for a first worker."""
        await self._guarded(self._joined.wait())

    async def shelve(self, run: str, bundle: bytes) -> None:
        """Upload a run's bundle to the scheduler. Each worker fetches it from there on first use."""
        shelving = self._scheduler.shelve_run(caller=self._client.id, run=run, bundle=bundle)
        if trouble := await self._guarded(shelving):
            hint = "make room there, or start it with another TMPDIR"
            raise OrcaError(f"the scheduler cannot keep {run} in {trouble}", hint)

    async def submit(self, work: Task | Job, prefer: Collection[str]) -> Sent:
        """Run `work` on a worker, preferably one named in `prefer`. Dask reruns it if that worker is lost."""
        key, client = f"orca-{uuid4().hex}", self._client
        if client.status != "running":
            raise self._gone()
        addresses = [member.address for name, member in self.workers.items() if name in prefer]
        where = {"workers": addresses, "allow_other_workers": True} if addresses else {}
        future = client.submit(perform, key, client.id, work, key=key, **where)
        try:
            sent: Sent = await self._guarded(future)
            return sent
        finally:
            future.release()

    async def refresh(self) -> None:
        if self._client.status != "running":
            raise self._gone()
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                workers = (await self._scheduler.identity())["workers"]
        except OSError as error:
            raise self._gone() from error
        self.workers = {worker["name"]: WorkerInfo(at, worker["nthreads"]) for at, worker in workers.items()}

    def close(self) -> None:
        """Stop polling the scheduler."""
        self._watch.cancel()

    async def _guarded(self, awaited: Awaitable[Result]) -> Result:
        async def result() -> Result:
            try:
                return await awaited
            except (OSError, concurrent.futures.CancelledError) as error:
                raise self._gone() from error

        task = asyncio.create_task(result())
        try:
            await asyncio.wait((task, self._watch), return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise self._watch.result()
        finally:
            task.cancel()

    async def _until_lost(self) -> BackendLost:
        empty_since = None
        while True:
            try:
                await self.refresh()
            except BackendLost as error:
                return error
            if self.workers:
                empty_since = None
                self._joined.set()
            elif empty_since is None:
                empty_since = time.monotonic()
                self._log(Log("info", "runner.waiting", f"waiting up to {self._wait:g} s for a worker"))
            elif time.monotonic() - empty_since > self._wait:
                hint = f"start `orca worker {self._address}`{', and add --resume' * self._joined.is_set()}"
                return BackendLost(f"the scheduler at {self._address} has no workers", hint)
            await asyncio.sleep(_POLL_SECONDS)

    def _gone(self) -> BackendLost:
        return BackendLost(f"the scheduler at {self._address} was lost", "add --resume once it is back")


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
        """Offer `work` to workers until one accepts. If all refuse, return the last failed row or raise."""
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
    """Connect, wait for a worker, and yield the backend. On exit, the workers cancel its remaining work."""
    async with using_dask(log):
        await access.greet(wait)
        async with Client(
            str(access.address),
            security=access.security,
            timeout=wait,
            asynchronous=True,
            set_as_default=False,
        ) as client:
            with closing(Cluster(client, access, wait, log)) as cluster:
                await cluster.ready()
                remote = ClusterBackend(cluster, store, log)
                message = f"workers: {len(cluster.workers)}, forks at a time: {remote.slots}"
                log(Log("info", "runner.ready", message))
                yield remote
