"""Report the agents, handoffs and guardrails of the OpenAI Agents SDK.

This patches the span classes. A trace processor would get nothing once a program turns tracing off or sets
its own processors, and would learn of an agent's tools only after that agent had finished.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from . import report

VENDOR = "api.openai.com"
LAST_FIELD = {"agent": "tools", "handoff": "to_agent", "guardrail": "triggered"}
"""For each type of span, the field that the SDK sets once the thing has happened."""


class Agent(NamedTuple):
    """A running agent's span data, and the agent that it runs inside."""

    data: Any
    outer: Agent | None


_running: ContextVar[Agent | None] = ContextVar("orca_agent", default=None)
_unreported: dict[int, Agent | None] = {}
"""By the id of a started span's data, the agent that the span began in."""


def install() -> None:
    """Patch the SDK, whose tracing modules have just been imported."""
    _keep_from_vendor(import_module("agents.tracing.processors").BackendSpanExporter)
    spans, data = import_module("agents.tracing.spans"), import_module("agents.tracing.span_data")
    for span in (spans.SpanImpl, spans.NoOpSpan):
        _follow(span, "start", _started)
        _follow(span, "finish", _finished)
    for holder in (data.AgentSpanData, data.HandoffSpanData, data.GuardrailSpanData):
        holder.__setattr__ = _assign


def _keep_from_vendor(exporter: Any) -> None:
    """Stop the SDK's default upload of traces to OpenAI. Exporters with another endpoint still work."""

    def unless_to_vendor(export: Callable[..., None]) -> Callable[..., None]:
        @wraps(export)
        def guarded(self: Any, *args: Any, **kwargs: Any) -> None:
            if urlsplit(self.endpoint).hostname != VENDOR:
                export(self, *args, **kwargs)

        return guarded

    for name in {"export", "_export_with_deadline"} & set(vars(exporter)):
        setattr(exporter, name, unless_to_vendor(getattr(exporter, name)))


def _follow(span_class: Any, name: str, then: Callable[[Any], None]) -> None:
    method = getattr(span_class, name)

    @wraps(method)
    def followed(span: Any, *args: Any, **kwargs: Any) -> None:
        method(span, *args, **kwargs)
        if getattr(span.span_data, "type", None) in LAST_FIELD:
            then(span.span_data)

    setattr(span_class, name, followed)


def _started(data: Any) -> None:
    _unreported[id(data)] = _running.get()
    if data.type == "agent":
        _running.set(Agent(data, _running.get()))
    if getattr(data, LAST_FIELD[data.type]):  # a span that the program made by hand
        _report(data)


def _assign(data: Any, name: str, value: object) -> None:
    object.__setattr__(data, name, value)
    if id(data) in _unreported and name == LAST_FIELD.get(data.type):
        _report(data)


def _finished(data: Any) -> None:
    if id(data) in _unreported:
        del _unreported[id(data)]
        if data.type == "guardrail":
            report("agent.guardrail", name=data.name, triggered=False, undecided=True)
    agent = _running.get()
    if agent and agent.data is data:
        _running.set(agent.outer)


def _report(data: Any) -> None:
    outer = _unreported.pop(id(data), None)
    if data.type == "agent":
        report(
            "agent.start",
            name=data.name,
            parent=outer and outer.data.name,
            handoffs=",".join(map(str, data.handoffs or ())),
            tools=len(data.tools or ()),
            output_type=data.output_type,
        )
    elif data.type == "guardrail":
        report("agent.guardrail", name=data.name, triggered=bool(data.triggered))
    else:
        report("agent.handoff", **{"from": data.from_agent, "to": data.to_agent})
