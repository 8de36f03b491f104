"""Run the agent in a sandbox that has started, from the first event of its trace to the last."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, Literal

from orca.adapters import Launch
from orca.base.errors import OrcaError, TimedOut
from orca.base.log import Log, OnOutput
from orca.capture.capture import Capture, CaptureContext
from orca.capture.file_history import FileCapture
from orca.capture.file_times import RevivalFileTimes
from orca.capture.input.agent_process import InputCapture
from orca.capture.input.follow_ups import FollowUps
from orca.capture.mcp.clients import find_servers
from orca.capture.mcp_configs import McpConfigs
from orca.capture.private_files import PrivateFilesCapture
from orca.capture.registry import captures_for, handover_capture_for, input_capture_for
from orca.record.flow import CUT_OFF
from orca.record.recorder import Recorder
from orca.run.fast import fast_captures
from orca.run.fork_changes import ForkChanges
from orca.run.fork_point import ForkPointCheck
from orca.run.launch import prepare_launch, resume_afterwards
from orca.run.network import ProxyContext, editor_for, open_network, replayer_for
from orca.run.new_trace import open_trace
from orca.run.own_setup import OwnSetup
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.publishing import publish_ports
from orca.run.recovery import as_log
from orca.run.stray_worktrees import saving_stray_worktrees
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.recipes import agent_for, default_tag
from orca.runtime.session import Sandbox
from orca.runtime.spec import HOST_IMAGE
from orca.trace.events import ModelResponse
from orca.trace.notes import (
    FollowUp,
    GitCommits,
    GitCommitsRefused,
    GitHooksChanged,
    NestedGit,
    Note,
    ResumedOnTerminal,
)
from orca.workspace.recovery import Notice
from orca.workspace.stage import Stage

GRACE = 2.0
"""Seconds for an agent to end after it was asked to."""
AFTER_CUT_OFF = 15.0
"""Seconds that an agent may go on past the end of a cut-off recording, unless its next request ends it."""
_GIT_NOTES: dict[str | None, type[Note]] = {
    n.RULE: n for n in (GitCommits, GitCommitsRefused, GitHooksChanged, NestedGit)
}


async def run_agent(
    plan: Plan,
    io: CallerStreams,
    stage: Stage,
    sandbox: Sandbox,
    dispatcher: SandboxDispatcher,
    own: OwnSetup,
) -> RunResult:
    """Run the agent to its end. An error before the trace is opened leaves none; after that it is sealed."""
    port = await sandbox.listen()
    launch = prepare_launch(plan, sandbox, port, own.setup)
    own.as_recorded(launch)
    if plan.options.sandbox:
        launch.files |= stage.user_git.setup.home_files()
    await _check_program(plan, sandbox, launch)
    mcp_configs = find_mcp_servers(plan, launch, stage.folder)
    for warning in launch.warnings:
        io.log(Log("warn", "adapter.warning", warning))
    own.tell_left_out(launch.left_out)
    with open_trace(plan, io, sandbox.facts, launch, stage) as (recorder, outcome):
        await asyncio.to_thread(own.program.keep, sandbox.facts.get("image"), recorder.writer.dir)
        stage.conditions.left_out |= own.program.left_out
        replayer = replayer_for(plan, recorder)
        run = ProxyContext(
            plan, io, recorder, launch, outcome, replayer, editor_for(plan, recorder, replayer)
        )
        context = CaptureContext(
            adapter=plan.adapter,
            argv=plan.argv,
            launch=launch,
            options=plan.options,
            permissions=plan.permissions,
            parent=plan.parent,
            fresh=plan.fresh,
            first_tree=plan.first_tree,
            in_place=plan.in_place,
            folder=stage.folder,
            git=stage.user_git,
            git_folders=stage.repositories.folders,
            start_state=stage.conditions,
            offered=own.offered,
            mcp_configs=mcp_configs,
            sandbox=sandbox,
            dispatcher=dispatcher,
            recorder=recorder,
            replayer=replayer,
            log=io.log,
            output=partial(_pass_on, io.output, recorder),
            interactive=io.interactive,
            new_input=plan.fork.new_input if plan.fork else None,
        )
        run.logged = partial(plan.revival.answer, context) if plan.revival else None
        outcome.left_out = stage.conditions.left_out
        outcome.warnings += ["adapter.warning"] if launch.warnings else []
        try:
            async with saving_stray_worktrees(stage, sandbox):
                await _run_with_captures(run, context, stage, port)
        finally:
            outcome.exit, outcome.mcp_due = context.exit, context.mcp_due
            _report_git(await asyncio.to_thread(stage.finish), run)
        if plan.afterwards and outcome.exit:
            await plan.afterwards(context)
    return outcome


def _report_git(notices: list[Notice], run: ProxyContext) -> None:
    """Tell the user what became of the agent's git work, and then the trace, which a full disk may refuse."""
    for notice in notices:
        run.io.log(log := as_log(notice))
        run.outcome.warnings += [log.event] * notice.warning
    for notice in notices:
        if notice.facts and (note := _GIT_NOTES.get(notice.rule.replace("git_conflict", "git_commits"))):
            run.recorder.write(note(**notice.facts))


