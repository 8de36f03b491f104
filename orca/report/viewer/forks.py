"""A run's forks, each reduced to what a comparison needs."""

from collections.abc import Mapping
from typing import Any

from orca.config import Price
from orca.errors import OrcaError
from orca.report import content
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.parts import Budget
from orca.report.viewer.summary import line, summarize
from orca.report.words import count
from orca.trace.reader import Event, Trace
from orca.trace.store import RunSummary, Store

MAX_FORKS = 12
MAX_STEPS = 40


def forks_of(store: Store, run_id: str) -> list[RunSummary]:
    """A run's forks, newest first."""
    return [run for run in store.runs() if run.parent_run == run_id and run.fork_point is not None]


def describe_forks(
    store: Store, run_id: str, budget: Budget, prices: Mapping[str, Price]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The newest forks, oldest first, and what the caps took."""
    found = forks_of(store, run_id)
    limits = [f"the page leaves out the {count(len(found) - MAX_FORKS, 'oldest fork')}"] * (
        len(found) > MAX_FORKS
    )
    forks = []
    for run in reversed(found[:MAX_FORKS]):
        try:
            trace = Trace(run.dir)
        except OrcaError as error:
            forks.append(_unreadable(run, error))
            continue
        diffs = Diffs(trace, budget)
        forks.append({**summarize(trace, prices), **_outcome(trace, budget), "changes": diffs.overall()})
        limits += diffs.limits()
    return forks, limits


def _unreadable(run: RunSummary, error: OrcaError) -> dict[str, Any]:
    return {"id": run.run_id, "model": "Unreadable", "forkPoint": run.fork_point, "problem": line(error.message)}


def _outcome(trace: Trace, budget: Budget) -> dict[str, Any]:
    replies = [
        reply
        for request, reply in trace.exchanges()
        if reply and reply.text("source") not in ("trace", "orca") and not request.flag("side")
    ]
    live = {reply.seq for reply in replies}
    calls = [call for call in trace.of("tool.call") if live.intersection(call.causes)]
    answer = next(filter(None, (content.said(trace, reply) for reply in reversed(replies))), "")
    check = next(reversed(trace.notes("verify")), None)
    return {
        "verdict": check and _verdict(check),
        "check": check and budget.part("stdout", content.output(trace, check), _check_title(check)),
        "calls": len(calls),
        "steps": [
            {"label": line(call.text("name")), "detail": line(content.call_summary(trace, call))}
            for call in calls[:MAX_STEPS]
        ],
        "answer": budget.part("assistant", answer) if answer else None,
    }


def _verdict(check: Event) -> str:
    return check.text("verdict") if check.text("verdict") in ("pass", "fail") else "error"


def _check_title(check: Event) -> str:
    code = check.optional_number("exit_code")
    return f"$ {check.text('command')}" + ("" if code is None else f" · exit {code}")
