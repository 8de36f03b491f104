"""Run one fork or one baseline on this machine, check it with --verify, and make its result row."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from orca.base.errors import OrcaError, TimedOut
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import excerpt
from orca.capture.capture import CaptureContext
from orca.compare.jobs import Job, Row, Task, Verdict, error_row
from orca.compare.protect import Protection
from orca.permissions import Permissions
from orca.replay.stored_run import StoredRun
from orca.report.usage import usage
from orca.run.fork import fork_point, going_live
from orca.run.loop import execute
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.replay import plan_rerun
from orca.run.sandbox import open_sandbox
from orca.run.summary import never_asked, provider_fault
from orca.runtime.command import CommandResult, run_command
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.session import Sandbox
from orca.trace.events import Divergence
from orca.trace.notes import Verified
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.workspace.scratch import scratch_folder

LISTED = 50
Cap = TypeVar("Cap", int, float)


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
    """Run a task's check in the workdir, offline."""
    assert task.verify
    return await run_command(sandbox, task.verify, workdir, task.verify_timeout, permissions.variables)


def verdict_of(ran: CommandResult) -> Verdict:
    """The verdict of a check: `fail` if it timed out or exited non-zero, `error` if it could not start."""
    if not ran.started:
        return "error"
    return "pass" if ran.exit_code == 0 else "fail"


async def run_job(job: Job, store: Store, options: Options, log: OnLog) -> Row:
    """Fork the task's run, which must be in `store`, and judge the fork. Any failure is an `error` row."""
    began = time.monotonic()
    try:
        row = await _fork(job, store, options, _about(f"{job.model} on {job.task.name}", log))
    except OrcaError as error:
        row = error_row(job, f"{error.message} ({error.hint})" if error.hint else error.message)
    except Exception as error:  # one fork's failure must not end the comparison
        row = error_row(job, f"{type(error).__name__}: {error}")
    row["wallMs"] = round((time.monotonic() - began) * 1000)
    return row


async def run_baseline(task: Task, store: Store, options: Options, log: OnLog) -> Verdict | None:
    """Start a sandbox on the checkpoint's files, and run the task's check there if it has one.

    No model is asked and no trace is left. Raises OrcaError if the sandbox or the setup does not work.
    """
    plan = await asyncio.to_thread(_plan, task, store, options, log)
    assert plan.parent
    tree = plan.first_tree and (fork_point(plan.parent.trace, task.from_seq, log).tree or plan.first_tree)
    async with open_sandbox(plan, tree, SandboxDispatcher(log), log) as (_, sandbox):
        ran = await run_verify(task, plan.workdir, plan.permissions, sandbox) if task.verify else None
    return verdict_of(ran) if ran else None


async def _fork(job: Job, store: Store, options: Options, log: OnLog) -> Row:
    task = job.task
    plan = await asyncio.to_thread(_plan, task, store, options, log)
    plan = await asyncio.to_thread(
        going_live,
        plan,
        log,
        loose=task.loose,
        fork=True,
        from_seq=task.from_seq,
        model=job.model,
        login=True,
    )
    with scratch_folder(plan.run_id) as scratch:
        if task.verify:
            verifier = Verifier(task, scratch)
            plan = replace(plan, at_fork=verifier.at_fork, afterwards=verifier.afterwards)
        outcome = await execute(plan, CallerStreams(log, lambda stream, data: None))
    return await asyncio.to_thread(row_of, job, outcome)


def _plan(task: Task, store: Store, options: Options, log: OnLog) -> Plan:
    options = replace(
        options,
        setup=task.setup or options.setup,
        max_turns=_tighter(task.max_turns, options.max_turns),
        max_cost=_tighter(task.max_cost, options.max_cost),
    )
    return plan_rerun(store, StoredRun.open(store.resolve(task.run)), options, log)


def _tighter(one: Cap | None, other: Cap | None) -> Cap | None:
    return min((cap for cap in (one, other) if cap is not None), default=None)


def _about(label: str, log: OnLog) -> OnLog:
    """Prefix each message with `label`, and lower info to debug, since the baseline has logged it already."""

    def labelled(entry: Log) -> None:
        level = "debug" if entry.level == "info" else entry.level
        log(entry._replace(level=level, message=f"{label}: {entry.message}"))

    return labelled


def row_of(job: Job, outcome: RunResult) -> Row:
    """Build a finished fork's row from its trace. Tokens and cost cover its live calls only."""
    trace = Trace(outcome.dir)
    live, check = usage(trace)["live"], next(iter(trace.of(Verified)), None)
    row = error_row(job, _fault(trace, outcome, check) or "")
    row["forkRunId"] = outcome.run_id
    row["exitCode"] = outcome.exit.code if outcome.exit else -1
    row["divergences"] = len(trace.of(Divergence))
    row["cachedTokens"] = live["cacheRead"]
    row["inputTokens"] = live["input"] + live["cacheRead"] + live["cacheWrite"]
    row["outputTokens"] = live["output"]
    row["cost"] = live["cost"] if live["calls"] else None
    row["liveCalls"] = outcome.live_calls
    if image := outcome.facts.get("image_id"):
        row["image"] = image
    if check and (code := check.exit_code) is not None:
        row["verifyExitCode"] = code
    if check and (edits := check.protected_edits):
        row["protectedEdits"] = edits
    if not row["error"]:
        del row["error"]
        if cap := _cap(job, outcome, check):
            row["stopped"] = cap
        passed = not cap and row.get("verifyExitCode", row["exitCode"]) == 0
        row["verdict"] = "pass" if passed else "fail"
    return row


def _fault(trace: Trace, outcome: RunResult, check: Verified | None) -> str | None:
    """Describe a failure that is not the model's fault, if there was one."""
    if outcome.error and not isinstance(outcome.error, TimedOut):
        return outcome.error.message
    if (halt := outcome.halt) and halt.kind != "limit":
        return "; ".join((halt.reason, *(excerpt(detail, 400) for detail in halt.details[:1])))
    if fault := provider_fault(trace):
        return fault
    if unasked := never_asked(trace, outcome):
        return f"{halt.reason} before the model was asked anything" if halt else unasked
    if check and check.verdict == "error":
        return f"--verify could not start: {excerpt(str(trace.payload(check) or '')[-300:])}"
    return None


def _cap(job: Job, outcome: RunResult, check: Verified | None) -> str | None:
    """Describe the user's limit (turns, cost or time) that stopped the fork, if one did."""
    if outcome.halt:
        return outcome.halt.reason
    if outcome.error:
        return outcome.error.message
    if check and check.exit_code is None:
        return f"--verify took more than {job.task.verify_timeout:g} s"
    return None
