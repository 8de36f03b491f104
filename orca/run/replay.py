"""Plan a replay of a stored run. fork.py adds a live part to such a plan."""

from collections.abc import Sequence
from itertools import pairwise

from orca.base.errors import OrcaError, UsageError
from orca.base.globs import typed_globs
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.permissions.defaults import for_rerun, rerun_options
from orca.replay.stored_run import StoredRun, recorded_request
from orca.run.option_checks import check_options
from orca.run.plan import Plan
from orca.trace.notes import ResumedOnTerminal
from orca.trace.reader import Trace
from orca.trace.store import STARTING_FILES, Store


def plan_rerun(
    store: Store, parent: StoredRun, options: Options, log: OnLog, *, in_place: bool = False
) -> Plan:
    """Plan to run a recording's agent again. Its rights come from the user's grants, never from the trace."""
    options = check_options(rerun_options(store.project, options, parent.granted), store.project)
    plan = Plan(
        store=store,
        adapter=parent.adapter,
        argv=parent.argv,
        workdir=parent.workdir,
        options=options,
        parent=parent,
        in_place=in_place,
        resumes=bool(parent.trace.of(ResumedOnTerminal)),
    )
    run_id, permissions = parent.trace.run_id, plan.permissions
    if (in_place or not options.sandbox) and not permissions.unconfined:
        flag = "--in-place" if in_place else "--no-sandbox"
        hint = f"drop {flag}; a run is yours only in the folder that you recorded it in, unchanged"
        raise OrcaError(f"{run_id} is a stranger's run, so it cannot have {flag}", hint)
    if not permissions.user_settings:
        message = f"{run_id} is a stranger's run: it gets none of your files or settings"
        log(Log("info", "replay.stranger", message))
    if not options.sandbox and not in_place:
        hint = "add --in-place, which lets the replay change this folder"
        raise UsageError("without a sandbox, the recorded paths lead to the real project", hint)
    if in_place and parent.workdir != str(store.project):
        raise OrcaError(f"{run_id} was recorded in {parent.workdir}", "drop --in-place")
    return plan


def ignored_changes(store: Store, parent: StoredRun, options: Options, typed: Sequence[str]) -> Sequence[str]:
    """The globs of the files that may differ after a replay: the user's defaults, then --ignore-changes."""
    globs = [*for_rerun(store.project, options, parent.granted).get("ignore_changes", ()), *typed]
    return typed_globs(globs, "--ignore-changes") if globs else []


def check_replayable(trace: Trace, log: OnLog, *, attached: bool = False, whole: bool = True) -> None:
    """Refuse a trace that cannot drive an agent, and warn of one that may mislead. A fork is not `whole`."""
    if trace.run_start.mode == "import":
        hint = f"`orca revive {trace.run_id}` makes a recording of it"
        raise OrcaError(f"{trace.run_id} was read from a log, so it has no files to start from", hint)
    for exchange in trace.exchanges():
        if exchange.request.payload is None or (exchange.response and exchange.response.payload is None):
            message = f"{trace.run_id} cannot be replayed: it has no request and reply bodies"
            raise OrcaError(message, "`orca show`, `graph` and `export` can still read it")
    for exchange in trace.exchanges()[:1]:
        recorded_request(trace, exchange)
    if trace.run_start.mode == "attach" and not attached:
        hint = f"if it is yours, run `orca attach --replay {trace.run_id}`, and start the agent yourself"
        raise OrcaError(f"{trace.run_id} was attached, so it has no command", hint)
    if tuple(trace.manifest.argv) == STARTING_FILES:
        raise OrcaError(f"{trace.run_id} holds only the starting files of a task", "name one of its forks")
    if whole:
        _refuse_lost_reply(trace)
    if trace.problems:
        message = f"{len(trace.problems)} lines were skipped; the first: {trace.problems[0]}"
        log(Log("warn", "trace.problem", message))
    if trace.integrity() == "mismatch":
        log(Log("warn", "trace.integrity", f"the events of {trace.run_id} have changed since it was sealed"))
    elif trace.integrity() == "unsealed":
        message = f"{trace.run_id} was never sealed: it is still running, or was killed"
        log(Log("warn", "trace.unsealed", message))


def _refuse_lost_reply(trace: Trace) -> None:
    """A reply is lost, and not merely cut off, if an event is missing between its request and a later one."""
    asked = next((e.request.seq for e in trace.exchanges() if not (e.response or e.request.side)), None)
    if asked is None:
        return
    later = [event.seq for event in trace.events if event.seq >= asked]
    if (gap := next((seq + 1 for seq, after in pairwise(later) if after != seq + 1), None)) is None:
        return
    damage = next((str(problem) for problem in trace.problems if problem.line > gap), f"seq {gap} is missing")
    hint = f"`orca check {trace.run_id}` lists all damage; `--from` can fork it before seq {asked}"
    raise OrcaError(f"{trace.run_id} has lost the reply to the request at seq {asked}: {damage}", hint)
