"""Match each live model request to a recorded one. A recorded exchange is served only once."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from orca.base.openings import UNSETTLED
from orca.match.bindings import Bindings
from orca.match.compare import Comparer, Comparison, FieldChange
from orca.match.outline import MessageFold, Outline, model_blocks, opening_of
from orca.match.results import RUNGS, Difference, Match, Miss
from orca.match.rules import Rules
from orca.match.values import RecordedNumbers
from orca.wire.model import Request

MAX_DIFFERENCES = 8
NEAREST_TRIED = 8  # how many likely recordings are read again to explain a miss
NEAREST_SIZES = 16  # they are chosen among the requests of so many sizes


class RequestHashes(NamedTuple):
    """Hashes of a recorded request, kept in place of its body. Only those with equal `ask` can match."""

    fingerprint: int
    ask: int
    length: int
    opening: tuple[int, ...]


class Matcher:
    """`keys` identify the recorded requests, in order. `load` reads one on demand, to save memory.

    `lengths` holds how many messages each has, and `sizes` its `model_blocks`, where the recording tells.
    `numbers` reads what the recording says of its numbers.
    """

    def __init__(
        self,
        keys: Sequence[int],
        load: Callable[[int], Request],
        rules: Rules,
        *,
        lengths: Mapping[int, int] | None = None,
        sizes: Mapping[int, int] | None = None,
        numbers: Callable[[], RecordedNumbers] = RecordedNumbers,
    ) -> None:
        self.bindings = Bindings()
        self._rules, self._sizes = rules, sizes or {}
        # The last settled message is made anew in each request, if the next item could have joined it.
        recorded, live = MessageFold(UNSETTLED + 1), MessageFold(UNSETTLED + 1)
        self._outline_of = partial(Outline, rules=rules, fold=live)
        self._outline = lru_cache(1)(lambda key: Outline(load(key), rules, recorded))
        self._places = {key: place for place, key in enumerate(keys)}
        self._waiting = dict.fromkeys(keys)
        self._furthest = -1
        self._in_step = True
        self._comparer = Comparer(rules, self.bindings, cache(numbers))
        self._reported: set[Difference] = set()
        self._hashes = cache(lambda key: self._hash(self._outline(key), live=False))
        self._by_length = defaultdict(list)
        for key, length in (lengths or {}).items():
            self._by_length[length].append(key)

    @property
    def remaining(self) -> list[int]:
        """The keys not served yet, in order."""
        return list(self._waiting)

    def take(self, live: Request, is_verbatim: Callable[[int], bool] = lambda key: False) -> Match | Miss:
        """Find the recorded exchange for `live`, which must already be redacted, and mark it as served.

        `is_verbatim` tells whether a recorded request has the very same bytes, which saves parsing it.
        """
        # While the run repeats itself exactly, compare only with the next recorded request.
        cursor = next(iter(self._waiting), None) if self._in_step else None
        if cursor is not None and is_verbatim(cursor):
            return self._serve_exact(cursor, opening_of(live, self._rules))
        outline = self._outline_of(live)
        if cursor is not None and self._outline(cursor).fingerprint() == outline.fingerprint():
            return self._serve_exact(cursor, outline.opening)
        self._in_step = False
        return self._search(outline, self._by_length.get(len(live.messages), []), model_blocks(live))

    def force(self, key: int, live: Request) -> Match | None:
        """Serve `key` whatever the words and the model are, if the API and the turns are the same."""
        recorded, outline = self._outline(key), self._outline_of(live)
        ours, theirs = (
            [part if part.label in ("API", "stream") else part.label for part in each.conversation]
            for each in (recorded, outline)
        )
        return (
            self._serve(key, self._comparer.compare(recorded, outline), outline) if ours == theirs else None
        )

    def _search(self, live: Outline, as_long: list[int], size: int) -> Match | Miss:
        """Look among the requests that have as many messages first, so as not to read a long run whole."""
        hashes = self._hash(live, live=True)
        for keys in (as_long, self._places):
            as_large = (key for key in keys if self._sizes.get(key, size) == size)
            alike = [key for key in as_large if self._hashes(key).ask == hashes.ask]
            waiting = [key for key in alike if key in self._waiting]
            for key in waiting:
                if self._hashes(key).fingerprint == hashes.fingerprint:
                    return self._serve_exact(key, live.opening)
            best = self._best(waiting, live)
            if best and not best[1].size:
                return self._serve(*best, live)
        # A repeat of a served request must not consume a similar request that is still to come.
        served = self._best([key for key in alike if key not in self._waiting], live)
        if served and not (best and served[1].size):
            reason = "the recording's answer to this request was already served"
            return Miss(reason, served[0], self._shortlist(served[1].findings), already_served=True)
        return self._serve(*best, live) if best else self._never_seen(live, hashes, size)

    def _best(self, keys: list[int], live: Outline) -> tuple[int, Comparison] | None:
        """The closest of `keys`. Ties go to the earliest, so that retries are served in order."""
        distinct = {self._hashes(key).fingerprint: key for key in reversed(keys)}
        graded = ((key, self._comparer.compare(self._outline(key), live)) for key in distinct.values())
        return min(graded, key=lambda entry: (entry[1].distance, self._places[entry[0]]), default=None)

    def _serve_exact(self, key: int, opening: int) -> Match:
        del self._waiting[key]
        reordered = self._places[key] < self._furthest
        self._furthest = max(self._furthest, self._places[key])
        return Match(key, "exact", RUNGS["exact"], [], dict(self.bindings.live_of), reordered, (), opening)

    def _serve(self, key: int, comparison: Comparison, live: Outline) -> Match:
        for weak in (False, True):
            findings = (finding for finding in comparison.findings if finding.weak == weak)
            self.bindings.learn((pair for finding in findings for pair in finding.change.pairs), weak=weak)
        differences = self._shortlist(comparison.findings)
        self._reported.update(differences)
        level = comparison.level
        unexplained = self._comparer.unexplained(comparison.recorded, live) if comparison.recorded else ()
        match = self._serve_exact(key, live.opening)
        return replace(
            match, level=level, rung=RUNGS[level], differences=differences, unexplained=unexplained
        )

    def _shortlist(self, findings: list[FieldChange]) -> list[Difference]:
        """Pick the differences to show: major first, then new, since old ones recur in later requests."""
        entries = [(finding.major, finding.difference) for finding in findings]
        entries.sort(key=lambda entry: (not entry[0], entry[1] in self._reported))
        return [difference for _, difference in entries[:MAX_DIFFERENCES]]

    def _never_seen(self, live: Outline, hashes: RequestHashes, size: int) -> Miss:
        if not self._places:
            return Miss("the recording holds no model request", None, [])

        def remoteness(key: int) -> tuple[int, int, bool]:
            other = self._hashes(key)
            unshared = len(set(other.opening) ^ set(hashes.opening))
            return abs(other.length - hashes.length), unshared, key not in self._waiting

        sizes = sorted({size, *self._sizes.values()}, key=lambda other: abs(other - size))[:NEAREST_SIZES]
        near = (key for key in self._places if self._sizes.get(key, size) in sizes)
        likely = sorted(near, key=remoteness)[:NEAREST_TRIED]
        explained = ((key, list(self._comparer.obstacles(self._outline(key), live))) for key in likely)
        key, obstacles = min(explained, key=lambda entry: _severity(entry[1]))
        differences = [obstacle.difference for obstacle in obstacles[:MAX_DIFFERENCES]]
        return Miss("it differs from every recorded request", key, differences, unprompted=live.unprompted)

    def _hash(self, outline: Outline, *, live: bool) -> RequestHashes:
        match_key = tuple(self._comparer.match_key(part, live) for part in outline.conversation)
        return RequestHashes(outline.fingerprint(), hash(match_key), len(match_key), match_key[:16])


def _severity(obstacles: list[FieldChange]) -> tuple[int, int]:
    return len(obstacles), sum(obstacle.change.size for obstacle in obstacles)
