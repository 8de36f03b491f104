"""Build the viewer's page: one HTML file with a run's data, style and script, under a strict CSP."""

import base64
import json
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from orca.base.config import Price, load_config
from orca.base.errors import OrcaError
from orca.base.text import printable
from orca.base.words import count, some
from orca.report import content
from orca.report.attention import attention
from orca.report.graph import graph, lay_out
from orca.report.summary import line, summarize
from orca.report.viewer.audit import describe_audit
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.events import EventDescriber
from orca.report.viewer.parts import PartBudget
from orca.trace.events import ToolCallEvent
from orca.trace.notes import Verified
from orca.trace.reader import Trace
from orca.trace.store import RunSummary, Store

MAX_FORKS = 12
MAX_STEPS = 40
_MAX_PROBLEMS = 3
_STYLES = ("base", "frame", "events", "views")
# They become one module, so each file sees the names of the others. `main` starts the page.
_SCRIPTS = (
    "dom", "state", "diff", "parts", "detail", "header", "overview",
    "timeline", "conversation", "divergences", "audit", "changes", "graph", "usage", "forks",
    "project", "main",
)  # fmt: skip
_TONES = {"error": "bad", "warn": "warn"}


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
        "verdict": check and (check.verdict if check.verdict in ("pass", "fail") else "error"),
        "check": check and budget.part("stdout", content.output(trace, check), _check_title(check)),
        "calls": len(calls),
        "steps": [
            {"label": line(call.name), "detail": line(content.call_summary(trace, call))}
            for call in calls[:MAX_STEPS]
        ],
        "answer": budget.part("assistant", answer) if answer else None,
        "changes": diffs.since(seq),
    }


def _check_title(check: Verified) -> str:
    code = check.exit_code
    return f"$ {check.command}" + ("" if code is None else f" · exit {code}")


class HtmlPage(NamedTuple):
    """`policy` is the Content-Security-Policy that `html` also declares."""

    html: bytes
    policy: str


def render(document: dict[str, Any], *, served: bool = False) -> HtmlPage:
    """A page that is `served` may ask its server about the other runs. Any other can connect to nothing."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ) + "; connect-src 'self'" * served
    # With no "<" in it, the data can neither end its element nor open a comment.
    data = json.dumps(document | {"served": served}, separators=(",", ":")).replace("<", "\\u003c")
    html = Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)
    return HtmlPage(html.encode(), policy)


def _asset(name: str) -> str:
    return (files("orca.report.viewer") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}'"


def document(store: Store, trace: Trace) -> dict[str, Any]:
    """Collect the page's data for a run and its forks. The JSON is private, and may change in any release."""
    budget, prices = PartBudget(), load_config().prices
    diffs = Diffs(trace, budget)
    changes = diffs.since()
    events = list(map(EventDescriber(trace, budget, diffs).describe, trace.events))
    forks, fork_limits = describe_forks(store, trace, diffs, budget, prices)
    causes = graph(trace)
    audit, audit_limits = describe_audit(trace)
    return {
        "run": summarize(trace, prices),
        "attention": [
            {"seq": item["seq"], "tone": _TONES[item["level"]], "message": printable(item["message"])}
            for item in attention(trace)
        ],
        "audit": audit,
        "events": events,
        "changes": changes,
        "edges": [{**edge, "rule": printable(edge["rule"])} for edge in causes["edges"]],
        "graph": lay_out(causes),
        "checkpoints": [{"seq": point.seq, "turn": point.turn} for point in trace.checkpoints()],
        "forks": forks,
        "limits": [*budget.limits(), *diffs.limits(), *fork_limits, *audit_limits],
    }
