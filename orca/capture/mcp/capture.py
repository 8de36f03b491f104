"""The layer's way in. A run without servers loads none of the rest."""

from contextlib import AbstractAsyncContextManager, nullcontext

from orca.base.log import Log
from orca.run.context import Run


def capture_mcp(run: Run) -> AbstractAsyncContextManager[None]:
    """Record the agent's MCP servers, or answer for them."""
    sources, parent = run.mcp, run.plan.parent
    if sources is None:
        return nullcontext()
    for problem in sources.problems if run.plan.mode != "replay" else ():
        run.io.log(Log("warn", "mcp.skipped", problem.message, problem.hint))
    if not (parent.trace.notes("mcp_instrumented") if parent else sources.seen):
        return nullcontext()
    from orca.capture.mcp.wiring import stand_in

    return stand_in(run, sources)
