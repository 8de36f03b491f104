"""Send a fork's live model the conversation as it was recorded, whatever came out differently this time.

The agent has run the prefix again, so its requests hold other dates, timings and ids. Sent as they are, they
would miss the provider's prompt cache, and the fork would change more than the user asked. The trace keeps
the requests as the agent made them, because a replay of the fork has to match those.
"""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING

from orca.match.results import Match
from orca.match.rules import Rules
from orca.record.flow import ModelFlow
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from orca.wire.history import HistoryEditor

if TYPE_CHECKING:  # a recording does not load the matchers
    from orca.replay.replayer import Replayer

_UNMISTAKABLE = 7
"""A shorter id could be any word in a live reply, so the model is shown this run's in its place."""


class ForkEditor:
    """Edits the live calls of one fork. `instructions` are the contents of the files that it starts with."""

    def __init__(
        self, replayer: "Replayer", redactor: Redactor, rules: Rules, instructions: Collection[bytes]
    ) -> None:
        lines = (line.strip() for text in instructions for line in text.decode(errors="replace").split("\n"))
        self.history = HistoryEditor(
            lambda text: rules.scan(text).text, frozenset(filter(None, lines)) if instructions else None
        )
        self._replayer, self._redactor = replayer, redactor
        self._replayed: dict[int, ModelFlow] = {}
        """The latest replayed request of each conversation, such as a subagent's, by its first message."""
        self._live = False

    def replayed(self, flow: ModelFlow) -> None:
        """Note a request that is answered from the trace, since its conversation may go on live."""
        if not flow.side:
            self._replayed[hash(repr(flow.request.messages[:1]))] = flow

    def edit(self, flow: ModelFlow) -> None:
        """Change a live flow, whose request is in the trace already, into what the model is to be sent."""
        if flow.side:
            return
        if not self._live:
            self._live = True
            counterpart = self._counterpart(flow)
            for earlier in self._replayed.values():
                self._restore(earlier, earlier.source_seq)
            self._restore(flow, counterpart)
        flow.document = self.history.edit(flow.document, flow.dialect.family)
        flow.request = flow.dialect.parse_request(flow.http.path, flow.document)
        # The model knows a background job or a commit by its recorded id, and the agent by this run's.
        ids = {old: new for old, new in self._replayer.values.items() if self._is_id(old) and old != new}
        if ids:
            cues = self._replayer.cursor.bindings.cues
            flow.edit_tool_calls = lambda text: restore(text, ids, cues).text

    def _counterpart(self, flow: ModelFlow) -> int | None:
        """The recorded request that the first live one repeats. It holds the prefix's last tool results."""
        request = flow.dialect.parse_request(flow.http.path, self._redactor.json(flow.document))
        found = self._replayer.cursor.counterpart(request)
        if not isinstance(found, Match):
            return None
        for old, new in found.bindings.items():
            if not PLACEHOLDER.fullmatch(value := self._redactor.values.get(new, new)):
                self._replayer.values[old] = value
        return found.key

    def _restore(self, flow: ModelFlow, seq: int | None) -> None:
        if seq is None:
            return
        cursor = self._replayer.cursor
        body = flow.http.body.decode()  # the model is told no secret that the agent did not send
        known = {name: value for name, value in self._redactor.values.items() if value in body}
        known |= self._replayer.values
        values = {old: new for old, new in known.items() if not self._is_id(old)}
        text = restore(cursor.trace.body(cursor.exchanges[seq].request) or "{}", values).text
        self.history.restore(flow.document, json.loads(text), lambda part: not PLACEHOLDER.search(str(part)))

    def _is_id(self, value: str) -> bool:
        """Whether a recorded value can be told in a tool call: by its length, or by the text around it."""
        long = len(value) >= _UNMISTAKABLE and not PLACEHOLDER.fullmatch(value)
        return long or value in self._replayer.cursor.bindings.cues
