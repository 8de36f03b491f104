"""The layer that puts agents, handoffs, guardrails and graph nodes on the timeline."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from orca.capture.subagents import SubagentCapture
from orca.record.recorder import Recorder
from orca.run.context import Run

MAX_EVENTS = 100_000
MAX_TEXT = 1000

# The first field of each is required.
_FIELDS: dict[str, dict[str, type]] = {
    "agent.start": {"name": str, "parent": str, "handoffs": str, "tools": int, "output_type": str},
    "agent.handoff": {"to": str, "from": str},
    "agent.guardrail": {"name": str, "triggered": bool, "undecided": bool},
    "graph.node.start": {"node": str, "step": int, "parent": str, "run_id": str, "parent_run_id": str},
    "graph.node.end": {"run_id": str, "error": str, "interrupted": bool},
}
_LIBRARIES = {"openai_agents": "the OpenAI Agents SDK", "graph_nodes": "LangGraph"}


@asynccontextmanager
async def record_structure(run: Run) -> AsyncIterator[None]:
    """Watch the wire for subagents and, where the command is the user's own, hook its Python."""
    if run.plan.options.agent_spans:
        run.recorder.hooks.append(SubagentCapture(run.recorder))
        if run.plan.adapter.program is None:
            env, reports = run.launch.env, StructureReports(run.recorder)
            folders = (f"{run.sandbox.assets}/hooks/startup", env.get("PYTHONPATH"))
            env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
            env["ORCA_REPORT_SOCKET"] = run.sandbox.report_socket
            run.dispatcher.reports |= dict.fromkeys(_FIELDS, reports.write)
            run.dispatcher.reports["hook.failed"] = reports.failed
    yield


class StructureReports:
    """The Python hooks' reports as events. They come from inside, so only known fields of known size pass."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._count = 0
        self._nodes: dict[str, tuple[int, dict[str, Any]]] = {}

    def write(self, report: dict[str, Any]) -> None:
        """Write the event that a report stands for."""
        kind, fields = report["kind"], _FIELDS[report["kind"]]
        attrs = {name: report[name] for name, expected in fields.items() if _fits(report.get(name), expected)}
        if next(iter(fields)) not in attrs:
            return self._recorder.warn(f"dropped a report of {kind}: malformed, or its name is too long")
        if not self._has_room():
            return None
        causes = []
        if kind == "graph.node.end":
            if attrs["run_id"] not in self._nodes:
                return None
            seq, start = self._nodes.pop(attrs["run_id"])
            causes, attrs = [seq], {name: start[name] for name in ("node", "step") if name in start} | attrs
        self._recorder.close_complete()  # a handoff can be reported before its reply's stream is closed
        seq = self._recorder.event(kind, "harness", attrs=attrs, causes=causes)
        if kind == "graph.node.start" and "run_id" in attrs:
            self._nodes[attrs["run_id"]] = (seq, attrs)
        return None

    def failed(self, report: dict[str, Any]) -> None:
        """Say that a hook did not fit the library that it found."""
        if library := _LIBRARIES.get(str(report.get("hook"))):
            self._recorder.warn(f"this version of {library} could not be hooked; its structure is left out")

    def _has_room(self) -> bool:
        self._count += 1
        if self._count == MAX_EVENTS + 1:
            self._recorder.note("structure_truncated", limit=MAX_EVENTS)
            self._recorder.warn(f"the agent's structure is left out after its first {MAX_EVENTS:,} events")
        return self._count <= MAX_EVENTS


def _fits(value: Any, expected: type) -> bool:
    """A long text is dropped and not cut, since half of a secret would get past redaction."""
    too_long = isinstance(value, str) and len(value) > MAX_TEXT
    too_large = isinstance(value, int) and abs(value) >= 1 << 31
    return type(value) is expected and not (too_long or too_large)
