"""Grades a live request against one recorded request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from typing import NamedTuple

from orca.match.bindings import Bindings
from orca.match.change import TextChange, measure
from orca.match.outline import Outline, RequestPart
from orca.match.results import Difference, Level, Unexplained, excerpts
from orca.match.rules import Drift, Rules
from orca.match.unexplained import unexplained_in
from orca.match.values import Evidence, RecordedNumbers

# A change to the instructions is minor up to this share of their text, and this many characters in all.
MINOR_SHARE, MINOR_TOTAL = 0.02, 256


class FieldChange(NamedTuple):
    """A change in one field. It is `weak` evidence for pairs, unless it is in a tool's result."""

    field: str
    change: TextChange
    major: bool
    weak: bool = True

    @property
    def difference(self) -> Difference:
        """The finding as users see it."""
        return Difference(self.field, self.change.recorded, self.change.live, self.change.cause)


@dataclass(frozen=True, slots=True)
class Comparison:
    """All the differences between a live request and a recorded one with the same conversation."""

    findings: list[FieldChange]
    recorded: Outline | None = None
    """None for an exact match, which is found by its hash."""

    @property
    def size(self) -> int:
        """Characters that no known drift explains."""
        return sum(finding.change.size for finding in self.findings)

    @property
    def distance(self) -> tuple[int, int, int]:
        """A sort key for candidates: unexplained characters, then drifted values, then changed fields."""
        return self.size, sum(finding.change.drifted for finding in self.findings), len(self.findings)

    @property
    def level(self) -> Level:
        """How close the match is: exact, minor or major."""
        if self.size > MINOR_TOTAL or any(finding.major for finding in self.findings):
            return "major"
        return "minor" if self.findings else "exact"


class Comparer:
    """Compares outlines. Results are cached by text hash, since each request repeats the conversation."""

    def __init__(self, rules: Rules, bindings: Bindings, numbers: Callable[[], RecordedNumbers]) -> None:
        self._rules, self._bindings, self._numbers = rules, bindings, numbers
        self._changes: dict[tuple[int, ...], TextChange] = {}
        self._prompts: dict[tuple[int, bool], int] = {}

    def match_key(self, part: RequestPart, live: bool) -> int:
        """Hash what must be equal in this part of the conversation for two requests to match at all."""
        if part.kind == "content":
            return hash(part.label)
        if part.kind == "fixed":
            return hash(part)
        key = hash(part.text), live
        if key not in self._prompts:
            self._prompts[key] = hash(self._masked(part.text, live))
        return self._prompts[key]

    def obstacles(self, recorded: Outline, live: Outline) -> Iterator[FieldChange]:
        """Yield the differences that rule out a match, up to where the conversations stop lining up."""
        for old, new in zip_longest(recorded.conversation, live.conversation):
            if old is None or new is None or old.label != new.label:
                ours, theirs = (f"{part.label}: {part.text}" if part else "" for part in (old, new))
                shown = excerpts(ours, self._bindings.conceal(theirs))
                yield FieldChange((new or old).field, TextChange(*shown, size=len(ours) + len(theirs)), True)
                return
            if self.match_key(old, False) != self.match_key(new, True):
                ours, theirs = old.text, new.text
                if old.kind == "prompt":
                    ours, theirs = self._masked(ours, False), self._masked(theirs, True)
                size = self._measure(old, new).size
                yield FieldChange(new.field, TextChange(*excerpts(ours, theirs), size=size), True)

    def compare(self, recorded: Outline, live: Outline) -> Comparison:
        """Compare two outlines whose conversations have equal `match_key` values."""
        findings = [
            self._finding(old, new)
            for old, new in zip(recorded.conversation, live.conversation, strict=True)
            if old.text != new.text
        ]
        findings += self._setup(recorded, live)
        findings += self._notices(recorded, live)
        if not findings and recorded.fingerprint() != live.fingerprint():
            findings.append(_rearranged(recorded, live))
        return Comparison(findings, recorded)

    def unexplained(self, recorded: Outline, live: Outline) -> tuple[Unexplained, ...]:
        """The differences between two matching outlines that count against the verdict."""
        return tuple(unexplained_in(recorded, live, self._rules, self._measure))

    def _masked(self, prompt: str, live: bool) -> str:
        return self._rules.mask(self._bindings.as_recorded(prompt) if live else prompt)

    def _measure(self, old: RequestPart, new: RequestPart) -> TextChange:
        return self._change(old.text, new.text, old.call, written=old.kind == "instructions")

    def _change(self, recorded: str, live: str, call: str = "", *, written: bool = False) -> TextChange:
        key = hash(recorded), hash(live), hash(call), written
        if key not in self._changes:
            numbers = cache(partial(self._numbers_in, call, recorded))
            evidence = Evidence(call, numbers, self._bindings.known)
            self._changes[key] = measure(
                recorded, live, self._rules, self._bindings, evidence, written=written
            )
        return self._changes[key]

    def _numbers_in(self, call: str, output: str) -> dict[str, Drift]:
        masked = "\n".join(self._rules.scan(line).text for line in self._rules.lines(output))
        return self._numbers().in_output(call, masked) if call else {}

    def _finding(self, old: RequestPart, new: RequestPart) -> FieldChange:
        change = self._measure(old, new)
        allowance = MINOR_SHARE * len(old.text) if old.kind == "instructions" else 0
        return FieldChange(new.field, change, change.size > allowance, weak=not old.is_result)

    def _setup(self, recorded: Outline, live: Outline) -> Iterator[FieldChange]:
        for field, either in (recorded.setup | live.setup).items():
            absent = either._replace(text="")
            old, new = recorded.setup.get(field, absent), live.setup.get(field, absent)
            if old.text != new.text:
                yield self._finding(old, new)

    def _notices(self, recorded: Outline, live: Outline) -> Iterator[FieldChange]:
        """Compare injected text by turn, then the differing turns joined, as a notice may come late."""
        unsettled = []
        for turn in sorted(recorded.notices.keys() | live.notices.keys()):
            old, new = recorded.notices.get(turn, []), live.notices.get(turn, [])
            ours, theirs = _joined(old), _joined(new)
            if ours == theirs:
                continue
            finding = FieldChange(_first_unequal(old, new), self._change(ours, theirs), False)
            if finding.change.size:
                unsettled.append((finding, ours, theirs))
            else:
                yield finding
        if not unsettled:
            return
        findings, olds, news = zip(*unsettled, strict=True)
        ours, theirs = "\n".join(filter(None, olds)), "\n".join(filter(None, news))
        if ours == theirs or not self._change(ours, theirs).size:
            field, change = findings[0][:2]
            yield FieldChange(
                field, TextChange(change.recorded, change.live, "arrived in another turn"), False
            )
        else:
            yield from (finding._replace(major=True) for finding in findings)


def _joined(parts: list[RequestPart]) -> str:
    return "\n".join(part.text for part in parts)


def _first_unequal(old: list[RequestPart], new: list[RequestPart]) -> str:
    pairs = zip_longest(old, new)
    return next(str((b or a).field) for a, b in pairs if not a or not b or a.text != b.text)


def _rearranged(recorded: Outline, live: Outline) -> FieldChange:
    """The finding for equal texts in another order, such as the results of parallel tool calls."""
    moved = (
        (a.field, b.field) for a, b in zip(recorded.conversation, live.conversation, strict=True) if a != b
    )
    return FieldChange("messages", TextChange(*next(moved, ("one layout", "another")), cause="order"), False)
