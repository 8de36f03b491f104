"""The pairs of recorded and live values that a run has shown."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from orca.match.drift import SECRET
from orca.match.rules import Masked, MaskedValue, Rules
from orca.match.values import Pair
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.restoration import Substitution

Clue = Callable[[Masked, MaskedValue], Hashable | None]  # what identifies a line's token, if anything

LABEL_WORDS, LABEL_REACH = 4, 200
_TO_THE_SECOND = re.compile(r"\d:\d\d:\d\d|\d{6}")


def is_followed(pair: Pair) -> bool:
    """Whether later replies get the live value. Not for a bare date, which may mean another thing."""
    return pair.kind.maps or (_is_time(pair) and _TO_THE_SECOND.search(pair.recorded) is not None)


def _is_time(pair: Pair) -> bool:
    return pair.kind.name in ("date", "time")


def pairs_by_context(recorded: Sequence[Masked], live: Sequence[Masked], rules: Rules) -> list[Pair]:
    """Pair the ids in lines that differ in other ways too, where the text around one names its partner."""

    def own_pattern(line: Masked, token: MaskedValue) -> Hashable | None:
        # An adapter's pattern includes context, so it identifies a token. A common one, like UUID, does not.
        return token.drift.name if token.drift in rules.drifts else None

    pairs: list[Pair] = []
    paired, partners = set(), set()
    for clue in (_label, own_pattern):
        theirs = _grouped(live, clue)
        for key, olds in _grouped(recorded, clue).items():
            if len(olds) == len(news := theirs.get(key, {})) == 1:
                (old, token), new = min(olds.items()), min(news)
                if old != new and old not in paired and new not in partners:
                    pairs.append(Pair(old, new, token.drift))
                    paired.add(old)
                    partners.add(new)
    return pairs


def _grouped(lines: Sequence[Masked], clue: Clue) -> dict[Hashable, dict[str, MaskedValue]]:
    groups: dict[Hashable, dict[str, MaskedValue]] = defaultdict(dict)
    for line in lines:
        for token in line.tokens:
            if token.drift.maps and (key := clue(line, token)) is not None:
                groups[key][token.value] = token
    return groups


def _label(line: Masked, token: MaskedValue) -> Hashable | None:
    """The few words before the token, without the counters and line numbers among them."""
    before = line.text[max(0, token.offset - LABEL_REACH) : token.offset]
    words = re.findall(r"[^\W\d]\w*", before)[-LABEL_WORDS:]
    return (token.drift.name, *words) if words else None


class Bindings:
    """The pairs found so far. They are kept in memory only."""

    def __init__(self) -> None:
        self.live_of: dict[str, str] = {}
        self.cues: dict[str, str] = {}
        """For a recorded number, the pattern of the places where it may be replaced."""
        self.known: set[tuple[str, str]] = set()
        """Every pair, those too whose recorded value has another partner by now."""
        self._backwards = Substitution()
        self._hidden = Substitution()

    def learn(self, pairs: Iterable[Pair], *, weak: bool = False) -> None:
        """Keep the pairs that do not contradict each other.

        An id keeps its first partner. A number or a time can come again and mean something new, so it takes
        the latest one, unless the evidence is `weak`.
        """
        partners: dict[str, dict[str, Pair]] = defaultdict(dict)
        for pair in pairs:
            recurs = not weak and (pair.kind.cue or _is_time(pair))
            # Two secrets may have the same dummy value, but a live id pairs with only one recorded id.
            free = pair.live not in self._backwards.values or pair.kind is SECRET
            if pair[:2] not in self.known and (recurs or (free and pair.recorded not in self.live_of)):
                partners[pair.recorded][pair.live] = pair
        for old, found in partners.items():
            if len(found) == 1:
                (_, new, kind), *_ = found.values()
                cue = kind.cue if old.isdigit() else ""
                self.live_of[old] = new
                self.cues |= {old: cue} if cue else {}
                self.known.add((old, new))
                self._backwards.add(new, old, cue)
                if _is_plain_secret(old, new):
                    self._hidden.add(new, "<secret>")

    def as_recorded(self, text: str) -> str:
        """Replace each paired live value in `text` with its recorded partner."""
        return self._backwards.applied(text)

    def conceal(self, text: str, extra: Iterable[Pair] = ()) -> str:
        """Hide the live values in `text` that are paired with a recorded secret."""
        also = Substitution()
        for old, new, _ in extra:
            if _is_plain_secret(old, new):
                also.add(new, "<secret>")
        return also.applied(self._hidden.applied(text))


def _is_plain_secret(old: str, new: str) -> bool:
    return bool(PLACEHOLDER.search(old)) and not PLACEHOLDER.search(new)
