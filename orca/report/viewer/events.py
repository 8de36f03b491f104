"""Each event as the page shows it: its row in the timeline, and its content."""

import re
from collections.abc import Iterator
from typing import Any

from orca.base.errors import OrcaError
from orca.base.text import printable
from orca.base.words import size
from orca.report import content
from orca.report.timeline import row_of
from orca.report.viewer.conversation import Conversation
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.lanes import family_of
from orca.report.viewer.mcp import mcp_parts
from orca.report.viewer.parts import Budget, Part, pretty
from orca.trace.commands import command_text
from orca.trace.payloads import BINARY
from orca.trace.reader import Event, Trace

_SHORT = 200
_INSIDE = ("shell.", "mcp.", "agent.", "graph.")
_DIFFERENCE = re.compile(
    r'(.{1,300}?): recorded (?:"(.{1,800}?)"|nothing), live (?:"(.{1,800}?)"|nothing)(?:; |$)'
)


class Events:
    """Describes the events of one run. Ask for them in order."""

    def __init__(self, trace: Trace, budget: Budget, diffs: Diffs) -> None:
        self._trace = trace
        self._budget = budget
        self._part = budget.part
        self._diffs = diffs
        self._conversation = Conversation(trace, budget)

    def describe(self, event: Event) -> dict[str, Any]:
        """One entry of the document's `events`."""
        row = row_of(self._trace, event)
        try:
            parts = list(self._parts(event))
        except OrcaError as error:
            parts = [self._part("notice", error.message)]
        flags = {
            "routine": row["routine"],
            "side": event.flag("side"),
            "inside": event.type.startswith(_INSIDE) and "format" in self._trace.start,
            "subagent": bool(content.subagent_of(self._trace, event)),
            "repeated": event.type == "note"
            and (event.text("rule"), event.text("kind")) == ("typed", "prompt"),
            "diverged": event.type == "divergence" or event.text("rule") == "replay_unmatched",
            "against": event.type in ("divergence", "error") and _against(event),
            "path": event.type == "fs.change" and printable(event.text("path")),
        }
        doubtful = event.type == "divergence" or event.text("status") == "deleted"
        return {
            "seq": event.seq,
            "turn": event.turn,
            "type": event.type,
            "family": family_of(event.type),
            "kind": row["kind"],
            "ms": event.mono_us // 1000,
            "label": printable(row["label"]),
            "detail": printable(row["detail"]),
            "meta": printable(row["meta"]),
            "tone": "bad" if row["failed"] else "warn" if doubtful else "",
            "parts": parts,
            "attrs": self._part("raw", pretty(event.attrs), "Attributes"),
            **{name: value for name, value in flags.items() if value},
        }

    def _parts(self, event: Event) -> Iterator[Part]:
        match event.type:
            case "model.request" if body := self._trace.body(event):
                yield from self._conversation.request(event, body)
            case "model.response" if body := self._trace.body(event):
                yield from self._conversation.response(event, body)
            case "tool.call":
                yield from self._arguments(content.call_input(event))
            case "shell.exec":
                yield self._part("code", command_text(event), "Command")
            case "fs.change" if event.payload is None:
                yield self._diffs.of(event)
            case "fs.change":  # OrcaReplay can store the diff itself
                yield self._part("diff", self._trace.body(event) or "")
            case "divergence":
                yield from self._differences(event.text("detail"))
            case "error" if event.texts("differences"):
                yield from self._differences("; ".join(event.texts("differences")))
            case "mcp.request" | "mcp.response" if event.payload is not None:
                yield from mcp_parts(self._trace.payload(event), self._budget)
            case "note" if event.text("rule") == "typed":  # its payload is the keys, for a replay to press
                yield self._part("user", event.text("text"))
            case _ if event.payload is not None:
                yield from self._payload(event)

    def _differences(self, text: str) -> Iterator[Part]:
        """What the matcher wrote, as a recorded and a live line for each field. Other words stay whole."""
        end = 0
        while found := _DIFFERENCE.match(text, end):
            field, recorded, live = found.groups("")
            yield self._part("difference", f"{recorded}\n{live}", field)
            end = found.end()
        if text[end:]:
            yield self._part("code", text[end:])

    def _arguments(self, given: Any) -> Iterator[Part]:
        """The short arguments as a list, then each long one, such as a file's text, by itself."""
        if not isinstance(given, dict):
            yield self._part("code", content.as_text(given))
            return
        texts = {name: content.as_text(value) for name, value in given.items()}
        long = {name: given[name] for name, text in texts.items() if len(text) > _SHORT or "\n" in text}
        if short := [f"{name}: {text}" for name, text in texts.items() if name not in long]:
            yield self._part("code", "\n".join(short))
        for name, value in long.items():
            yield self._part("code", pretty(value), name)

    def _payload(self, event: Event) -> Iterator[Part]:
        payload = self._trace.payload(event)
        if event.type == "shell.result" and isinstance(payload, dict):
            if stdout := payload.get("stdout"):
                yield self._part("stdout", pretty(stdout), "Output" if event.flag("merged") else "stdout")
            if stderr := payload.get("stderr"):
                yield self._part("stderr", pretty(stderr), "stderr")
            if event.flag("truncated"):
                yield self._part("notice", "The command printed more than was recorded.")
        elif event.type.startswith("net.") and isinstance(payload, str) and payload.startswith(BINARY):
            length = size((len(payload) - len(BINARY)) * 3 // 4)
            yield self._part("notice", f"A binary body of {length} is not part of this page.")
        elif payload != "":
            yield self._part("stdout", pretty(payload))


def _against(event: Event) -> str:
    source = event.number("source_seq", -1)
    return f"Compared with event {source} of the recording." if source >= 0 else ""
