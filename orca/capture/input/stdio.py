"""The agent's standard streams: a terminal or pipes, the user's or those of a recording."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Literal

from orca.base.text import Sanitizer
from orca.capture.input import piped
from orca.capture.input.agent_process import alongside, spawn
from orca.run.context import Run
from orca.runtime import terminal
from orca.runtime.spec import Output, Process


def start_agent(run: Run) -> AbstractAsyncContextManager[Process]:
    """Start the agent, and keep it supplied with input for as long as the block lasts."""
    parent = run.plan.parent
    if parent is None and run.io.interactive and terminal.has_terminal():
        from orca.capture.input.terminals import on_users_terminal

        return on_users_terminal(run)
    if parent and (notes := parent.trace.notes("terminal")):
        from orca.capture.input.terminals import on_replayed_terminal

        return on_replayed_terminal(run, (notes[0].number("rows", 24), notes[0].number("columns", 80)))
    return _on_pipes(run)


@asynccontextmanager
async def _on_pipes(run: Run) -> AsyncIterator[Process]:
    parent = run.plan.parent
    fed = bool(parent.trace.notes(piped.RULE)) if parent else run.io.interactive and piped.is_piped()
    process = await spawn(run, _output(run), stdin=fed)
    if fed:
        async with alongside(run, (piped.replay_pipe if parent else piped.record_pipe)(run, process)):
            yield process
    else:
        yield process


def _output(run: Run) -> Output:
    """Only the user's own runs may drive the user's terminal."""
    if run.plan.permissions.terminal:
        return run.io.output
    sanitizers = {"stdout": Sanitizer(), "stderr": Sanitizer()}

    def as_text(stream: Literal["stdout", "stderr"], data: bytes) -> None:
        run.io.output(stream, sanitizers[stream].feed(data).encode())

    return as_text
