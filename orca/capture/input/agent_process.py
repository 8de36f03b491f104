"""Start the agent's process, and the tasks that serve it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from orca.base.errors import OrcaError
from orca.run.context import Run
from orca.runtime.spec import Output, Process


async def spawn(
    run: Run, output: Output, *, terminal: tuple[int, int] | None = None, stdin: bool = False
) -> Process:
    """The agent, as its launch says."""
    return await run.sandbox.spawn(
        run.launch.argv,
        env=run.launch.env,
        cwd=run.plan.workdir,
        output=output,
        terminal=terminal,
        stdin=stdin or terminal is not None,
        shims=run.plan.options.shell,
    )


@asynccontextmanager
async def alongside(run: Run, *jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `jobs` for as long as the block lasts. One that fails ends the run, or the agent would wait on."""

    def ended(task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, OrcaError):
            run.recorder.halt(error)
        elif error:
            run.recorder.halt(OrcaError(f"the agent's input failed: {error!r}"))

    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        task.add_done_callback(ended)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
