"""`orca worker`: work out how many forks fit on this machine, join a scheduler, and run its jobs."""

import asyncio
import os
import socket
import threading
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

from distributed import Worker

from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.run.option_checks import limits_of
from orca.run.record import routes_for
from orca.runner.access import Address, SchedulerAccess, using_dask
from orca.runner.job_runner import JobRunner
from orca.runtime.engine import open_engine
from orca.runtime.spec import Limits
from orca.workspace.scratch import scratch_folder, sweep

_TIDY_SECONDS = 5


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
        forks = f"{slots} fork{'s' * (slots > 1)}"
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
