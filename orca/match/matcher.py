"""Match each live model request to a recorded one. A recorded exchange is served only once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from orca.match.bindings import Bindings
from orca.match.compare import Comparer, Comparison, FieldChange
from orca.match.outline import Outline
from orca.match.results import RUNGS, Difference, Match, Miss
from orca.match.rules import Rules
from orca.wire.model import Request

MAX_DIFFERENCES = 8
NEAREST_TRIED = 8  # how many likely recordings are read again to explain a miss


class RequestHashes(NamedTuple):
    """Hashes of a recorded request, kept in place of its body. Only those with equal `ask` can match."""

    fingerprint: int
    ask: int
    length: int
    opening: tuple[int, ...]


class Matcher:
    """`keys` identify the recorded requests, in order. `load` reads one on demand, to save memory."""

    def __init__(self, keys: Sequence[int], load: Callable[[int], Request], rules: Rules) -> None:
        self._load, self._rules = load, rules
        self._places = {key: place for place, key in enumerate(keys)}
        self._waiting = dict.fromkeys(keys)
        self._furthest = -1
        self._in_step = True
        self._bindings = Bindings()
        self._comparer = Comparer(rules, self._bindings)
        self._reported: set[Difference] = set()

    @property
    def remaining(self) -> list[int]:
        """The keys not served yet, in order."""
        return list(self._waiting)

    def take(self, live: Request) -> Match | Miss:
        """Find the recorded exchange for `live`, which must already be redacted, and mark it as served."""
        outline = Outline(live, self._rules)
        # Fast path: while the run repeats itself exactly, compare only with the next recorded request.
        if self._in_step and self._waiting:
            cursor = next(iter(self._waiting))
            if self._outline(cursor).fingerprint() == outline.fingerprint():
                return self._serve(cursor, Comparison([]))
        self._in_step = False
        return self._search(outline)

    def _search(self, live: Outline) -> Match | Miss:
        hashes = self._hash(live)
        alike = self._by_ask.get(hashes.ask, [])
        waiting = [key for key in alike if key in self._waiting]
        for key in waiting:
            if self._hashes[key].fingerprint == hashes.fingerprint:
                return self._serve(key, Comparison([]))
        best = self._best(waiting, live)
        if best and not best[1].size:
            return self._serve(*best)
        # A repeat of a served request must not consume a similar request that is still to come.
        served = self._best([key for key in alike if key not in self._waiting], live)
        if served and not (best and served[1].size):
            reason = "the recording's answer to this request was already served"
            return Miss(reason, served[0], self._shortlist(served[1].findings), already_served=True)
        return self._serve(*best) if best else self._never_seen(live, hashes)

    def _best(self, keys: list[int], live: Outline) -> tuple[int, Comparison] | None:
        """The closest of `keys`. Ties go to the earliest, so that retries are served in order."""
        distinct = {self._hashes[key].fingerprint: key for key in reversed(keys)}
        graded = ((key, self._comparer.compare(self._outline(key), live)) for key in distinct.values())
        return min(graded, key=lambda entry: (entry[1].distance, self._places[entry[0]]), default=None)

    def _serve(self, key: int, comparison: Comparison) -> Match:
        del self._waiting[key]
        reordered = self._places[key] < self._furthest
        self._furthest = max(self._furthest, self._places[key])
        for weak in (False, True):
            findings = (finding for finding in comparison.findings if finding.notice == weak)
            self._bindings.learn(pair for finding in findings for pair in finding.change.pairs)
        differences = self._shortlist(comparison.findings)
        self._reported.update(differences)
        level = comparison.level
        return Match(key, level, RUNGS[level], differences, dict(self._bindings.live_of), reordered)

    def _shortlist(self, findings: list[FieldChange]) -> list[Difference]:
        """Pick the differences to show: major first, then new, since old ones recur in later requests."""
        entries = [(finding.major, finding.difference) for finding in findings]
        entries.sort(key=lambda entry: (not entry[0], entry[1] in self._reported))
        return [difference for _, difference in entries[:MAX_DIFFERENCES]]

    def _never_seen(self, live: Outline, hashes: RequestHashes) -> Miss:
        if not self._places:
            return Miss("the recording holds no model request", None, [])

        def remoteness(key: int) -> tuple[int, int, bool]:
            other = self._hashes[key]
            unshared = len(set(other.opening) ^ set(hashes.opening))
            return abs(other.length - hashes.length), unshared, key not in self._waiting

        likely = sorted(self._places, key=remoteness)[:NEAREST_TRIED]
        explained = ((key, list(self._comparer.obstacles(self._outline(key), live))) for key in likely)
        key, obstacles = min(explained, key=lambda entry: _severity(entry[1]))
        differences = [obstacle.difference for obstacle in obstacles[:MAX_DIFFERENCES]]
        return Miss("it differs from every recorded request", key, differences, unprompted=live.unprompted)

    def _outline(self, key: int) -> Outline:
        return Outline(self._load(key), self._rules)

    def _hash(self, outline: Outline) -> RequestHashes:
        match_key = tuple(map(self._comparer.match_key, outline.conversation))
        return RequestHashes(outline.fingerprint(), hash(match_key), len(match_key), match_key[:16])

    @cached_property
    def _hashes(self) -> dict[int, RequestHashes]:
        return {key: self._hash(self._outline(key)) for key in self._places}

    @cached_property
    def _by_ask(self) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for key, hashes in self._hashes.items():
            groups[hashes.ask].append(key)
        return groups


def _severity(obstacles: list[FieldChange]) -> tuple[int, int]:
    return len(obstacles), sum(obstacle.change.size for obstacle in obstacles)
