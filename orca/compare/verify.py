"""--verify: run the user's check in the fork's sandbox, offline, after the agent has exited."""

import asyncio
from pathlib import Path

from orca.capture.capture import CaptureContext
from orca.compare.jobs import Task, Verdict
from orca.compare.protect import Protection
from orca.permissions import Permissions
from orca.run.command import CommandResult, run_command
from orca.runtime.session import Sandbox
from orca.trace.notes import Verified

LISTED = 50


class Verifier:
    """The hooks that run at the fork point and after the agent. `stash` holds copies of protected files."""

    def __init__(self, task: Task, stash: Path) -> None:
        self._task = task
        self._protection = Protection(task.protect, stash) if task.protect else None

    async def at_fork(self, run: CaptureContext) -> None:
        """Save the protected files before the new model can change them."""
        if self._protection and not await asyncio.to_thread(self._protection.keep, run.folder):
            run.recorder.warn("--protect matches no file at the checkpoint")

    async def afterwards(self, run: CaptureContext) -> None:
        """Restore the protected files, run the check, and record its result in the trace."""
        if not run.live:
            return
        edited = await asyncio.to_thread(self._protection.restore, run.folder) if self._protection else []
        ran = await run_verify(self._task, run.launch.workdir, run.permissions, run.sandbox)
        note = Verified(
            command=self._task.verify or "",
            verdict=verdict_of(ran),
            exit_code=ran.exit_code,
            duration_ms=ran.duration_ms,
            protected_edits=edited[:LISTED],
        )
        run.recorder.write(note, payload=ran.output)


async def run_verify(task: Task, workdir: str, permissions: Permissions, sandbox: Sandbox) -> CommandResult:
    """Run a task's check in the workdir."""
    assert task.verify
    return await run_command(sandbox, task.verify, workdir, task.verify_timeout, permissions.variables)


def verdict_of(ran: CommandResult) -> Verdict:
    """The verdict of a check: `fail` if it timed out or exited non-zero, `error` if it could not start."""
    if not ran.started:
        return "error"
    return "pass" if ran.exit_code == 0 else "fail"
