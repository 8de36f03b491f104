"""The agent's standard streams: the user's terminal or pipes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Literal

from orca.run.context import Run
from orca.runtime import terminal
from orca.runtime.spec import Output, Process
from orca.text import Sanitizer


@asynccontextmanager
async def start_agent(run: Run) -> AsyncIterator[Process]:
    """Start the agent, and keep it connected to the user for as long as the block lasts."""
    launch, plan = run.launch, run.plan
    typed = run.io.interactive and plan.parent is None and terminal.has_terminal()
    process = await run.sandbox.spawn(
        launch.argv,
        env=launch.env,
        cwd=plan.workdir,
        output=_output(run),
        terminal=terminal.size() if typed else None,
        stdin=typed,
        shims=plan.options.shell,
    )
    with ExitStack() as stack:
        if typed:
            keys: asyncio.Queue[bytes] = asyncio.Queue()

            async def forward() -> None:
                while True:
                    await process.write(await keys.get())

            stack.callback(asyncio.create_task(forward()).cancel)
            stack.enter_context(terminal.raw_terminal(keys.put_nowait, process.resize))
        yield process


def _output(run: Run) -> Output:
    """Only the user's own runs may drive the user's terminal."""
    if run.plan.trusted:
        return run.io.output
    sanitizers = {"stdout": Sanitizer(), "stderr": Sanitizer()}

    def as_text(stream: Literal["stdout", "stderr"], data: bytes) -> None:
        run.io.output(stream, sanitizers[stream].feed(data).encode())

    return as_text
