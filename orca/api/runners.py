"""Comparisons on other machines: the certificates, the scheduler and the workers."""

import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypedDict

from orca.api.base import Base
from orca.api.sharing import File
from orca.base.errors import OrcaError, UsageError
from orca.base.options import Options

if TYPE_CHECKING:
    from orca.runner.access import SchedulerAccess
    from orca.runner.certificates import Role

WAIT = 30.0


class Certificates(TypedDict):
    """Each role's file, and when they expire."""

    scheduler: str
    worker: str
    client: str
    expires: str


class Scheduled(TypedDict):
    """Where a scheduler listened."""

    address: str


class Worked(TypedDict):
    """A worker's name, and how many forks it made."""

    worker: str
    forks: int


class Runners(Base):
    """`certs`, `scheduler` and `worker`."""

    def certs(self, dir: File = "orca-certs", *, days: int = 365) -> Certificates:
        """Write a scheduler's, a worker's and a client's certificate. Each file holds its private key."""
        from orca.runner.certificates import make_certificates
        from orca.trace.store import timestamp

        paths, expires = make_certificates(self.cwd / dir, days)
        return Certificates(
            scheduler=str(paths["scheduler"]),
            worker=str(paths["worker"]),
            client=str(paths["client"]),
            expires=timestamp(expires),
        )

    def scheduler(
        self, address: str, *, cert: File | None = None, until: threading.Event | None = None
    ) -> Scheduled:
        """Hand out forks to workers, until Ctrl-C or `until`."""
        link = self._link(address, "scheduler", cert)
        import asyncio

        from orca.runner.scheduler import schedule

        return Scheduled(address=str(asyncio.run(schedule(link, self._log, until or threading.Event()))))

    def worker(
        self,
        scheduler: str,
        options: Options | None = None,
        *,
        cert: File | None = None,
        jobs: int | None = None,
        allow_setup: bool = False,
        advertise: str | None = None,
        wait: float = WAIT,
        until: threading.Event | None = None,
    ) -> Worked:
        """Run a scheduler's forks on this machine's engine and with its keys, until Ctrl-C or `until`."""
        link = self._link(scheduler, "worker", cert, wait)
        import asyncio

        from orca.run.option_checks import check_options
        from orca.runner.access import parse_advertised
        from orca.runner.worker import check_machine, work

        options = check_options(options or Options(), self.cwd)
        if not options.sandbox:
            raise UsageError("a worker runs strangers' runs, so it needs the sandbox")
        if jobs is not None and jobs < 1:
            raise UsageError("--jobs must be 1 or more")
        advertised = None if advertise is None else parse_advertised(advertise, link.address)
        capacity = check_machine(options, self._log)
        name, forks = asyncio.run(
            work(
                link,
                options,
                self._log,
                until or threading.Event(),
                slots=jobs or capacity,
                allow_setup=allow_setup,
                advertised=advertised,
                wait=wait,
            )
        )
        return Worked(worker=name, forks=forks)

    def _link(self, address: str, role: "Role", cert: File | None, wait: float = WAIT) -> "SchedulerAccess":
        if find_spec("distributed") is None:
            raise OrcaError(
                "runners need Dask, which is not installed",
                "install orca with its extra: in its checkout, pipx install --force '.[runner]'",
            )
        if not 0 < wait <= 86400:
            raise UsageError("--wait must be above 0, and a day at most")
        from orca.runner.access import SchedulerAccess

        return SchedulerAccess.to(address, role, None if cert is None else self.cwd / cert)
