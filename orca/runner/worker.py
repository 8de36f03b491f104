"""`orca worker`: work out how many forks fit on this machine, join a scheduler, and run its jobs."""

import asyncio
import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Hashable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import count
from orca.compare.forks import run_baseline, run_job
from orca.compare.jobs import Job, Row, Task
from orca.run.option_checks import limits_of
from orca.run.record import routes_for
from orca.runner.access import SILENCE_SECONDS, Address, SchedulerAccess, using_dask
from orca.runner.messages import MAX_LOGS, Refusal, Sent, WorkerAnswer, pack, unpack
from orca.runtime.engine import open_engine
from orca.runtime.spec import Limits
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree, scratch_folder, sweep

_SAID_ONCE = {"workspace.warning"}  # the baseline has reported these already
_TIDY_SECONDS = 5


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
                    message = f"its provider did not serve {work.variant.model or work.variant.name}"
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
        self._log(Log("info", "worker.forked", f"{job.label}: {row['verdict']}"))
        return row, bundle


class _Worker(Worker):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        """Do not start Dask's HTTP server: it has no authentication, and no setting turns it off."""


def capacity(cores: int, memory: int, limits: Limits) -> int:
    """How many sandboxes fit if each uses its full limits. One without a CPU limit counts as one core."""
    return max(1, min(int(cores / (limits.cpus or 1)), memory // limits.memory))


def check_machine(options: Options, log: OnLog) -> int:
    """Refuse an engine that cannot work, warn of what would make forks fail, and return the capacity."""
    with open_engine() as engine:
        if refusal := engine.refusal():
            raise refusal
        slots = capacity(engine.info["NCPU"], engine.info["MemTotal"], limits_of(options))
    if not routes_for(options).reachable():
        hint = "set a key such as ANTHROPIC_API_KEY, pass --upstream-* or run `orca setup`"
        log(Log("warn", "worker.keyless", "this worker has no key and no upstream", hint))
    return slots


async def work(
    access: SchedulerAccess,
    options: Options,
    log: OnLog,
    until: threading.Event,
    *,
    slots: int,
    allow_setup: bool,
    advertised: Address | None,
    wait: float,
) -> tuple[str, int]:
    """Serve until `until` is set or the task is cancelled. Return the worker's name and its fork count."""
    await asyncio.to_thread(sweep)  # remove the scratch folders of killed workers
    name = f"{socket.gethostname()}-{os.urandom(2).hex()}"
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(scratch_folder("worker"))
        await stack.enter_async_context(using_dask(log))
        await access.greet(wait)
        job_runner = JobRunner(folder, options, allow_setup, log)
        worker = _Worker(
            str(access.address),
            security=access.security,
            host=str(advertised.everywhere if advertised else _facing(access.address)),
            contact_address=str(advertised) if advertised else None,
            name=name,
            nthreads=slots,
            memory_limit=0,  # the sandboxes hold the memory, and the engine limits them
            local_directory=str(folder),
            death_timeout=wait,
            plugins=(job_runner,),
        )
        stack.push_async_callback(worker.close)
        await _join(worker, wait)
        forks = count(slots, "fork")
        log(Log("info", "worker.ready", f"worker {name} joined {access.address}, for {forks} at a time"))
        with suppress(asyncio.CancelledError):
            await _serve(worker, job_runner, until)
    return name, job_runner.forks


def _facing(scheduler: Address) -> Address:
    """The address to bind: a free port on the interface that reaches the scheduler, not on all of them."""
    family, kind, _, _, target = socket.getaddrinfo(scheduler.host, scheduler.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(target)  # sends nothing
        return replace(scheduler, host=probe.getsockname()[0], port=0)


async def _join(worker: Worker, wait: float) -> None:
    """Start the worker, and check that the scheduler can connect back to it, as it must to fetch results."""
    try:
        await worker
    except (RuntimeError, TimeoutError) as error:  # Dask's wrappers for whatever kept it from starting
        raise OrcaError(f"the worker could not start: {error.__cause__ or error}") from error
    address = worker.contact_address
    with suppress(OSError):
        async with asyncio.timeout(wait):
            heard = await worker.scheduler.broadcast(
                msg={"op": "identity"}, workers=[address], on_error="ignore"
            )
        if heard.get(address, {}).get("id") == worker.id:
            return
    hint = "pass --advertise HOST:PORT, an address of this machine that the scheduler can reach"
    raise OrcaError(f"the scheduler cannot reach this worker at {address}", hint)


async def _serve(worker: Worker, job_runner: JobRunner, until: threading.Event) -> None:
    lost = OrcaError("the scheduler was lost", "start the worker again once it is back")
    tidied = time.monotonic()
    while not until.is_set():
        if worker.status.name != "running":
            raise lost
        if time.monotonic() - tidied > _TIDY_SECONDS:
            try:
                await job_runner.tidy()
            except TimeoutError:  # Dask would wait for ever on a scheduler that is connected but silent
                raise lost from None
            except OSError:
                pass
            tidied = time.monotonic()
        await asyncio.sleep(0.2)
