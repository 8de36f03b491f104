"""Where a comparison's forks run."""

from dataclasses import dataclass
from typing import Protocol

from orca.base.errors import OrcaError
from orca.base.log import OnLog
from orca.base.options import Options
from orca.compare.forks import run_baseline, run_job
from orca.compare.jobs import Job, Row, Task, Verdict
from orca.trace.store import Store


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
        """Run one fork, put its trace in the caller's store and return its row. Raising ends the comparison."""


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
