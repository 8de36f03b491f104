"""The cursor: how far a run has come through the recorded conversation, and whether it has gone live."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from orca.match.matcher import Matcher
from orca.match.results import RUNGS, Difference, Match, Miss, Unexplained
from orca.match.rules import Rules
from orca.match.values import RecordedNumbers
from orca.replay.stored_run import is_cut_off, recorded_request
from orca.trace.events import ToolCallEvent
from orca.trace.jsonio import strings
from orca.trace.processes import process_tree
from orca.trace.reader import Trace
from orca.wire.model import Request
from orca.wire.requests import RequestReader

_OWN_WORDING = ("system prompt", "tool", "setting", "notice", "message")
"""What another version of the agent may send in other words."""
_MAY_BE_LATE = ("notice", "event")


class Sent(NamedTuple):
    """A request before it is parsed, as a trace holds it."""

    dialect: str
    path: str
    body: bytes


class Cursor:
    """Hands out the recorded model calls up to the seq `stop` (all of them, if None), each once.

    With `follow`, a request that asks another question gets the reply that is due, if it has the right form.
    """

    def __init__(
        self,
        trace: Trace,
        rules: Rules,
        *,
        stop: int | None = None,
        loose: bool = False,
        follow: bool = False,
    ) -> None:
        self.trace = trace
        self.exchanges = {exchange.request.seq: exchange for exchange in trace.exchanges()}
        self.loose = loose
        self.can_go_live = loose or stop is not None
        self.went_live = stop is not None and not self.exchanges
        self.paused = False
        """Set until a rewind's user has the agent. orca then answers a live request by ending the turn."""
        self.cut_off = is_cut_off(trace)
        self.matches: list[Match] = []
        self.exhausted = asyncio.Event()
        """Set once the last reply that the conversation needs has been sent."""
        self._stop, self._follow = stop, follow
        self._repeated: set[int] = set()
        sizes = {seq: exchange.request.model_blocks for seq, exchange in self.exchanges.items()}
        reader = RequestReader()
        self._matcher = Matcher(
            list(self.exchanges),
            lambda seq: recorded_request(trace, self.exchanges[seq], reader),
            rules,
            lengths={seq: exchange.request.messages for seq, exchange in self.exchanges.items()},
            sizes={seq: size for seq, size in sizes.items() if size is not None},
            numbers=self._numbers,
        )
        self.bindings = self._matcher.bindings
        self.due = {
            seq
            for seq, (request, response) in self.exchanges.items()
            if self._in_prefix(seq) and not request.side and response and response.status < 400
        }
        """The requests that the conversation has yet to make. Failed ones need not come again."""

    def take(
        self, request: Request, side: bool, version: str | None = None, sent: Sent | None = None
    ) -> Match | Miss | None:
        """Match a redacted request of this `version` of the agent. None means that it goes live."""
        if self._stop is not None and not self.due and not side:
            self.went_live = True
            return None
        found = self._matcher.take(request, lambda seq: sent is not None and self._was(sent, seq))
        if isinstance(found, Miss) and self._follow and not side:
            alike = (
                seq
                for seq in sorted(self.due)
                if self.exchanges[seq].request.messages == len(request.messages)
            )
            found = next(filter(None, (self._matcher.force(seq, request) for seq in alike)), found)
        if isinstance(found, Miss):
            return found if side or self.went_live else self._repeat_last_reply(found) or found
        # A run that went live is another conversation, so a rough match with the recording means nothing.
        stale = self.went_live and found.level == "major"
        if stale or not (side or self._in_prefix(found.key)):
            self.went_live |= not side
            return None
        self.due.discard(found.key)
        match = self._graded(found, version)
        self.matches.append(replace(match, bindings={}))  # or each would keep its own copy of them all
        return match

    def counterpart(self, request: Request) -> Match | Miss:
        """Match a fork's first live request, only to learn how the recording had it. Nothing is served."""
        return self._matcher.take(request)

    def unexplained(self) -> dict[Unexplained, int]:
        """The differences that count against the verdict, each with the seq of its first request."""
        matches = [match for match in self.matches if not self.exchanges[match.key].request.side]
        last = {match.conversation: match for match in matches}
        first: dict[tuple[str, str], tuple[Unexplained, int]] = {}
        for match in matches:
            lasting = {difference.subject for difference in last[match.conversation].unexplained}
            for difference in match.unexplained:
                # A notice may only have been late, in which case the conversation's last request has it.
                if difference.subject not in _MAY_BE_LATE or difference.subject in lasting:
                    first.setdefault(difference[:2], (difference, match.key))
        return dict(first.values())

    def _graded(self, match: Match, version: str | None) -> Match:
        """Excuse the wording of another version, and call a match minor if it may yet prove harmless."""
        unexplained = match.unexplained
        if version and self.trace.manifest.adapter.harness_version not in (None, "", version):
            unexplained = tuple(found for found in unexplained if found.subject not in _OWN_WORDING)
        if match.level == "major" and all(found.subject in _MAY_BE_LATE for found in unexplained):
            match = replace(match, level="minor", rung=RUNGS["minor"])
        return replace(match, unexplained=unexplained)

    def _was(self, sent: Sent, seq: int) -> bool:
        event = self.exchanges[seq].request
        return (event.dialect, event.path) == sent[:2] and self.trace.has_body(event, sent.body)

    def _numbers(self) -> RecordedNumbers:
        inputs = (text for call in self.trace.of(ToolCallEvent) for text in strings(call.input))
        return RecordedNumbers.of(inputs, {process.pid for process in process_tree(self.trace)})

    def _repeat_last_reply(self, miss: Miss) -> Match | None:
        """A background job that ends later than it did causes one more turn. That gets the last reply."""
        last = next((m for m in reversed(self.matches) if not self.exchanges[m.key].request.side), None)
        if not miss.unprompted or self.due or self.loose or last is None or last.key in self._repeated:
            return None
        self._repeated.add(last.key)
        notice = Difference("messages", "", "one more turn, with only the agent's own notice")
        return replace(last, level="minor", rung=RUNGS["minor"], differences=[notice])

    def _in_prefix(self, seq: int) -> bool:
        return self._stop is None or seq <= self._stop
