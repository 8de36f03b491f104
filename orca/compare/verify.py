"""--verify: the user's own check, in the fork's sandbox, once the agent has gone and the network with it."""

import asyncio
from pathlib import Path
from typing import Any

from orca.compare.jobs import Task, Verdict
from orca.compare.protect import Protection
from orca.run.choices import variables_of
from orca.run.command import Ran, run_command
from orca.run.context import Run
from orca.run.plan import Plan
from orca.runtime.spec import Sandbox

LISTED = 50


class Verifier:
    """The two hooks of a fork that is to be checked. `stash` is a private folder."""

    def __init__(self, task: Task, stash: Path) -> None:
        self._task = task
        self._protection = Protection(task.protect, stash) if task.protect else None

    async def at_fork(self, run: Run) -> None:
        """Put the protected files aside, before the new model has had a say."""
        if self._protection and not await asyncio.to_thread(self._protection.keep, run.folder):
            run.recorder.warn("--protect matches no file at the checkpoint")

    async def afterwards(self, run: Run) -> None:
        """Bring the protected files back, run the check, and write it down."""
        if not run.outcome.went_live:
            return
        edited = await asyncio.to_thread(self._protection.restore, run.folder) if self._protection else []
        ran = await run_verify(self._task, run.plan, run.sandbox)
        attrs: dict[str, Any] = {
            "rule": "verify",
            "command": self._task.verify,
            "verdict": verdict_of(ran),
            "exit_code": ran.exit_code,
            "duration_ms": ran.duration_ms,
            "protected_edits": edited[:LISTED],
        }
        run.recorder.event("note", "orca", attrs=attrs, payload=ran.output)


async def run_verify(task: Task, plan: Plan, sandbox: Sandbox) -> Ran:
    """Run a task's check in the workdir."""
    assert task.verify
    return await run_command(
        sandbox, task.verify, plan.workdir, task.verify_timeout, variables_of(plan.options)
    )


def verdict_of(ran: Ran) -> Verdict:
    """A check that runs out of time has failed. One that cannot start has checked nothing."""
    if not ran.started:
        return "error"
    return "pass" if ran.exit_code == 0 else "fail"