async def _check_program(plan: Plan, sandbox: Sandbox, launch: Launch) -> None:
    program = launch.argv[0]
    if os.sep not in program and await sandbox.which(program) is None:
        where = "on PATH" if sandbox.facts.get("image", HOST_IMAGE) == HOST_IMAGE else "in the image"
        hint = "install it, or make an image with `orca image build` and pass --image"
        if agent := agent_for(plan.adapter.program):
            hint = f"install it, or pass --image {default_tag(agent)}, which is built if it is missing"
        raise OrcaError(f"{program} is not {where}", hint)


def find_mcp_servers(plan: Plan, launch: Launch, folder: Path) -> McpConfigs:
    """Read the MCP configs. This comes before the trace is opened, so that the redactor has their secrets."""
    folder = (plan.repeated and plan.permissions.project) or folder
    configs = McpConfigs(launch, plan.permissions, plan.store.project, folder, strict=plan.mode == "record")
    find_servers(configs, plan.adapter, plan.options.mcp_config)
    return configs


def _pass_on(output: OnOutput, recorder: Recorder, stream: Literal["stdout", "stderr"], data: bytes) -> None:
    try:
        output(stream, data)
    except BrokenPipeError:  # which would end the bare agent too
        recorder.halt(OrcaError("the pipe that took the agent's output was closed"))


async def _run_with_captures(run: ProxyContext, context: CaptureContext, stage: Stage, port: int) -> None:
    """Set up the captures and the network, run the agent, and take them down in reverse order."""
    plan, recorder, sandbox = run.plan, context.recorder, context.sandbox
    async with AsyncExitStack() as stack:

        async def start(capture: Capture) -> None:
            recorder.hooks.append(capture)
            context.dispatcher.on_report.append(capture.on_report)
            await stack.enter_async_context(capture.running())

        async def end_agent() -> None:
            recorder.agent_ended = True
            with suppress(OrcaError):
                await sandbox.kill_all()

        changes = ForkChanges(plan, context, run.editor)
        changes.at_start()
        if plan.experiment:
            await start(plan.experiment(context, stage))
        for capture in chain(captures_for(context), fast_captures(plan, context)):
            await start(capture)
        if plan.revival and (snapshots := context.find(FileCapture)):
            await start(RevivalFileTimes(context, snapshots))
        await asyncio.to_thread(stage.save, recorder.writer.dir, shared=plan.permissions.keeps_grants)
        fork_point = ForkPointCheck(plan, context, changes)
        recorder.hooks.insert(1, fork_point)  # right after the request's snapshot
        await stack.enter_async_context(publish_ports(context))
        await stack.enter_async_context(open_network(run, sandbox, context.dispatcher, port))
        files = context.launch.files
        await sandbox.write_files({os.path.join(sandbox.home, path): files[path] for path in files})
        if plan.options.fs:
            await start(PrivateFilesCapture(context))
        stack.push_async_callback(end_agent)
        if plan.resumes:
            follow_ups = (
                plan.parent.follow_ups(plan.fork.seq if plan.is_rewind and plan.fork else inf)
                if plan.parent
                else []
            )
            resume_afterwards(plan.adapter, context.launch, sandbox, follow_ups)
            for arguments in follow_ups:
                recorder.write(FollowUp(arguments=arguments))
            recorder.write(ResumedOnTerminal())
        if handover := plan.fork and plan.fork.handover:
            agent = handover_capture_for(
                context, handover.entries, handover.mid_turn, fork_point.before_handover
            )
        elif plan.revival:
            agent = FollowUps(context, plan.revival.next_arguments)
        else:
            agent = input_capture_for(context)
        await start(agent)
        await _supervise(plan, context, agent)


async def _supervise(plan: Plan, context: CaptureContext, agent: InputCapture) -> None:
    """Wait for the agent's end, or for a reason to end it."""
    stopped, timeout = context.recorder.stopped, plan.permissions.timeout
    ended = asyncio.ensure_future(agent.wait())
    watcher = asyncio.ensure_future(_watch_cut_off(plan, context))
    try:
        either: list[asyncio.Future[Any]] = [ended, stopped]
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not stopped.done() and ended.done():
            context.exit = ended.result()
        elif not stopped.done():
            context.recorder.halt(TimedOut(f"the run took more than {timeout:g} s", "raise --timeout"))
    except asyncio.CancelledError:
        agent.process.signal(signal.SIGINT)
        await asyncio.wait([ended], timeout=GRACE)
        raise
    finally:
        for task in (ended, watcher):
            if not task.cancel() and not task.cancelled():
                task.exception()


async def _watch_cut_off(plan: Plan, context: CaptureContext) -> None:
    """Stop the replay of a cut-off recording a while after its last reply: it has no end to wait for."""
    cursor = context.replayer.cursor if context.replayer else None
    if cursor and cursor.cut_off and plan.mode == "replay":
        if cursor.due:
            await cursor.exhausted.wait()
        trace = cursor.trace
        last_reply = (trace.of(ModelResponse) or trace.events[:1])[-1]
        await asyncio.sleep(AFTER_CUT_OFF + 2 * max(0, trace.events[-1].mono_us - last_reply.mono_us) / 1e6)
        context.recorder.halt(CUT_OFF)
