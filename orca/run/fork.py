"""Plan the live part of a fork or a loose replay: where it leaves the trace, and for which model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orca.adapters import adapter_named
from orca.base.config import load_config
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.providers.override import ModelOverride
from orca.providers.prices import has_price, require_price
from orca.providers.routes import Routes
from orca.run.changes import Changes
from orca.run.plan import Fork, Plan
from orca.run.record import routes_for
from orca.run.task import as_argument, replace_task
from orca.trace.events import FsSnapshot, ModelRequest, RunStart
from orca.trace.notes import NotKept, SecretInSnapshot
from orca.trace.reader import Trace, tree_of


def going_live(
    plan: Plan,
    log: OnLog,
    *,
    loose: bool,
    fork: bool | Fork,
    from_seq: int | None,
    model: str | None,
    login: bool,
    changes: Changes | None = None,
) -> Plan:
    """Let a planned replay reach a model: at a fork point, given or found, or on a miss if `loose`."""
    assert plan.parent
    trace = plan.parent.trace
    routes = live_routes(plan) if login else routes_for(plan.options, None, plan.store.project)
    point = fork if isinstance(fork, Fork) else fork_point(trace, from_seq, log) if fork else None
    if point and (
        model := model or (trace.manifest.fork_model if plan.permissions.recorded_choices else None)
    ):
        point = replace(point, model=model, swap=_override(trace, routes, model))
    asked = point.swap.route.name if point and point.swap else _main_model(trace)
    plan = replace(plan, routes=routes, loose=loose, fork=point, live_model=asked)
    _check_caps(plan, log)
    return _with_changes(plan, changes) if changes else plan


def starting_afresh(
    plan: Plan, log: OnLog, *, agent: Sequence[str], prompt: str, model: str | None, changes: Changes
) -> Plan:
    """Give an agent a prompt on the first files of the plan's parent. Every model call is live.

    `agent` is a name and then arguments. For an agent with no `headless` form, those must ask for a task.
    """
    assert plan.parent
    first = next(iter(plan.parent.trace.checkpoints()), None)
    seq, (name, *arguments) = first.seq if first else 0, agent
    adapter, routes = adapter_named(name), live_routes(plan, agent)
    headless = adapter.headless
    swap = ModelOverride(routes.for_model(model, headless.api if headless else ""), "") if model else None
    if headless:
        if swap and swap.route.dialect == headless.api:  # an agent fits its prompt and tools to its model
            swap, arguments = replace(swap, main=swap.route.model), ["--model", swap.route.model, *arguments]
        task = prompt if headless.before_prompt == "--" else as_argument(prompt)
        arguments = headless.with_task(arguments, task)
    else:
        arguments.append(as_argument(prompt))
    plan = replace(
        plan,
        parent=replace(
            plan.parent, trace=plan.parent.trace.only(RunStart, FsSnapshot, NotKept, SecretInSnapshot)
        ),
        fresh=True,
        adapter=adapter,
        argv=(name, *arguments),
        routes=routes,
        fork=Fork(seq, None, settled=True, model=model, swap=swap, has_prefix=False),
        live_model=model or "",
    )
    if model:  # otherwise the proxy checks the price of the model that the agent asks for
        _check_caps(plan, log)
    return _with_changes(plan, changes)


def live_routes(plan: Plan, agent: Sequence[str] = ()) -> Routes:
    """The servers for the agent of a planned replay, or for an `agent` that a suite names in its place."""
    assert plan.parent
    if agent:
        return routes_for(plan.options, adapter_named(agent[0]), plan.store.project, agent[1:], typed=False)
    arguments = plan.argv[1:] if plan.permissions.recorded_choices else ()
    typed = not plan.parent.trace.manifest.parent_run
    return routes_for(plan.options, plan.adapter, plan.store.project, arguments, typed=typed)


def _with_changes(plan: Plan, changes: Changes) -> Plan:
    parent, fork, argv = plan.parent, plan.fork, plan.argv
    assert parent and fork
    if changes.files and plan.in_place:
        raise UsageError("--with would overwrite your own files under --in-place", "use --worktree instead")
    for tree in (plan.first_tree, fork.tree):
        if tree and parent.shadow.has(tree):
            changes.check_against(parent.shadow, tree)
    if changes.prompt and not fork.has_prefix:
        argv, new_input = replace_task(parent, changes.prompt)
        fork = replace(fork, new_input=new_input)
    return replace(plan, argv=argv, fork=fork, changes=changes)


def fork_point(trace: Trace, from_seq: int | None, log: OnLog) -> Fork:
    """The checkpoint at or before `from_seq`; the first one by default."""
    points = [point.seq for point in trace.checkpoints()] or [0]
    earlier = [seq for seq in points if from_seq is None or seq <= from_seq]
    if not earlier:
        raise OrcaError(f"there is no checkpoint at or before seq {from_seq}", f"the first is at {points[0]}")
    seq = earlier[0 if from_seq is None else -1]
    if from_seq is not None and seq != from_seq:
        log(Log("warn", "fork.snapped", f"seq {from_seq} is no checkpoint; forking from {seq}"))
    requests, main = _conversation(trace), _main_model(trace)
    last = max((request.seq for request in requests if request.model == main), default=0)
    if last <= seq:
        usable = [point for point in points if point < last]
        hint = f"the last useful checkpoint is --from {usable[-1]}" if usable else "it made no model call"
        raise OrcaError(f"a fork from seq {seq} would never ask the model: no request follows it", hint)
    following = next(request.seq for request in requests if request.seq > seq)
    snapshots = [event for event in trace.of(FsSnapshot) if event.seq < following]
    tree, settled = (tree_of(snapshots[-1]), not snapshots[-1].unsettled) if snapshots else (None, False)
    return Fork(seq, tree, settled, has_prefix=requests[0].seq <= seq)


def _conversation(trace: Trace) -> list[ModelRequest]:
    return [exchange.request for exchange in trace.exchanges() if not exchange.request.side]


def _main_model(trace: Trace) -> str:
    """The model that did the work: the one that was sent the most messages, those with tools first."""
    weights: Counter[tuple[bool, str]] = Counter()
    for request in _conversation(trace):
        weights[bool(request.tools), request.model] += request.messages or 1
    return max(weights, key=lambda key: (key[0], weights[key]), default=(False, ""))[1]


def _override(trace: Trace, routes: Routes, model: str) -> ModelOverride:
    main, requests = _main_model(trace), _conversation(trace)
    spoken = next((request.dialect for request in requests if request.model == main), "")
    others = {request.model for request in requests} - {main}
    dialect = "openai-responses" if spoken == "codex" else spoken or "anthropic"
    return ModelOverride(routes.for_model(model, dialect), main, frozenset(others))


def _check_caps(plan: Plan, log: OnLog) -> None:
    """Refuse a cap on cost that cannot hold, and tell the user of caps that they did not set."""
    permissions, model = plan.permissions, plan.live_model
    if permissions.max_cost is None:
        return
    prices = load_config().prices
    if not permissions.unpriced_model:
        require_price(model, prices, "--max-cost", plan.live_url)
    if (permissions.max_turns, permissions.max_cost) != (plan.options.max_turns, plan.options.max_cost):
        priced = has_price(model, prices, plan.live_url)
        spend = f" and ${permissions.max_cost:g}" if priced else f"; {model} has no price to cap"
        log(Log("info", "fork.capped", f"a stranger's fork stops at {permissions.max_turns} turns{spend}"))
