"""The `Replayer` decides whether a flow is answered from the recording, and serves it if so.

Each kind of flow brings a class that matches its requests and sends its replies: model.py, http.py and
mcp.py. What they share is here: the values of placeholders, divergences, and what a miss does.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import partial

from orca.match.results import RUNGS, Level, Miss
from orca.match.rules import Rules
from orca.record.flow import CUT_OFF, Flow, Halt, McpFlow, ModelFlow
from orca.record.recorder import Recorder
from orca.redact.placeholder import PLACEHOLDER, kind_of, placeholders
from orca.redact.restoration import restore
from orca.replay.cursor import Cursor
from orca.replay.hit import Hit
from orca.replay.http import RecordedHttpCalls
from orca.replay.mcp import RecordedMcpCalls
from orca.replay.model import RecordedModelCalls
from orca.replay.pace import Pace
from orca.trace.events import Divergence, ErrorEvent
from orca.trace.reader import Trace

_NO_MATCH = 4  # the lowest rung of the matching ladder


class OnMiss(Enum):
    """What happens to a request that is not in the recording."""

    GO_LIVE = auto()
    DIVERGE = auto()  # write a major divergence, and go live from here on
    REFUSE = auto()  # answer with an error, and let the run go on
    END_CUT_OFF = auto()  # end the run, which has reached the end of a recording that was cut off
    END_UNMATCHED = auto()  # end the run, which is not reproduced


class Replayer:
    """Serves one recording. A fork goes live after the seq `stop`, and a `loose` run at its first miss."""

    def __init__(
        self,
        recorder: Recorder,
        trace: Trace,
        rules: Rules,
        values: Mapping[str, str],
        *,
        stop: int | None = None,
        loose: bool = False,
        follow: bool = False,
    ) -> None:
        self.cursor = Cursor(trace, rules, stop=stop, loose=loose, follow=follow)
        self.pace = Pace(trace, rules.mask, stop)
        self.values = dict(values)
        """What to put in place of each recorded placeholder or id. It is never written anywhere."""
        self._recorder = recorder
        self._model = RecordedModelCalls(recorder, self.cursor, self.pace, self.values)
        self._http = RecordedHttpCalls(trace, rules, recorder.redactor, self.values)
        self._mcp: dict[str, RecordedMcpCalls] = {}

    def mcp(self, server: str) -> RecordedMcpCalls:
        """The recorded calls to one MCP server."""
        if server not in self._mcp:
            self._mcp[server] = RecordedMcpCalls(self._recorder, self.cursor.trace, server, self.values)
        return self._mcp[server]

    def shell_ended(self, command: str) -> None:
        """Note that a live shell command has ended, since a reply may be waiting for that."""
        self.pace.shell_ended(self.cursor.bindings.as_recorded(command))

    def decide(self, flow: Flow) -> Hit | Miss | None:
        """Look a flow up. Pass a `Hit` to `serve` and a `Miss` to `refuse`. None means that it goes live."""
        calls = self._calls_like(flow)
        found = calls.match(flow)  # type: ignore[arg-type]
        if isinstance(found, Hit):
            flow.source_seq, hidden = found.source_seq, self._recorder.redactor.values
            for recorded, live in found.bindings.items():
                value = PLACEHOLDER.sub(lambda name: hidden.get(name[0], name[0]), live)
                if not PLACEHOLDER.search(value):
                    calls.values[recorded] = value
        elif found and self._on_miss(flow) is OnMiss.GO_LIVE:
            return None
        return found

    async def serve(self, flow: Flow, hit: Hit) -> None:
        """Send the recorded reply. The flow's request must be in the trace already."""
        flow.source = "trace"
        if hit.level != "exact":
            self._diverged(flow, hit.level, RUNGS[hit.level], hit.detail, hit.source_seq)
        await hit.send(partial(self._rewrite, flow, self._calls_like(flow).values))

    def refuse(self, flow: Flow, miss: Miss) -> Halt | None:
        """Act on a miss, which may end the run. Returns why it is refused, or None if it now goes live."""
        details = tuple(map(str, miss.differences[:5]))
        match self._on_miss(flow):
            case OnMiss.GO_LIVE:
                return None
            case OnMiss.DIVERGE:
                self._diverged(flow, "major", _NO_MATCH, "; ".join((miss.reason, *details)), miss.nearest)
                self.cursor.went_live = True
                return None
            case OnMiss.REFUSE:
                if isinstance(flow, McpFlow):  # an agent may quietly go on without the server's tools
                    self._diverged(flow, "minor", RUNGS["minor"], miss.reason, miss.nearest)
                return Halt("unmatched", "this side call was not recorded")
            case OnMiss.END_CUT_OFF:
                halt = CUT_OFF
            case OnMiss.END_UNMATCHED:
                what = flow.label or f"request {len(self.cursor.matches) + 1}"
                where = "" if miss.nearest is None else f"; the nearest is seq {miss.nearest}"
                halt = Halt("unmatched", f"{what} has no recording: {miss.reason}{where}", details)
                event = ErrorEvent(
                    rule="replay_unmatched",
                    rung=_NO_MATCH,
                    reason=halt.reason if flow.label else miss.reason,
                    source_seq=-1 if miss.nearest is None else miss.nearest,
                    differences=list(details),
                )
                self._recorder.write(event, causes=[flow.seq])
        self._recorder.halt(halt)
        return halt

    def _on_miss(self, flow: Flow) -> OnMiss:
        """The table of what a miss does. The first row that applies decides."""
        cursor, mcp = self.cursor, isinstance(flow, McpFlow)
        table = (
            # A replayed MCP server asked the agent a question, and only the recorded answer can go on.
            (isinstance(flow, McpFlow) and flow.message.kind == "response", OnMiss.END_UNMATCHED),
            (cursor.went_live, OnMiss.GO_LIVE),
            # A real MCP server that took one side call would have to take all later calls too.
            (flow.side and cursor.can_go_live and not mcp, OnMiss.GO_LIVE),
            (flow.side, OnMiss.REFUSE),
            (cursor.loose, OnMiss.DIVERGE),
            (cursor.cut_off and not cursor.due, OnMiss.END_CUT_OFF),
        )
        return next((action for applies, action in table if applies), OnMiss.END_UNMATCHED)

    def _rewrite(self, flow: Flow, values: Mapping[str, str], text: str, *, download: bool = False) -> str:
        """Put this run's values into recorded text. This is the only place where a reply is rewritten."""
        cues = self.cursor.bindings.cues
        text, missing = self._restore_download(text, values) if download else restore(text, values, cues)
        if missing:
            detail = f"the reply holds {', '.join(missing[:3])}, whose value is not known here"
            # The user took a scrubbed text out of the whole run on purpose.
            level: Level = "minor" if {kind_of(name) for name in missing} == {"scrub"} else "major"
            self._diverged(flow, level, RUNGS[level], detail, flow.source_seq)
        return text

    def _restore_download(self, text: str, values: Mapping[str, str]) -> tuple[str, list[str]]:
        """A file gets back exactly what was cut out of it: nothing is escaped, and no id is swapped."""
        redactor = self._recorder.redactor

        def original(found: re.Match[str]) -> str:
            value = values.get(found[0], found[0])
            if found[0] in values and redactor.binary(value.encode()) == value.encode():
                redactor.know(value)  # or this run's own trace would hold it
            return value

        missing = [placeholder for placeholder in placeholders(text) if placeholder not in values]
        return PLACEHOLDER.sub(original, text), missing

    def _diverged(self, flow: Flow, level: str, rung: int, detail: str, source_seq: int | None) -> None:
        detail = f"{flow.label}: {detail}" if flow.label else detail
        source_seq = -1 if source_seq is None else source_seq
        event = Divergence(level=level, rung=rung, detail=detail, source_seq=source_seq)
        self._recorder.write(event, causes=[flow.seq])

    def _calls_like(self, flow: Flow) -> RecordedModelCalls | RecordedHttpCalls | RecordedMcpCalls:
        if isinstance(flow, McpFlow):
            return self.mcp(flow.server)
        return self._model if isinstance(flow, ModelFlow) else self._http
