"""Plan a replay or a fork of a stored run."""

from collections import Counter
from dataclasses import replace

from orca.base.config import load_config
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.permissions.grants import with_grants
from orca.providers.outgoing import ModelOverride
from orca.providers.prices import has_price, require_price
from orca.providers.routes import Routes
from orca.replay.recorded import is_side, recorded_request
from orca.replay.stored_run import StoredRun
from orca.run.option_checks import check_options
from orca.run.plan import Fork, Plan
from orca.run.record import routes_for
from orca.trace.derive import tree_of
from orca.trace.reader import Exchange, Trace
from orca.trace.store import Store


def plan_rerun(
    store: Store, parent: StoredRun, options: Options, log: OnLog, *, in_place: bool = False
) -> Plan:
    """The plan to run a recording's agent again, with what its owner granted and nothing that it asks for."""
    options = check_options(with_grants(options, parent.granted or {}), store.project)
    plan = Plan(
        store=store,
        adapter=parent.adapter,
        argv=parent.argv,
        workdir=parent.workdir,
        options=options,
        parent=parent,
        in_place=in_place,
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


def check_replayable(trace: Trace, log: OnLog, *, attached: bool = False) -> None:
    """Refuse a trace that cannot drive an agent, and warn of one that may mislead."""
    for exchange in trace.exchanges():
        if exchange.request.payload is None or (exchange.response and exchange.response.payload is None):
            message = f"{trace.run_id} cannot be replayed: it has no request and reply bodies"
            raise OrcaError(message, "`orca show`, `graph` and `export` can still read it")
    for exchange in trace.exchanges()[:1]:
        recorded_request(trace, exchange)
    if trace.start.get("mode") == "attach" and not attached:
        hint = f"if it is yours, run `orca attach --replay {trace.run_id}`, and start the agent yourself"
        raise OrcaError(f"{trace.run_id} was attached, so it has no command", hint)
    if trace.problems:
        log(
            Log(
                "warn",
                "trace.problem",
                f"{len(trace.problems)} lines were skipped; the first: {trace.problems[0]}",
            )
        )
    if trace.integrity() == "mismatch":
        log(Log("warn", "trace.integrity", f"the events of {trace.run_id} have changed since it was sealed"))
    elif trace.integrity() == "unsealed":
        log(
            Log(
                "warn",
                "trace.unsealed",
                f"{trace.run_id} was never sealed: it is still running, or was killed",
            )
        )


def going_live(
    plan: Plan,
    log: OnLog,
    *,
    loose: bool,
    fork: bool,
    from_seq: int | None,
    model: str | None,
    login: bool = True,
) -> Plan:
    """Let a planned replay reach a model: at a fork point, or on a miss if `loose`."""
    assert plan.parent
    trace, routes = plan.parent.trace, routes_for(plan.options, plan.adapter if login else None)
    point = fork_point(trace, from_seq, log) if fork else None
    if point and (
        model := model or (trace.manifest.fork_model if plan.permissions.recorded_choices else None)
    ):
        point = replace(point, model=model, swap=_swap(trace, routes, model))
    asked = point.swap.route.name if point and point.swap else _main_model(trace)
    plan = replace(plan, routes=routes, loose=loose, fork=point, live_model=asked)
    _check_caps(plan, log)
    return plan


def fork_point(trace: Trace, from_seq: int | None, log: OnLog) -> Fork:
    """The checkpoint at or before `from_seq`; the first one by default."""
    points = [point.seq for point in trace.checkpoints()] or [0]
    earlier = [seq for seq in points if from_seq is None or seq <= from_seq]
    if not earlier:
        raise OrcaError(f"there is no checkpoint at or before seq {from_seq}", f"the first is at {points[0]}")
    seq = earlier[0 if from_seq is None else -1]
    if from_seq is not None and seq != from_seq:
        log(Log("warn", "fork.snapped", f"seq {from_seq} is no checkpoint; forking from {seq}"))
    requests, main = [exchange.request for exchange in _conversation(trace)], _main_model(trace)
    last = max((request.seq for request in requests if (request.text("model") or "") == main), default=0)
    if last <= seq:
        usable = [point for point in points if point < last]
        hint = f"the last useful checkpoint is --from {usable[-1]}" if usable else "it made no model call"
        raise OrcaError(f"a fork from seq {seq} would never ask the model: no request follows it", hint)
    following = next(request.seq for request in requests if request.seq > seq)
    snapshots = [event for event in trace.of("fs.snapshot") if event.seq < following]
    if not snapshots:
        return Fork(seq, None, False)
    return Fork(seq, tree_of(snapshots[-1]), not snapshots[-1].attrs.get("unsettled"))


def _conversation(trace: Trace) -> list[Exchange]:
    return [exchange for exchange in trace.exchanges() if not is_side(exchange)]


def _main_model(trace: Trace) -> str:
    """The model that did the work: the one that was sent the most messages, those with tools first."""
    weights: Counter[tuple[bool, str]] = Counter()
    for exchange in _conversation(trace):
        request = exchange.request
        weights[bool(request.number("tools")), request.text("model") or ""] += int(
            request.number("messages") or 1
        )
    return max(weights, key=lambda key: (key[0], weights[key]), default=(False, ""))[1]


def _swap(trace: Trace, routes: Routes, model: str) -> ModelOverride:
    main, requests = _main_model(trace), [exchange.request for exchange in _conversation(trace)]
    spoken = next(request.text("dialect") for request in requests if (request.text("model") or "") == main)
    others = {request.text("model") or "" for request in requests} - {main}
    dialect = "openai-responses" if spoken == "codex" else spoken or "anthropic"
    return ModelOverride(routes.for_model(model, dialect), main, frozenset(others))


def _check_caps(plan: Plan, log: OnLog) -> None:
    """Refuse a cap on cost that cannot hold, and tell the user of caps that they did not set."""
    permissions, model = plan.permissions, plan.live_model
    if permissions.max_cost is None:
        return
    prices = load_config().prices
    if not permissions.unpriced_model:
        require_price(model, prices, "--max-cost")
    if (permissions.max_turns, permissions.max_cost) != (plan.options.max_turns, plan.options.max_cost):
        priced = has_price(model, prices)
        spend = f" and ${permissions.max_cost:g}" if priced else f"; {model} has no price to cap"
        log(Log("info", "fork.capped", f"a stranger's fork stops at {permissions.max_turns} turns{spend}"))
