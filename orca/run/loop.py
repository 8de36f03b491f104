"""The one run loop. Record, replay and fork differ only in their `Plan`."""

from importlib import import_module

from orca.run.own_setup import OwnSetup
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.sandbox import open_sandbox
from orca.runtime.dispatcher import SandboxDispatcher


async def execute(plan: Plan, io: CallerStreams) -> RunResult:
    """Stage a folder, start a sandbox around it, and run the agent there."""
    dispatcher, own = SandboxDispatcher(io.log), OwnSetup(plan, io)
    opening = open_sandbox(plan, plan.first_tree, dispatcher, io.log, _load_the_rest, own.around)
    async with opening as (stage, sandbox):
        from orca.run.agent import run_agent  # loaded by now; see `_load_the_rest`

        outcome = await run_agent(plan, io, stage, sandbox, dispatcher, own)
    outcome.warnings += own.warnings
    return outcome


def _load_the_rest() -> None:
    """Import the proxy and the recorder while the container starts, since each takes about as long."""
    import_module("orca.run.agent")
