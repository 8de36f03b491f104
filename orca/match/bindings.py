"""Pairs the placeholders and ids of a recording with their live counterparts.

A wrong pair would send the agent to the wrong file or give it the wrong secret, so a token is paired
only where the text around it singles out one partner. Otherwise it stays unbound.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from orca.match.drift import SECRET
from orca.match.rules import Masked, MaskedValue, Rules
from orca.redact.placeholder import PLACEHOLDER

Pair = tuple[str, str]
Clue = Callable[[Masked, int], Hashable | None]  # what identifies a line's nth token, if anything

LABEL_WORDS, LABEL_REACH = 4, 200
PLAIN_VALUE = re.compile(r"\S{8,}")


def find_pairs(recorded: Sequence[Masked], live: Sequence[Masked], rules: Rules) -> list[Pair]:
    """(recorded, live) tokens from the lines that differ between two versions of one text."""

    def own_pattern(line: Masked, index: int) -> Hashable | None:
        # An adapter's pattern includes context, so it identifies a token. A common one, like UUID, does not.
        drift = line.tokens[index].drift
        return drift.name if drift in rules.drifts else None

    pairs = list(_secrets_in_place(recorded, live))
    for clue in (_whole_line, _label, own_pattern):
        ours, theirs = _grouped(recorded, clue), _grouped(live, clue)
        paired, partners = {old for old, _ in pairs}, {new for _, new in pairs}
        for key, olds in ours.items():
            news = theirs.get(key, set())
            if len(olds) == len(news) == 1 and not olds & paired and not news & partners:
                pairs.append((min(olds), min(news)))
    pairs += _plain_values(recorded, live, {old for old, _ in pairs})
    return [(old, new) for old, new in pairs if old != new]


def _grouped(lines: Sequence[Masked], clue: Clue) -> dict[Hashable, set[str]]:
    groups = defaultdict(set)
    for line in lines:
        for index, token in enumerate(line.tokens):
            if token.drift.maps and (key := clue(line, index)) is not None:
                groups[key].add(token.value)
    return groups


def _whole_line(line: Masked, index: int) -> Hashable:
    return line.text, index


def _label(line: Masked, index: int) -> Hashable | None:
    """The few words before the token, without the counters and line numbers among them."""
    token = line.tokens[index]
    before = line.text[max(0, token.offset - LABEL_REACH) : token.offset]
    words = re.findall(r"[^\W\d]\w*", before)[-LABEL_WORDS:]
    return (token.drift.name, *words) if words else None


def _secrets_in_place(recorded: Sequence[Masked], live: Sequence[Masked]) -> Iterator[Pair]:
    """Pair secrets by position if the texts are otherwise equal. Not ids: a listing may sort them anew."""
    if [line.text for line in recorded] == [line.text for line in live]:
        yield from zip(_secrets(recorded), _secrets(live), strict=False)


def _secrets(lines: Sequence[Masked]) -> list[str]:
    return [token.value for line in lines for token in line.tokens if token.drift is SECRET]


def _plain_values(recorded: Sequence[Masked], live: Sequence[Masked], paired: set[str]) -> Iterator[Pair]:
    """Pair a recorded placeholder with a live value that was not redacted, if the line is otherwise equal."""
    places: dict[tuple[str, str], list[MaskedValue]] = defaultdict(list)
    for line in recorded:
        for token in line.tokens:
            if token.drift is SECRET and token.value not in paired and len(line.tokens) == 1:
                before, _, after = line.raw.partition(token.value)
                places[before, after].append(token)
    for (before, after), tokens in places.items():
        if len(tokens) > 1 or not any(map(str.isalpha, before)):
            continue
        fits = [line.raw for line in live if line.raw.startswith(before) and line.raw.endswith(after)]
        if len(fits) == 1:
            value = fits[0][len(before) : len(fits[0]) - len(after)]
            if PLAIN_VALUE.fullmatch(value) and not PLACEHOLDER.search(value):
                yield tokens[0].value, value


class Bindings:
    """The recorded-to-live token pairs found so far. A token keeps the first partner that it gets."""

    def __init__(self) -> None:
        self.live_of: dict[str, str] = {}
        self._recorded_of: dict[str, str] = {}

    def learn(self, pairs: Iterable[Pair]) -> None:
        """Keep the pairs that contradict neither each other nor what is known."""
        partners = defaultdict(set)
        for old, new in pairs:
            # Two secrets may have the same dummy value, but a live id pairs with only one recorded id.
            if old not in self.live_of and (new not in self._recorded_of or PLACEHOLDER.fullmatch(old)):
                partners[old].add(new)
        for old, (new, *others) in partners.items():
            if not others:
                self.live_of[old], self._recorded_of[new] = new, old

    def as_recorded(self, text: str, extra: Iterable[Pair] = ()) -> str:
        """Replace each paired live token in `text` with its recorded partner."""
        known = {**{new: old for old, new in extra}, **self._recorded_of}
        return _swap(text, {new: old for new, old in known.items() if new in text})

    def conceal(self, text: str, extra: Iterable[Pair] = ()) -> str:
        """Hide the live values in `text` that are paired with a recorded secret."""
        for old, new in (*self.live_of.items(), *extra):
            if new in text and PLACEHOLDER.fullmatch(old) and not PLACEHOLDER.fullmatch(new):
                text = text.replace(new, "<secret>")
        return text


def _swap(text: str, table: dict[str, str]) -> str:
    # Placeholders need no swap, since they are all masked in the same way.
    words = {new: old for new, old in table.items() if not PLACEHOLDER.fullmatch(new)}
    if not words:
        return text
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.sub(rf"(?<![0-9A-Za-z])(?:{choices})(?![0-9A-Za-z])", lambda found: words[found[0]], text)
