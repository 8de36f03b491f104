"""How two versions of one text differ, in time linear in their length."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from orca.match.bindings import Bindings, is_followed, pairs_by_context
from orca.match.drift import PROGRESS
from orca.match.results import excerpts
from orca.match.rules import Masked, Rules
from orca.match.values import Evidence, Pair, changed_values, form, outline

WORD = re.compile(r"[0-9A-Za-z]+")
_PROGRESS = re.compile(rf"{PROGRESS}|^\D*\d.*\r\Z")  # or a line that the next one overwrites
_FAILURES = re.compile(r"\b[1-9]\d* (?:fail|error)|\b(?:(?i:error:|fatal:|traceback)|ERROR|FAIL)")
# A call whose lines cannot come in another order by chance: it sorts them, or prints a file of the project.
_ORDERED = re.compile(
    r'(?:"|\| *)sort\b[^|;&"]*"|"(?:cat|nl|head|tail|sed -n|git (?:diff|show)) (?:(?!/tmp/|\.log\b)[^|;&"])*"'
)
_BLANK = re.compile(r"(?:\s|\\[rn]|\x1b\[[\d;?]*[A-Za-z])*")
_LOOKAHEAD = 4  # how many lines of the same outline are tried as a line's other version


@dataclass(frozen=True, slots=True)
class TextChange:
    """How two texts differ. `size` counts unexplained characters, and `drifted` counts changed values."""

    recorded: str
    live: str
    cause: str = ""
    size: int = 0
    drifted: int = 0
    pairs: tuple[Pair, ...] = ()


def measure(
    recorded: str, live: str, rules: Rules, bindings: Bindings, evidence: Evidence, *, written: bool = False
) -> TextChange:
    """Compare two unequal texts. In a `written` one, such as instructions, `5ms` is no measurement."""
    old_lines, new_lines = rules.lines(recorded), rules.lines(live)
    old_raw, new_raw = _surplus(old_lines, new_lines), _surplus(new_lines, old_lines)
    if not old_raw and not new_raw:
        size = len(recorded) if old_lines != new_lines and _ORDERED.search(evidence.command) else 0
        return TextChange(*excerpts(recorded, bindings.conceal(live)), cause="line order", size=size)

    scan = cache(lambda line: rules.scan(line, prompt=written))
    lines = _LinePairing(evidence)
    old: list[Masked] = []
    new: list[Masked] = []
    # By position first: where ids count up, one run's second id can be the other run's first.
    if len(old_lines) != len(new_lines) or not lines.in_place(
        map(scan, _moved(old_lines, new_lines)), map(scan, _moved(new_lines, old_lines))
    ):
        old, new = lines.in_any_order(list(map(scan, old_raw)), list(map(scan, new_raw)), form)
        old, new = lines.in_any_order(old, new, lambda line: form(scan(bindings.as_recorded(line.raw))), form)
        old, new = lines.in_any_order(old, new, outline)
    if any(_PROGRESS.search(line.raw) for line in (*old, *new)):
        old, new = ([line for line in side if not _is_progress(line.raw)] for side in (old, new))
        lines.causes.add("progress")

    found = [*filter(is_followed, lines.pairs), *pairs_by_context(old, new, rules)]
    pairs = _exclusive(found, recorded, live)
    if old or new:
        shown = excerpts(_joined(old), bindings.conceal(_joined(new), found))
        return TextChange(*shown, size=_size(old, new), drifted=len(lines.pairs), pairs=pairs)
    shown = excerpts("\n".join(old_raw), bindings.conceal("\n".join(new_raw), found))
    return TextChange(*shown, ", ".join(sorted(lines.causes)) or "id", drifted=len(lines.pairs), pairs=pairs)


class _LinePairing:
    """Finds the live version of each recorded line, and collects the values in which they differ."""

    def __init__(self, evidence: Evidence) -> None:
        self.pairs: list[Pair] = []
        self.causes: set[str] = set()
        self._evidence = evidence

    def in_place(self, old: Iterable[Masked], new: Iterable[Masked]) -> bool:
        """Pair the lines by position, if that explains all of them."""
        pairs = []
        for ours, theirs in zip(old, new, strict=True):
            if (found := changed_values(ours, theirs, self._evidence)) is None:
                return False
            pairs += found
        self.pairs += pairs
        self.causes.update(pair.kind.name for pair in pairs)
        return True

    def in_any_order(
        self,
        old: list[Masked],
        new: list[Masked],
        key: Callable[[Masked], str],
        recorded_key: Callable[[Masked], str] | None = None,
    ) -> tuple[list[Masked], list[Masked]]:
        """Pair lines that have the same key, and return the rest. With two keys, equal keys are enough."""
        if not (old and new):
            return old, new
        waiting: dict[str, deque[int]] = defaultdict(deque)
        for index, line in enumerate(new):
            waiting[key(line)].append(index)
        rest, ours = [], Counter(map(recorded_key or key, old))
        # If a line was lost or added, there is no telling which of the others belong together.
        even = {name for name, count in ours.items() if count == len(waiting[name])}
        for line in old:
            candidates = waiting[name := (recorded_key or key)(line)]
            for place in range(min(len(candidates), _LOOKAHEAD)):
                found = changed_values(line, new[candidates[place]], self._evidence)
                if found is not None or recorded_key:
                    self.pairs += found if found and name in even else ()
                    self.causes.update(pair.kind.name for pair in found or ())
                    del candidates[place]
                    break
            else:
                rest.append(line)
        return rest, [new[index] for index in sorted(index for left in waiting.values() for index in left)]


def _moved(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    """The lines that `others` does not have at the same position."""
    return [line for line, other in zip(lines, others, strict=True) if line != other]


def _surplus(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    """The lines that `others` lacks, or has fewer of."""
    stock = Counter(others)
    surplus = []
    for line in lines:
        if stock.get(line):
            stock[line] -= 1
        else:
            surplus.append(line)
    return surplus


def _is_progress(line: str) -> bool:
    return bool((_PROGRESS.search(line) and not _FAILURES.search(line)) or _BLANK.fullmatch(line))


def _exclusive(pairs: Sequence[Pair], recorded: str, live: str) -> tuple[Pair, ...]:
    """Drop the pairs in which either id appears in both texts, since such an id was not replaced."""
    if not pairs:
        return ()
    ours, theirs = set(WORD.findall(recorded)), set(WORD.findall(live))
    return tuple(
        pair
        for pair in pairs
        if pair.kind.cue
        or not (theirs.issuperset(WORD.findall(pair.recorded)) or ours.issuperset(WORD.findall(pair.live)))
    )


def _size(old: Sequence[Masked], new: Sequence[Masked]) -> int:
    ours, theirs = ([word for line in side for word in line.text.split()] for side in (old, new))
    return max(1, sum(map(len, _surplus(ours, theirs))), sum(map(len, _surplus(theirs, ours))))


def _joined(lines: Sequence[Masked]) -> str:
    return "\n".join(line.raw for line in lines)
