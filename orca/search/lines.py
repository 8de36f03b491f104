"""Recognise a line in another version of its file. No I/O.

A line is known by its key: a hash that ignores white space, and that also says how distinctive the line is.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption

from orca.trace.layout import MIB

MAX_FILE = MIB
BARE, SHORT, MEDIUM, LONG = range(4)
"""Weights: of a line such as `}`, of `return x`, of most lines, and of one that nobody writes twice."""
UNMISTAKABLE = 5
"""The weight from which a block is taken for the same one in another file."""
EDGE = 4 | SHORT
"""The key of the start and the end of a file."""
CONTEXT = 8
_LETTER = re.compile(rb"[\w\x80-\xff]")
_DIFF = DiffOption.FORCE_TEXT | DiffOption.IGNORE_WHITESPACE | DiffOption.INDENT_HEURISTIC
_NEAREST, _WITHIN = 4, 60

Keys = Sequence[int]


def split(data: bytes | None) -> list[bytes]:
    """A file's lines, numbered as an editor does. A binary or oversized file has none."""
    if not data or len(data) > MAX_FILE or b"\0" in data:
        return []
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n")


def key(line: bytes) -> int:
    letters = sum(1 for _ in islice(_LETTER.finditer(line), 30))
    digest = blake2b(b"".join(line.split()), digest_size=7).digest()
    return int.from_bytes(digest) << 2 | (letters > 0) + (letters >= 12) + (letters >= 30)


def weight(*keys: int) -> int:
    return sum(each & 3 for each in keys if each != EDGE)


class Change(NamedTuple):
    """The indexes of some lines that were removed, and of those that took their place."""

    old: range
    new: range


def changes(old: Sequence[bytes], new: Sequence[bytes]) -> list[Change]:
    def span(start: int, length: int) -> range:
        return range(start - 1, start - 1 + length) if length else range(start, start)

    sides = [b"".join(line + b"\n" for line in side) for side in (old, new)]  # these must outlive the patch
    patch = pygit2.Patch.create_from(sides[0], sides[1], flag=_DIFF, context_lines=0)
    return [Change(span(h.old_start, h.old_lines), span(h.new_start, h.new_lines)) for h in patch.hunks]


def carried(old: Sequence[bytes], new: Sequence[bytes], index: int) -> int | None:
    """Where a line of `new` was in `old`. A slight line amid rewritten ones lines up by chance only."""
    found = changes(old, new)
    above = next((each for each in reversed(found) if each.new.start <= index), None)
    below = next((each for each in found if each.new.start > index), None)
    if above and index in above.new:
        return None
    block = new[above.new.stop if above else 0 : below.new.start if below else None]
    rewritten = sum(min(len(side.old), len(side.new), 2) for side in (above, below) if side)
    if weight(*map(key, block[: 2 * CONTEXT])) < rewritten // 2:
        return None
    return index - above.new.stop + above.old.stop if above else index


def shared_block(one: Keys, i: int, other: Keys, j: int) -> list[int]:
    """The keys around `one[i]` that are also around `other[j]`, without a gap."""
    return [*_shared(one, i, other, j, -1), one[i], *_shared(one, i, other, j, 1)]


def _shared(one: Keys, i: int, other: Keys, j: int, step: int) -> Iterator[int]:
    for ours, theirs in zip(outward(one, i, step), outward(other, j, step), strict=False):
        if ours != theirs:
            return
        yield ours


def outward(keys: Keys, index: int, step: int) -> Iterator[int]:
    """The keys near a line, above it (`step` is -1) or below it, nearest first."""
    return (keys[at] for at in range(index + step, len(keys) if step > 0 else -1, step)[:_WITHIN])


def landmarks(keys: Keys, index: int, step: int, limit: int = 1) -> list[int]:
    """The nearest keys on one side that are not bare."""
    return list(islice((each for each in outward(keys, index, step) if each & 3), limit))


class Hunk(NamedTuple):
    """What one step put into one place of a file."""

    lines: Keys
    """The new lines, amid as much of their context as is known."""
    written: Keys
    """The same, with 0 for each line that the step did not write."""
    removed: Keys


def hunks(old: Sequence[bytes], new: Sequence[bytes], *, starts: bool, ends: bool) -> Iterator[Hunk]:
    """The hunks between two texts, which may be only a part of a file: one that `starts` or `ends` it."""
    for change in changes(old, new):
        first, last = change.new.start, change.new.stop
        above = [EDGE] * (starts and first < CONTEXT) + [*map(key, new[max(first - CONTEXT, 0) : first])]
        below = [*map(key, new[last : last + CONTEXT])] + [EDGE] * (ends and last + CONTEXT > len(new))
        added = [*map(key, new[first:last])]
        removed = [key(old[index]) for index in change.old]
        yield Hunk(above + added + below, [0] * len(above) + added + [0] * len(below), removed)


class Version:
    """A file, and what is new in it. Its keys are framed by `EDGE`, so an index is a line number."""

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        self.keys = [EDGE, *map(key, new), EDGE]
        self.old_keys = set(map(key, old))
        self.replaces: dict[int, set[int]] = {}
        """For each new line, the keys of the lines whose place it took."""
        for change in changes(old, new):
            gone = {key(old[index]) for index in change.old}
            self.replaces |= dict.fromkeys((index + 1 for index in change.new), gone)

    def new_lines(self, wanted: int) -> list[int]:
        """The numbers of the new lines that have this key."""
        return [number for number in self.replaces if self.keys[number] == wanted]


Fit = tuple[float, float]


def fit(hunk: Hunk, at: int, version: Version, number: int) -> Fit | None:
    """How well a line's surroundings agree with those of the equal `hunk.lines[at]`. None if too little."""
    anchors, near, sides_known, sides_found = [], 0.0, 0, 0
    for step in (-1, 1):
        then, now = landmarks(hunk.lines, at, step, _NEAREST), landmarks(version.keys, number, step, _WITHIN)
        found = [(n, now.index(each)) for n, each in enumerate(then) if each in now]
        same = list(_shared(hunk.lines, at, version.keys, number, step))
        near += len(same) + sum(1 / (1 + n) / (1 + abs(n - m)) for n, m in found)
        sides_known, sides_found = sides_known + bool(then), sides_found + bool(found)
        if then and then[0] in same:  # a neighbour that the same step wrote says the most
            distance = same.index(then[0]) + 1
            anchors.append((2 if hunk.written[at + step * distance] else 1) / distance)
    own, removed = weight(hunk.lines[at]), {each for each in hunk.removed if weight(each)}
    if own == BARE:  # the two sides may speak for two lines, and then neither may win by a hair
        return (sum(anchors), near * (len(anchors) == 2)) if anchors else None
    in_place = bool(removed & version.replaces.get(number, set()))
    unplaced = not sides_known and own >= MEDIUM and not removed & version.old_keys
    holds = anchors or sides_found == 2 or unplaced or own == LONG or (in_place and not sides_known)
    return (sum(anchors) + in_place, near) if holds else None
