"""Where a comparison's forks run."""

from dataclasses import dataclass
from typing import Protocol

from orca.base.errors import OrcaError
from orca.base.log import OnLog
from orca.base.options import Options
from orca.compare.forks import run_baseline, run_job
from orca.compare.jobs import Job, Row, Task, Verdict
from orca.trace.store import Store


class Lost(OrcaError):
    """A backend has gone: its scheduler, or all its workers. No fork can run."""


class Backend(Protocol):
    """Runs `run_baseline` and `run_job` somewhere. A call that is cancelled leaves no container."""

    @property
    def slots(self) -> int:
        """How many calls to have under way. It may change while they run."""

    async def baseline(self, task: Task) -> Verdict | None:
        """What the task's check says of the checkpoint itself."""

    async def run(self, job: Job) -> Row:
        """One fork's row, once its trace is in the caller's store. An exception ends the comparison."""


@dataclass(frozen=True)
class Local:
    """This machine's engine, with `slots` containers side by side."""

    store: Store
    options: Options
    log: OnLog
    slots: int = 1

    async def baseline(self, task: Task) -> Verdict | None:
        """Check the checkpoint here."""
        return await run_baseline(task, self.store, self.options, self.log)

    async def run(self, job: Job) -> Row:
        """Fork here."""
        return await run_job(job, self.store, self.options, self.log)
