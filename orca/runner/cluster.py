"""The client's connection to a scheduler. Every wait ends if the scheduler or all workers are lost."""

import asyncio
import concurrent.futures
import time
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from distributed import Client

from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.compare.driver import BackendLost
from orca.compare.jobs import Job, Task
from orca.runner.access import SILENCE_SECONDS, SchedulerAccess, using_dask
from orca.runner.job_runner import perform
from orca.runner.messages import Sent

Result = TypeVar("Result")

_POLL_SECONDS = 0.5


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
        """Bring `workers` up to date."""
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


@asynccontextmanager
async def open_cluster(access: SchedulerAccess, wait: float, log: OnLog) -> AsyncIterator[Cluster]:
    """Connect and wait for a worker. On exit, the workers cancel this client's remaining work."""
    async with using_dask(log):
        await access.greet(wait)
        async with Client(
            str(access.address),
            security=access.security,
            timeout=wait,
            asynchronous=True,
            set_as_default=False,
        ) as client:
            cluster = Cluster(client, access, wait, log)
            try:
                await cluster.ready()
                yield cluster
            finally:
                cluster.close()
