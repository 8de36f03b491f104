"""Start the agent's process, and the tasks that supply its input."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from orca.base.errors import OrcaError
from orca.base.text import Sanitizer
from orca.capture.capture import Capture
from orca.runtime.spec import Exit, Output
from orca.runtime.streams import Process
from orca.trace.notes import TerminalSize


class InputCapture(Capture):
    """Starts the agent with no input. Subclasses give it a pipe or a terminal."""

    process: Process

    def running(self) -> AbstractAsyncContextManager[None]:
        """Start the agent, and set `process`."""
        return self._agent_running()

    async def wait(self) -> Exit:
        """Wait for the agent's end."""
        return await self.process.wait()

    @asynccontextmanager
    async def _agent_running(
        self,
        *jobs: Callable[[], Coroutine[Any, Any, None]],
        output: Output | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> AsyncIterator[None]:
        """Start the agent, and run the `jobs` that write its input until the block ends."""
        if terminal:
            self.recorder.write(TerminalSize(rows=terminal[0], columns=terminal[1]))
        await self._spawn(self.context.launch.argv, output, terminal, stdin=bool(jobs))
        tasks = [asyncio.create_task(job()) for job in jobs]
        for task in tasks:
            task.add_done_callback(self._halt_on_failure)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _spawn(
        self,
        argv: list[str],
        output: Output | None = None,
        terminal: tuple[int, int] | None = None,
        *,
        stdin: bool = False,
    ) -> None:
        context = self.context
        self.process = await context.sandbox.spawn(
            argv,
            env=context.launch.env,
            cwd=context.launch.workdir,
            output=output or self._plain_output(),
            terminal=terminal,
            stdin=stdin,
            shims=context.options.shell,
        )

    def _halt_on_failure(self, task: asyncio.Task[None]) -> None:
        """End the run if a job failed, or the agent would wait for its input for ever."""
        error = None if task.cancelled() else task.exception()
        if isinstance(error, OrcaError):
            self.recorder.halt(error)
        elif error:
            self.recorder.halt(OrcaError(f"the agent's input failed: {error!r}"))

    def _plain_output(self) -> Output:
        """Pass the output on, without its control sequences unless the run may drive the user's terminal."""
        output, sanitizers = self.context.output, {"stdout": Sanitizer(), "stderr": Sanitizer()}
        if self.context.permissions.terminal:
            return output
        return lambda stream, data: output(stream, sanitizers[stream].feed(data).encode())

    def _resume_soon(self) -> None:
        """Continue the agent after Ctrl-Z, since the sandbox has no shell in which to type `fg`."""
        asyncio.get_running_loop().call_later(0.5, self.process.signal, signal.SIGCONT)
