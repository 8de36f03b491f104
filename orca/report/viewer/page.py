"""Build the viewer's page: one HTML file with a run's data, style and script, under a strict CSP."""

import base64
import json
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from orca.base.config import load_config
from orca.base.text import printable
from orca.report.attention import attention
from orca.report.graph import graph, lay_out
from orca.report.summary import summarize
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.events import EventDescriber
from orca.report.viewer.forks import describe_forks
from orca.report.viewer.parts import PartBudget
from orca.trace.reader import Trace
from orca.trace.store import Store

_STYLES = ("base", "frame", "events", "views")
# They become one module, so each file sees the names of the others. `main` starts the page.
_SCRIPTS = (
    "dom", "state", "diff", "parts", "detail", "header", "overview",
    "timeline", "conversation", "divergences", "changes", "graph", "usage", "forks", "main",
)  # fmt: skip
_TONES = {"error": "bad", "warn": "warn"}


class HtmlPage(NamedTuple):
    """`policy` is the Content-Security-Policy that `html` also declares."""

    html: bytes
    policy: str


def render(document: dict[str, Any]) -> HtmlPage:
    """The page of a `document`."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    # With no "<" in it, the data can neither end its element nor open a comment.
    data = json.dumps(document, separators=(",", ":")).replace("<", "\\u003c")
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
