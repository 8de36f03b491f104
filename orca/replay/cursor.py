"""The cursor: the point at which answers stop coming from the trace and start coming from the network."""

from dataclasses import dataclass, replace

from orca.match.matcher import Matcher
from orca.match.results import Difference, Match, Miss
from orca.match.rules import Rules
from orca.replay.recorded import is_cut_off, is_side, recorded_request
from orca.trace.reader import Exchange, Trace
from orca.wire.model import Request


@dataclass(frozen=True)
class Hit:
    """A recorded exchange that answers a live request."""

    exchange: Exchange
    match: Match


class Cursor:
    """Serves the exchanges up to `stop` (all of them, if None), each once.

    Past `stop`, and after a miss if `loose`, the answer is None: go live.
    """

    def __init__(self, trace: Trace, rules: Rules, *, stop: int | None = None, loose: bool = False) -> None:
        self.trace = trace
        self.exchanges = {exchange.request.seq: exchange for exchange in trace.exchanges()}
        self.loose = loose
        self.cut_off = is_cut_off(trace)
        self.crossed = False
        """The conversation has gone live."""
        self.hits: list[Hit] = []
        self._stop = stop
        self._repeated: set[int] = set()
        self._matcher = Matcher(
            list(self.exchanges), lambda seq: recorded_request(trace, self.exchanges[seq]), rules
        )
        self.due = {
            seq
            for seq, exchange in self.exchanges.items()
            if self._in_prefix(seq) and not is_side(exchange) and _succeeded(exchange)
        }
        """The requests that the conversation has yet to make. Failed ones need not come again."""

    def take(self, request: Request, side: bool) -> Hit | Miss | None:
        """Decide how to answer a redacted live request."""
        forking = self._stop is not None
        if forking and not self.due and not side:
            self.crossed = True
            return None
        found = self._matcher.take(request)
        if isinstance(found, Miss):
            if side:
                return None if forking or self.loose else found
            return None if self.crossed else self._last_words_again(found) or found
        # Once live, the recording is another conversation, and a rough likeness to it means nothing.
        stale = self.crossed and found.level == "major"
        if stale or not (side or self._in_prefix(found.key)):
            self.crossed |= not side
            return None
        self.due.discard(found.key)
        self.hits.append(Hit(self.exchanges[found.key], found))
        return self.hits[-1]

    def _last_words_again(self, miss: Miss) -> Hit | None:
        """A background job that ends later than it did makes a turn of its own, after the last one."""
        last = next((hit for hit in reversed(self.hits) if not is_side(hit.exchange)), None)
        if not miss.unprompted or self.due or self.loose or last is None or last.match.key in self._repeated:
            return None
        self._repeated.add(last.match.key)
        notice = Difference("messages", "", "one more turn, with only the agent's own notice")
        return Hit(last.exchange, replace(last.match, level="major", rung=3, differences=[notice]))

    def _in_prefix(self, seq: int) -> bool:
        return self._stop is None or seq <= self._stop


def _succeeded(exchange: Exchange) -> bool:
    response = exchange.response
    return response is not None and (response.number("status") or 200) < 400
