"""How two versions of one text differ, in time linear in their length."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orca.match.bindings import Bindings, Pair, find_pairs
from orca.match.results import excerpts
from orca.match.rules import Masked, Rules

WORD = re.compile(r"[0-9A-Za-z]+")


@dataclass(frozen=True, slots=True)
class TextChange:
    """How two texts differ. `size` counts unexplained characters, and `drifted` counts masked values."""

    recorded: str
    live: str
    cause: str = ""
    size: int = 0
    drifted: int = 0
    pairs: tuple[Pair, ...] = ()


def measure(recorded: str, live: str, rules: Rules, bindings: Bindings) -> TextChange:
    """Compare two unequal texts. Only the lines that differ are masked."""
    old_lines, new_lines = rules.lines(recorded), rules.lines(live)
    old = [rules.scan(line) for line in _surplus(old_lines, new_lines)]
    new = [rules.scan(line) for line in _surplus(new_lines, old_lines)]
    if not old and not new:
        return TextChange(*excerpts(recorded, bindings.conceal(live)), cause="line order")
    pairs = _exclusive(find_pairs(old, new, rules), recorded, live)
    drifted = _drifted(old, new)
    old_rest, new_rest = _unexplained(old, new)
    if old_rest and new_rest:
        old_rest, new_rest = _unexplained(*_respelled((old_rest, new_rest), rules, bindings, pairs))
    if old_rest or new_rest:
        shown = excerpts(_joined(old_rest), bindings.conceal(_joined(new_rest), pairs))
        return TextChange(*shown, size=_size(old_rest, new_rest), drifted=len(drifted), pairs=pairs)
    shown = excerpts(_joined(old), bindings.conceal(_joined(new), pairs))
    return TextChange(*shown, ", ".join(sorted(set(drifted))) or "id", drifted=len(drifted), pairs=pairs)


def _surplus(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    return [lines[index] for index in _unmatched(lines, others)]


def _unmatched(lines: Sequence[str], others: Sequence[str]) -> list[int]:
    """The places of the lines that `others` lacks, or has fewer of."""
    stock = Counter(others)
    places = []
    for index, line in enumerate(lines):
        if stock.get(line):
            stock[line] -= 1
        else:
            places.append(index)
    return places


def _unexplained(old: Sequence[Masked], new: Sequence[Masked]) -> tuple[list[Masked], list[Masked]]:
    ours, theirs = [line.text for line in old], [line.text for line in new]
    return [old[at] for at in _unmatched(ours, theirs)], [new[at] for at in _unmatched(theirs, ours)]


def _respelled(
    sides: Sequence[Sequence[Masked]], rules: Rules, bindings: Bindings, pairs: Sequence[Pair]
) -> list[list[Masked]]:
    """Mask the lines again after mapping live ids back, since no pattern finds an id everywhere."""
    result = []
    for lines in sides:
        spelled = bindings.as_recorded(_joined(lines), pairs).split("\n")
        result.append(
            [
                line if text == line.raw else rules.scan(text)._replace(raw=line.raw)
                for line, text in zip(lines, spelled, strict=True)
            ]
        )
    return result


def _drifted(old: Sequence[Masked], new: Sequence[Masked]) -> list[str]:
    """The drift's name, for each recorded value that the live text does not hold."""
    kept = {token.value for line in new for token in line.tokens}
    return [token.drift.name for line in old for token in line.tokens if token.value not in kept]


def _exclusive(pairs: Sequence[Pair], recorded: str, live: str) -> tuple[Pair, ...]:
    """Drop the pairs in which either token appears in both texts, since such a token was not replaced."""
    if not pairs:
        return ()
    ours, theirs = set(WORD.findall(recorded)), set(WORD.findall(live))
    return tuple(
        (old, new)
        for old, new in pairs
        if not theirs.issuperset(WORD.findall(old)) and not ours.issuperset(WORD.findall(new))
    )


def _size(old: Sequence[Masked], new: Sequence[Masked]) -> int:
    ours, theirs = ([word for line in side for word in line.text.split()] for side in (old, new))
    return max(1, sum(map(len, _surplus(ours, theirs))), sum(map(len, _surplus(theirs, ours))))


def _joined(lines: Sequence[Masked]) -> str:
    return "\n".join(line.raw for line in lines)
