"""Run an experiment, and audit the trace that it writes."""

import asyncio

from orca.audit.policy import Policy
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.experiment.differences import Differences
from orca.experiment.planning import plan_experiment
from orca.permissions import grants
from orca.replay.stored_run import StoredRun
from orca.report.activity import activity_of
from orca.report.audit import Audit, audit
from orca.run.loop import execute
from orca.run.plan import CallerStreams
from orca.trace.reader import Trace
from orca.trace.store import Store


def run_experiment(
    store: Store, recorded: Trace, options: Options, policy: Policy | None, log: OnLog
) -> Audit:
    """The audit of a replay among decoys. If none can start, that of the recording, which is incomplete."""
    run = StoredRun(recorded, grants.lookup(recorded.dir))
    own = run.granted is not None
    try:
        plan = plan_experiment(store, run, options, log)
        log(Log("info", "audit.experiment", f"replaying {run.trace.run_id} among decoys, as {plan.run_id}"))
        outcome = asyncio.run(execute(plan, CallerStreams(log, lambda stream, data: None)))
    except UsageError:
        raise
    except OrcaError as error:
        reason = "; ".join(filter(None, (f"the experiment could not start: {error.message}", error.hint)))
        return audit(run.trace, own=own, policy=policy, incomplete=[reason])
    trace = Trace(outcome.dir)
    try:
        differences = Differences(run, StoredRun(trace, None), outcome, activity_of(trace, own=own))
        found, gaps = differences.findings, differences.gaps
    except OrcaError as error:  # A damaged recording must not cost what the replay has shown.
        found, gaps = [], [f"the replay could not be compared with the recording: {error.message}"]
    result = audit(trace, own=own, policy=policy, found=found, incomplete=gaps)
    result["mode"] = "experiment"
    return result
