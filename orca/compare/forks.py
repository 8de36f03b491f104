"""Run one fork or one baseline on this machine, and turn the fork's trace into a result row."""

import asyncio
import time
from dataclasses import replace
from typing import TypeVar

from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.jobs import Job, Row, Task, Verdict, error_row
from orca.compare.rows import row_of
from orca.compare.verify import Verifier, run_verify, verdict_of
from orca.replay.stored_run import StoredRun
from orca.run.context import SandboxDispatcher
from orca.run.loop import execute
from orca.run.place import base_spec, open_sandbox, spec_for, staged
from orca.run.plan import CallerStreams, Plan
from orca.run.replay import fork_point, going_live, plan_rerun
from orca.trace.store import Store
from orca.workspace.scratch import scratch_folder

Cap = TypeVar("Cap", int, float)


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
    with scratch_folder(plan.run_id) as scratch:
        spec = await base_spec(plan, scratch, log)
        async with (
            staged(plan, spec, scratch, log, tree) as stage,
            open_sandbox(plan, spec_for(spec, stage), SandboxDispatcher(log), log) as sandbox,
        ):
            return verdict_of(await run_verify(task, plan, sandbox)) if task.verify else None


async def _fork(job: Job, store: Store, options: Options, log: OnLog) -> Row:
    task = job.task
    plan = await asyncio.to_thread(_plan, task, store, options, log)
    plan = await asyncio.to_thread(
        going_live, plan, log, loose=task.loose, fork=True, from_seq=task.from_seq, model=job.model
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
