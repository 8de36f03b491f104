"""Record the agents, handoffs, guardrails and graph nodes that hooks in a Python program report."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from orca.capture.capture import Capture, CaptureContext
from orca.trace.event import Event
from orca.trace.events import AgentGuardrail, AgentHandoff, AgentStart, GraphNodeEnd, GraphNodeStart
from orca.trace.notes import StructureTruncated

MAX_EVENTS = 100_000
MAX_TEXT = 1000

# The fields that a report may set. The first of each is required.
_FIELDS: dict[type[Event], dict[str, type]] = {
    AgentStart: {"name": str, "parent": str, "handoffs": str, "tools": int, "output_type": str},
    AgentHandoff: {"to": str, "from_": str},
    AgentGuardrail: {"name": str, "triggered": bool, "undecided": bool},
    GraphNodeStart: {"node": str, "step": int, "parent": str, "run_id": str, "parent_run_id": str},
    GraphNodeEnd: {"run_id": str, "error": str, "interrupted": bool},
}
_EVENTS = {event.type: event for event in _FIELDS}
_LIBRARIES = {"openai_agents": "the OpenAI Agents SDK", "graph_nodes": "LangGraph"}


class StructureCapture(Capture):
    """Hooks the program's Python, and records the reported fields that have a known type and size."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._count = 0
        self._open_nodes: dict[str, tuple[int, GraphNodeStart]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Put the hook's `sitecustomize` first on the agent's PYTHONPATH."""
        env, sandbox = self.context.launch.env, self.context.sandbox
        folders = (f"{sandbox.assets}/hooks/startup", env.get("PYTHONPATH"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        env["ORCA_REPORT_SOCKET"] = sandbox.report_socket
        yield

    def on_report(self, report: dict[str, Any]) -> None:
        """Write the event that a report stands for, or warn that a library could not be hooked."""
        kind = str(report.get("kind"))
        if kind == "hook.failed" and (library := _LIBRARIES.get(str(report.get("hook")))):
            self.recorder.warn(f"this version of {library} could not be hooked; its structure is left out")
        elif kind in _EVENTS:
            allowed = _FIELDS[_EVENTS[kind]]
            given = {name: report.get(name.rstrip("_")) for name in allowed}
            fields = {name: value for name, value in given.items() if _fits(value, allowed[name])}
            if next(iter(allowed)) not in fields:
                self.recorder.warn(f"dropped a report of {kind}: malformed, or its name is too long")
            elif self._has_room():
                self._write(_EVENTS[kind], fields)

    def _write(self, kind: type[Event], fields: dict[str, Any]) -> None:
        causes = []
        if kind is GraphNodeEnd:
            if fields["run_id"] not in self._open_nodes:
                return
            seq, start = self._open_nodes.pop(fields["run_id"])
            causes, fields = [seq], {"node": start.node, "step": start.step} | fields
        self.recorder.close_complete()  # a handoff can be reported before its reply's stream is closed
        seq = self.recorder.write(event := kind(**fields), causes=causes)
        if isinstance(event, GraphNodeStart) and event.run_id is not None:
            self._open_nodes[event.run_id] = (seq, event)

    def _has_room(self) -> bool:
        self._count += 1
        if self._count == MAX_EVENTS + 1:
            self.recorder.write(StructureTruncated(limit=MAX_EVENTS))
            self.recorder.warn(f"the agent's structure is left out after its first {MAX_EVENTS:,} events")
        return self._count <= MAX_EVENTS


def _fits(value: Any, expected: type) -> bool:
    """Whether a value may be kept. Long text is dropped, not cut: half of a secret would escape redaction."""
    too_long = isinstance(value, str) and len(value) > MAX_TEXT
    too_large = isinstance(value, int) and abs(value) >= 1 << 31
    return type(value) is expected and not (too_long or too_large)
