"""Dask's scheduler, without its HTTP port, and with storage for the bundles that workers fetch."""

import asyncio
import tempfile
import threading
from contextlib import ExitStack
from typing import IO, Any

from distributed import Scheduler
from distributed.scheduler import TaskState

from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.runner.access import Address, SchedulerAccess, parse_address, using_dask
from orca.version import __version__


class _Scheduler(Scheduler):
    """Keeps each client's bundles in unnamed temporary files until that client disconnects."""

    def __init__(self, access: SchedulerAccess, log: OnLog) -> None:
        self._log = log
        self._shelf: dict[str, dict[str, IO[bytes]]] = {}
        super().__init__(host=str(access.address), security=access.security, dashboard=False)
        self.handlers |= {"shelve_run": self._shelve, "fetch_run": self._fetch, "callers": self._callers}

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        """Do not start Dask's HTTP server: it has no authentication, and no setting turns it off."""

    def is_rootish(self, ts: TaskState) -> bool:
        """Queue each fork here until any slot is free, rather than behind one worker's slow fork."""
        return not ts.worker_restrictions

    def identity(self, n_workers: int = -1) -> dict[str, Any]:
        return super().identity(n_workers) | {"orca": __version__}

    def remove_client(self, client: str, stimulus_id: str | None = None) -> None:
        super().remove_client(client, stimulus_id)
        for file in self._shelf.pop(client, {}).values():
            file.close()

    def _shelve(self, caller: str, run: str, bundle: bytes) -> str | None:
        """Store a bundle. An error is returned as text, since the client takes an OSError for a lost link."""
        try:
            if caller in self.clients:
                with ExitStack() as stack:
                    file = stack.enter_context(tempfile.TemporaryFile())
                    file.write(bundle)
                    file.flush()
                    stack.pop_all()
                self._shelf.setdefault(caller, {})[run] = file
        except OSError as error:
            return f"{tempfile.gettempdir()}: {error.strerror}"
        return None

    def _fetch(self, caller: str, run: str, worker: str) -> bytes:
        self._log(Log("info", "scheduler.sent", f"sending {run} to {worker}"))
        file = self._shelf[caller][run]
        file.seek(0)
        return file.read()

    def _callers(self) -> list[str]:
        return list(self._shelf)


async def schedule(access: SchedulerAccess, log: OnLog, until: threading.Event) -> Address:
    """Serve until `until` is set or the task is cancelled, and return the address that was served."""
    async with using_dask(log):
        scheduler = _Scheduler(access, log)
        try:
            await scheduler
        except RuntimeError as error:  # Dask's wrapper for whatever kept it from starting
            reason = getattr(error.__cause__, "strerror", error.__cause__)
            raise OrcaError(
                f"cannot listen on {access.address}: {reason}", "choose another address"
            ) from error
        address = parse_address(scheduler.listen_address)
        if not address.tls:
            message = "without TLS, every user of this machine can run code as you"
            log(Log("warn", "scheduler.plain", message, "`orca certs` makes what tls:// needs"))
        log(Log("info", "scheduler.ready", f"listening on {address}"))
        try:
            while not until.is_set() and scheduler.status.name == "running":
                await asyncio.sleep(0.2)
        except asyncio.CancelledError:
            pass
        finally:
            await scheduler.close()
        return address
