"""Run one fork or one baseline on this machine, check it with --verify, and make its result row."""

import asyncio
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from orca.adapters import adapter_named
from orca.base.errors import OrcaError, TimedOut
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import excerpt
from orca.capture.capture import CaptureContext
from orca.compare.jobs import Job, Row, Task, Variant, Verdict, error_row
from orca.compare.protect import Protection, put_hidden
from orca.permissions import Permissions
from orca.replay.stored_run import StoredRun
from orca.report.usage import usage
from orca.run.changes import Changes
from orca.run.fork import fork_point, going_live, starting_afresh
from orca.run.last_lines import OutputTail, cause_of
from orca.run.loop import execute
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.replay import plan_rerun
from orca.run.sandbox import open_sandbox
from orca.run.summary import never_asked, provider_fault
from orca.run.task import first_words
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
        ran = await run_verify(self._task, run.folder, run.launch.workdir, run.permissions, run.sandbox)
        note = Verified(
            command=self._task.verify or "",
            verdict=verdict_of(ran),
            exit_code=ran.exit_code,
            duration_ms=ran.duration_ms,
            protected_edits=edited[:LISTED],
        )
        run.recorder.write(note, payload=ran.output)


async def run_verify(
    task: Task, folder: Path, workdir: str, permissions: Permissions, sandbox: Sandbox
) -> CommandResult:
    """Add a task's hidden files and run its check, offline. `folder` is where the host sees `workdir`."""
    assert task.verify
    await asyncio.to_thread(put_hidden, folder, task.hidden)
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
        row = await _fork(job, store, options, _about(job.label, log))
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
    parent, tree = plan.parent, plan.first_tree
    assert parent
    if not task.recorded:
        plan = replace(plan, fresh=True)
    elif tree:
        tree = fork_point(parent.trace, task.from_seq, log).tree or tree
    async with open_sandbox(plan, tree, SandboxDispatcher(log), log) as (stage, sandbox):
        if not task.verify:
            return None
        return verdict_of(await run_verify(task, stage.folder, plan.workdir, plan.permissions, sandbox))


async def _fork(job: Job, store: Store, options: Options, log: OnLog) -> Row:
    plan, tail = await asyncio.to_thread(_plan_fork, job, store, options, log), OutputTail()
    with scratch_folder(plan.run_id) as scratch:
        verifier = Verifier(job.task, scratch)

        async def afterwards(run: CaptureContext) -> None:
            tail.record(run)
            if job.task.verify:
                await verifier.afterwards(run)

        plan = replace(plan, at_fork=verifier.at_fork, afterwards=afterwards)
        outcome = await execute(plan, CallerStreams(log, tail.add))
    return await asyncio.to_thread(row_of, job, outcome)


def _plan_fork(job: Job, store: Store, options: Options, log: OnLog) -> Plan:
    task, variant = job.task, job.variant
    plan, files = _plan(task, store, options, log), {file.path: file.content for file in variant.files}
    assert plan.parent
    if agent := fresh_agent(job, plan.parent):
        prompt = variant.prompt or task.prompt or first_words(plan.parent)
        return starting_afresh(
            plan, log, agent=agent, prompt=prompt, model=variant.model, changes=Changes(None, files)
        )
    return going_live(
        plan,
        log,
        loose=task.loose,
        fork=True,
        from_seq=task.from_seq,
        model=variant.model,
        login=True,
        changes=Changes(variant.prompt, files),
    )


def fresh_agent(job: Job, run: StoredRun) -> tuple[str, ...]:
    """The agent that starts the task afresh, with its arguments. Empty if the job forks the recording."""
    afresh = not job.task.recorded or changes_agent(job.variant, run)
    return (job.variant.agent or job.task.agent) if afresh else ()


def changes_agent(variant: Variant, run: StoredRun) -> bool:
    """Whether a variant's agent is another than the run's, or has arguments of its own."""
    return bool(variant.agent) and (len(variant.agent) > 1 or adapter_named(variant.agent[0]) != run.adapter)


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
    used, check = usage(trace), next(iter(trace.of(Verified)), None)
    live, models = used["live"], Counter(turn["model"] for turn in used["turns"] if turn["live"])
    row = error_row(job, _fault(trace, outcome, check) or "")
    row["model"] = row["model"] or max(models, key=models.__getitem__, default="")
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
    if row["verdict"] != "pass" and (cause := cause_of(trace)):
        row["cause"] = cause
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
