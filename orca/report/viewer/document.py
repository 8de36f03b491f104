"""All that the page knows of a run, as JSON. It is private to the page, and may change with any release."""

from typing import Any

from orca.base.config import load_config
from orca.base.text import printable
from orca.report.attention import attention
from orca.report.graph import graph
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.events import Events
from orca.report.viewer.forks import describe_forks
from orca.report.viewer.lanes import lay_out
from orca.report.viewer.parts import Budget
from orca.report.viewer.summary import summarize
from orca.trace.reader import Trace
from orca.trace.store import Store

_TONES = {"error": "bad", "warn": "warn"}


def document(store: Store, trace: Trace) -> dict[str, Any]:
    """A run, with the forks of it that `store` holds. `limits` says what the caps left out."""
    budget, prices = Budget(), load_config().prices
    diffs = Diffs(trace, budget)
    changes = diffs.since()
    events = list(map(Events(trace, budget, diffs).describe, trace.events))
    forks, fork_limits = describe_forks(store, trace, diffs, budget, prices)
    causes = graph(trace)
    return {
        "run": summarize(trace, prices),
        "attention": [
            {"seq": item["seq"], "tone": _TONES[item["level"]], "message": printable(item["message"])}
            for item in attention(trace)
        ],
        "events": events,
        "changes": changes,
        "edges": [{**edge, "rule": printable(edge["rule"])} for edge in causes["edges"]],
        "graph": lay_out(causes),
        "checkpoints": [{"seq": point.seq, "turn": point.turn} for point in trace.checkpoints()],
        "forks": forks,
        "limits": [*budget.limits(), *diffs.limits(), *fork_limits],
    }
