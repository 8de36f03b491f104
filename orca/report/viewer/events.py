"""Each event as the page shows it: its row in the timeline, and its content."""

import re
from collections.abc import Iterator
from typing import Any

from orca.base.errors import OrcaError
from orca.base.text import printable
from orca.base.words import size
from orca.report import content
from orca.report.content import pretty
from orca.report.graph import family_of
from orca.report.timeline import row_of
from orca.report.viewer.conversation import Conversation
from orca.report.viewer.diffs import Diffs
from orca.report.viewer.parts import Part, PartBudget
from orca.trace import events, notes
from orca.trace.jsonio import dig
from orca.trace.payloads import BINARY
from orca.trace.reader import Event, Trace

_SHORT = 200
_DIFFERENCE = re.compile(
    r'(.{1,300}?): recorded (?:"(.{1,800}?)"|nothing), live (?:"(.{1,800}?)"|nothing)(?:; |$)'
)


class EventDescriber:
    """Describes the events of one run. Ask for them in order."""

    def __init__(self, trace: Trace, budget: PartBudget, diffs: Diffs) -> None:
        self._trace = trace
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
        diverged = isinstance(event, events.Divergence)
        flags = {
            "routine": row["routine"],
            "side": isinstance(event, events.ModelRequest) and event.side,
            "inside": event.reported and self._trace.is_ours,
            "subagent": bool(content.subagent_of(self._trace, event)),
            "repeated": isinstance(event, notes.TypedInput) and event.kind == "prompt",
            "diverged": diverged
            or (isinstance(event, events.ErrorEvent) and event.rule == "replay_unmatched"),
            "against": isinstance(event, events.Divergence | events.ErrorEvent)
            and _against(event.source_seq),
            "path": isinstance(event, events.FsChange) and printable(event.path),
        }
        doubtful = diverged or (isinstance(event, events.FsChange) and event.status == "deleted")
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
            "attrs": self._part("raw", pretty(event.stored_fields()), "Attributes"),
            **{name: value for name, value in flags.items() if value},
        }

    def _parts(self, event: Event) -> Iterator[Part]:
        match event:
            case events.ModelRequest() if body := self._trace.body(event):
                yield from self._conversation.request(event, body)
            case events.ModelResponse() if body := self._trace.body(event):
                yield from self._conversation.response(event, body)
            case events.ToolCallEvent():
                yield from self._arguments(event.arguments)
            case events.ShellExec():
                yield self._part("code", event.script, "Command")
            case events.FsChange() if event.payload is None:
                yield self._diffs.of(event)
            case events.FsChange():  # OrcaReplay can store the diff itself
                yield self._part("diff", self._trace.body(event) or "")
            case events.Divergence():
                yield from self._differences(event.detail)
            case events.ErrorEvent() if event.differences:
                yield from self._differences("; ".join(event.differences))
            case events.McpEvent() if event.payload is not None:
                yield from self._mcp(self._trace.payload(event))
            case notes.TypedInput():  # its payload is the keys, for a replay to press
                yield self._part("user", event.line)
            case notes.ProcessBatch():
                yield self._part("code", content.programs(self._trace, event), "Programs")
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

    def _mcp(self, message: Any) -> Iterator[Part]:
        """The arguments, the text of the result or the error, and then the whole message."""
        if arguments := dig(message, "params", "arguments"):
            yield self._part("code", pretty(arguments), "Arguments")
        blocks = dig(message, "result", "content") or dig(message, "result", "contents")
        for block in blocks if isinstance(blocks, list) else ():
            if text := dig(block, "text"):
                yield self._part("stdout", pretty(text), "Result")
        if error := dig(message, "error", "message"):
            yield self._part("stderr", pretty(error), "Error")
        yield self._part("raw", pretty(message), "The whole message")

    def _payload(self, event: Event) -> Iterator[Part]:
        payload = self._trace.payload(event)
        if isinstance(event, events.ShellResult) and isinstance(payload, dict):
            if stdout := payload.get("stdout"):
                yield self._part("stdout", pretty(stdout), "Output" if event.merged else "stdout")
            if stderr := payload.get("stderr"):
                yield self._part("stderr", pretty(stderr), "stderr")
            if event.truncated:
                yield self._part("notice", "The command printed more than was recorded.")
        elif isinstance(event, events.NetEvent) and isinstance(payload, str) and payload.startswith(BINARY):
            length = size((len(payload) - len(BINARY)) * 3 // 4)
            yield self._part("notice", f"A binary body of {length} is not part of this page.")
        elif payload != "":
            yield self._part("stdout", pretty(payload))


def _against(seq: int | None) -> str:
    return "" if seq is None or seq < 0 else f"Compared with event {seq} of the recording."
