"""The cursor: how far a run has come through the recorded conversation, and whether it has gone live."""

import asyncio
from dataclasses import replace

from orca.match.matcher import Matcher
from orca.match.results import Difference, Match, Miss
from orca.match.rules import Rules
from orca.replay.stored_run import is_cut_off, recorded_request
from orca.trace.reader import Trace
from orca.wire.model import Request


class Cursor:
    """Hands out the recorded model calls up to the seq `stop` (all of them, if None), each once."""

    def __init__(self, trace: Trace, rules: Rules, *, stop: int | None = None, loose: bool = False) -> None:
        self.trace = trace
        self.exchanges = {exchange.request.seq: exchange for exchange in trace.exchanges()}
        self.loose = loose
        self.can_go_live = loose or stop is not None
        self.went_live = False
        self.paused = False
        """Set until a rewind's user has the agent. orca then answers a live request by ending the turn."""
        self.cut_off = is_cut_off(trace)
        self.matches: list[Match] = []
        self.exhausted = asyncio.Event()
        """Set once the last reply that the conversation needs has been sent."""
        self._stop = stop
        self._repeated: set[int] = set()
        self._matcher = Matcher(
            list(self.exchanges), lambda seq: recorded_request(trace, self.exchanges[seq]), rules
        )
        self.due = {
            seq
            for seq, (request, response) in self.exchanges.items()
            if self._in_prefix(seq) and not request.side and response and response.status < 400
        }
        """The requests that the conversation has yet to make. Failed ones need not come again."""

    def take(self, request: Request, side: bool) -> Match | Miss | None:
        """Match a redacted live request. None means that it is past the fork point, and goes live."""
        if self._stop is not None and not self.due and not side:
            self.went_live = True
            return None
        found = self._matcher.take(request)
        if isinstance(found, Miss):
            return found if side or self.went_live else self._repeat_last_reply(found) or found
        # A run that went live is another conversation, so a rough match with the recording means nothing.
        stale = self.went_live and found.level == "major"
        if stale or not (side or self._in_prefix(found.key)):
            self.went_live |= not side
            return None
        self.due.discard(found.key)
        self.matches.append(found)
        return found

    def counterpart(self, request: Request) -> Match | Miss:
        """Match a fork's first live request, only to learn how the recording had it. Nothing is served."""
        return self._matcher.take(request)

    def _repeat_last_reply(self, miss: Miss) -> Match | None:
        """A background job that ends later than it did causes one more turn. That gets the last reply."""
        last = next((m for m in reversed(self.matches) if not self.exchanges[m.key].request.side), None)
        if not miss.unprompted or self.due or self.loose or last is None or last.key in self._repeated:
            return None
        self._repeated.add(last.key)
        notice = Difference("messages", "", "one more turn, with only the agent's own notice")
        return replace(last, level="major", rung=3, differences=[notice])

    def _in_prefix(self, seq: int) -> bool:
        return self._stop is None or seq <= self._stop
