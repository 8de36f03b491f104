"""The agent's life in a sandbox that is up: from the first event of its trace to the last."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, suppress
from typing import Any

from orca.adapters import Launch
from orca.base.errors import OrcaError, TimedOut
from orca.base.log import Log
from orca.capture.file_history import FileHistory
from orca.capture.input.stdio import start_agent
from orca.capture.mcp.clients import find_servers
from orca.capture.shells import Shells
from orca.record.flow import CUT_OFF, ModelFlow
from orca.record.hooks import RecorderHooks
from orca.run.context import Run, SandboxDispatcher
from orca.run.launch import prepare_launch
from orca.run.layers import LAYERS
from orca.run.network import open_network, replayer_for
from orca.run.new_trace import open_trace
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.runtime.recipes import agent_for, default_tag
from orca.runtime.spec import HOST_IMAGE, Process, Sandbox
from orca.workspace.snapshots import Snapshotter
from orca.workspace.stage import Stage

GRACE = 2.0
"""Seconds for an agent to end after it was asked to."""
AFTER_CUT_OFF = 15.0
"""Seconds that an agent may go on past the end of a cut-off recording, unless its next request ends it."""


async def run_agent(
    plan: Plan, io: CallerStreams, stage: Stage, sandbox: Sandbox, dispatcher: SandboxDispatcher
) -> RunResult:
    """An error before the agent can start leaves no trace; after that, the trace is always sealed."""
    port = await sandbox.listen()
    launch = prepare_launch(plan, sandbox, port)
    await _check_program(plan, sandbox, launch)
    servers = find_servers(plan, launch, stage.folder)
    for warning in launch.warnings:
        io.log(Log("warn", "adapter.warning", warning))
    with open_trace(plan, io, sandbox.facts, launch, stage) as (recorder, outcome):
        run = Run(
            plan=plan,
            io=io,
            recorder=recorder,
            launch=launch,
            outcome=outcome,
            replayer=replayer_for(plan, recorder),
            sandbox=sandbox,
            dispatcher=dispatcher,
            folder=stage.folder,
            port=port,
            mcp=servers,
            shells=Shells(recorder, plan.adapter.unwrap),
        )
        recorder.hooks.append(_RunHooks(run))
        try:
            await _snapshot_first(run, stage)
            try:
                await _run_agent(run)
            finally:
                await _wind_up(run, stage)
            if plan.afterwards and outcome.exit:
                await plan.afterwards(run)
        finally:
            if run.files:
                run.files.close()
    return outcome


class _RunHooks(RecorderHooks):
    def __init__(self, run: Run) -> None:
        self._run = run

    async def before_request(self, flow: ModelFlow, source_seq: int | None) -> None:
        run = self._run
        if run.files and run.files.begun <= flow.started:
            await run.files.take(lambda: run.shells.busy or run.recorder.reply_pending)
        for hook in run.at_request:
            await hook(source_seq)


async def _check_program(plan: Plan, sandbox: Sandbox, launch: Launch) -> None:
    program = launch.argv[0]
    if os.sep not in program and await sandbox.which(program) is None:
        where = "on PATH" if sandbox.facts.get("image", HOST_IMAGE) == HOST_IMAGE else "in the image"
        hint = "install it, or make an image with `orca image build` and pass --image"
        if agent := agent_for(plan.adapter.program):
            hint = f"install it, or pass --image {default_tag(agent)}, which is built if it is missing"
        raise OrcaError(f"{program} is not {where}", hint)


async def _snapshot_first(run: Run, stage: Stage) -> None:
    plan, run_dir, first_tree = run.plan, run.recorder.writer.dir, run.plan.first_tree
    await asyncio.to_thread(stage.save, run_dir)
    if plan.options.fs:
        base = (plan.parent.shadow, first_tree) if plan.parent and first_tree else None
        snapshotter = await asyncio.to_thread(
            Snapshotter, stage.folder, run_dir / "fs", cache=base is None, base=base
        )
        run.files = FileHistory(run.recorder, stage.folder, snapshotter)
        await run.files.take()


async def _run_agent(run: Run) -> None:
    shells = run.shells
    run.dispatcher.reports |= {"shell.exec": shells.began, "shell.result": shells.ended}
    if run.replayer:
        run.shells.on_end = run.replayer.pace.shell_ended
    async with AsyncExitStack() as stack:
        for layer in (*LAYERS, open_network):
            await stack.enter_async_context(layer(run))
        home = run.sandbox.home
        await run.sandbox.write_files(
            {os.path.join(home, path): data for path, data in run.launch.files.items()}
        )
        try:
            async with start_agent(run) as process:
                await _supervise(run, process)
        finally:
            run.recorder.agent_ended = True
            with suppress(OrcaError):
                await run.sandbox.kill_all()


async def _supervise(run: Run, process: Process) -> None:
    """Wait for the agent's end, or for a reason to end it."""
    stopped, timeout = run.recorder.stopped, run.plan.permissions.timeout
    ended = asyncio.ensure_future(process.wait())
    watcher = asyncio.ensure_future(_watch_cut_off(run))
    try:
        either: list[asyncio.Future[Any]] = [ended, stopped]
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not stopped.done() and ended.done():
            run.outcome.exit = ended.result()
        elif not stopped.done():
            run.recorder.halt(TimedOut(f"the run took more than {timeout:g} s", "raise --timeout"))
    except asyncio.CancelledError:
        process.signal(signal.SIGINT)
        await asyncio.wait([ended], timeout=GRACE)
        raise
    finally:
        for task in (ended, watcher):
            if not task.cancel() and not task.cancelled():
                task.exception()


async def _watch_cut_off(run: Run) -> None:
    """A recording that was cut off has no end to wait for, so stop a while after its last reply."""
    cursor = run.replayer.cursor if run.replayer else None
    if cursor and cursor.cut_off and run.plan.mode == "replay":
        if cursor.due:
            await cursor.exhausted.wait()
        trace = cursor.trace
        replies = trace.of("model.response") or trace.events[:1]
        await asyncio.sleep(AFTER_CUT_OFF + 2 * max(0, trace.events[-1].mono_us - replies[-1].mono_us) / 1e6)
        run.recorder.halt(CUT_OFF)


async def _wind_up(run: Run, stage: Stage) -> None:
    """The last snapshot, and what the agent did to git."""
    if run.files:
        await run.files.take(final=True)
    for finding in await asyncio.to_thread(stage.finish):
        run.recorder.note(finding.rule, **finding.attrs)
        run.io.log(Log("warn", f"workspace.{finding.rule}", finding.message))
