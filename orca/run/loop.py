"""The one run loop. Record, replay and fork differ only in their `Plan`."""

from contextlib import AsyncExitStack
from importlib import import_module

from orca.base.dirs import cache_dir
from orca.run.context import SandboxDispatcher
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.sandbox import base_spec, open_sandbox, spec_for, staged
from orca.workspace.scratch import scratch_folder


async def execute(plan: Plan, io: CallerStreams) -> RunResult:
    """Stage a folder, start a sandbox around it, and run the agent there."""
    first_tree = plan.first_tree
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(plan.run_id))
        spec = await base_spec(plan, scratch, io.log)
        stage = await stack.enter_async_context(staged(plan, spec, scratch, io.log, first_tree))
        dispatcher = SandboxDispatcher(io.log)
        async with open_sandbox(plan, spec_for(spec, stage), dispatcher, io.log, _load_the_rest) as sandbox:
            from orca.run.agent import run_agent

            outcome = await run_agent(plan, io, stage, sandbox, dispatcher)
        if plan.keep_folder:
            outcome.folder = cache_dir() / "worktrees" / plan.run_id
            outcome.folder.parent.mkdir(0o700, exist_ok=True)
            stage.folder.rename(outcome.folder)
    return outcome


def _load_the_rest() -> None:
    """Importing the proxy and the recorder takes as long as starting a container, so both go on at once."""
    import_module("orca.run.agent")
