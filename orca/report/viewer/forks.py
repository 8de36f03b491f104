"""Compare a run's forks with the run itself, by what each did after the fork point."""

from collections.abc import Mapping
from typing import Any

from orca.base.config import Price
from orca.base.errors import OrcaError
from orca.base.words import count, some
from orca.report import content
from orca.report.attention import attention
from orca.report.summary import line, summarize
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.parts import PartBudget
from orca.trace.events import ToolCallEvent
from orca.trace.notes import Verified
from orca.trace.reader import Trace
from orca.trace.store import RunSummary, Store

MAX_FORKS = 12
MAX_STEPS = 40
_MAX_PROBLEMS = 3


def forks_of(store: Store, run_id: str) -> list[RunSummary]:
    """A run's forks, newest first."""
    return [run for run in store.runs() if run.parent_run == run_id and run.fork_point is not None]


def describe_forks(
    store: Store, parent: Trace, diffs: Diffs, budget: PartBudget, prices: Mapping[str, Price]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Describe the newest forks by fork point, and say what was left out. `diffs` are the parent's."""
    found = forks_of(store, parent.run_id)
    left_out = len(found) - MAX_FORKS
    limits = [f"the page leaves out {count(left_out, 'older fork')}"] * (left_out > 0)
    groups: dict[int, list[dict[str, Any]]] = {}
    for run in reversed(found[:MAX_FORKS]):
        forks = groups.setdefault(run.fork_point or 0, [])
        try:
            trace = Trace(run.dir)
        except OrcaError as error:
            forks.append({"id": run.run_id, "model": "Unreadable", "unreadable": line(error.message)})
            continue
        own = Diffs(trace, budget)
        forks.append(_outcome(trace, _last_replayed(trace), own, budget, prices))
        limits += own.limits()
    return [
        {"seq": seq, "original": _outcome(parent, seq, diffs, budget, prices), "forks": forks}
        for seq, forks in sorted(groups.items())
    ], limits


def _last_replayed(fork: Trace) -> int:
    """The event before the first request that a model answered."""
    live = (
        request.seq - 1
        for request, reply in fork.exchanges()
        if reply and reply.source not in ("trace", "orca") and not request.side
    )
    return next(live, max((event.seq for event in fork.events), default=0))


def _outcome(
    trace: Trace, seq: int, diffs: Diffs, budget: PartBudget, prices: Mapping[str, Price]
) -> dict[str, Any]:
    run = summarize(trace, prices)
    later = [exchange for exchange in trace.exchanges() if exchange.request.seq > seq]
    main = [exchange for exchange in later if not exchange.request.side]
    calls = [call for call in trace.of(ToolCallEvent) if main and call.seq > main[0].request.seq]
    answers = (content.said(trace, reply) for _, reply in reversed(main) if reply)
    answer = next(filter(None, answers), "")
    check = next(reversed(trace.of(Verified)), None)
    problems = [
        item["message"] for item in attention(trace) if item["level"] == "error" and item["seq"] > seq
    ]
    if check and (edits := check.protected_edits):
        problems.insert(0, f"it edited protected files, which were put back for the check: {some(edits)}")
    return {
        "id": run["id"],
        "model": run["model"],
        "exit": run["exit"],
        "turns": [turn for turn in run["usage"]["turns"] if main and turn["turn"] >= main[0].request.turn],
        "problems": [line(problem) for problem in problems[:_MAX_PROBLEMS]],
        "verdict": check and _verdict(check),
        "check": check and budget.part("stdout", content.output(trace, check), _check_title(check)),
        "calls": len(calls),
        "steps": [
            {"label": line(call.name), "detail": line(content.call_summary(trace, call))}
            for call in calls[:MAX_STEPS]
        ],
        "answer": budget.part("assistant", answer) if answer else None,
        "changes": diffs.since(seq),
    }


def _verdict(check: Verified) -> str:
    return check.verdict if check.verdict in ("pass", "fail") else "error"


def _check_title(check: Verified) -> str:
    code = check.exit_code
    return f"$ {check.command}" + ("" if code is None else f" · exit {code}")
