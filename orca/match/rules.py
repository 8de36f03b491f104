"""Mask the text that varies between runs, using the common patterns and an adapter's own."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from orca.match.drift import COMMON, SECRET, VOLATILE_FIELDS, Drift

__all__ = ["Drift", "Masked", "MaskedValue", "Rules"]

Marks = tuple[tuple[str, str], ...]


class MaskedValue(NamedTuple):
    """A value that a mask hid. `offset` is where its mark starts in the masked text."""

    drift: Drift
    value: str
    offset: int


class Masked(NamedTuple):
    """A text with a mark in place of each token."""

    raw: str
    text: str
    tokens: tuple[MaskedValue, ...]


@dataclass(frozen=True)
class Rules:
    """What an adapter adds to the common rules, which are always on.

    `ignore_fields` are dotted paths of request fields. `harness` are (opening, closing) marks around text
    that the agent puts in the user's turn by itself. `breaks` are strings after which a line of a tool's
    output starts, for agents that wrap or escape it.

    The last three are marks too, where an empty closing mark means the end of the text. They are around:
    the user's `instructions`, such as a project's rules file; `surroundings`, which describe the machine
    and the repository, and may differ; and `events`, such as a job's end, whose arrival depends on timing.
    """

    drifts: tuple[Drift, ...] = ()
    ignore_fields: tuple[str, ...] = ()
    harness: Marks = ()
    breaks: tuple[str, ...] = ()
    instructions: Marks = ()
    surroundings: Marks = ()
    events: Marks = ()

    @cached_property
    def ignored(self) -> frozenset[str]:
        """Every field that takes no part in a match."""
        return frozenset((*VOLATILE_FIELDS, *self.ignore_fields))

    @cached_property
    def _patterns(self) -> list[tuple[Drift, re.Pattern[str]]]:
        return [(drift, re.compile(drift.pattern, re.M)) for drift in (SECRET, *self.drifts, *COMMON)]

    def mask(self, text: str) -> str:
        """Mask only the drift that may also be ignored in a user's prompt."""
        return self.scan(text, prompt=True).text

    def scan(self, text: str, *, prompt: bool = False) -> Masked:
        """Mask `text`, and return it with the values that were masked."""
        pieces: list[str] = []
        tokens = []
        position = offset = 0
        for start, end, drift in self._spans(text, prompt):
            mark = f"⟦{drift.name}⟧"
            pieces += text[position:start], mark
            offset += start - position
            tokens.append(MaskedValue(drift, text[start:end], offset))
            position, offset = end, offset + len(mark)
        return Masked(text, "".join(pieces) + text[position:], tuple(tokens))

    def _spans(self, text: str, prompt: bool) -> list[tuple[int, int, Drift]]:
        spans = []
        taken = bytearray(len(text))
        for drift, pattern in self._patterns:
            if prompt and not drift.in_prompts:
                continue
            for found in pattern.finditer(text):
                start, end = found.span(1 if pattern.groups else 0)
                if start < end and taken.find(1, start, end) < 0:
                    taken[start:end] = b"\1" * (end - start)
                    spans.append((start, end, drift))
        return sorted(spans, key=lambda span: span[0])

    def lines(self, text: str) -> list[str]:
        """The lines of `text`, those inside a wrapped output too. One that is overwritten ends in CR."""
        for mark in self.breaks:
            text = text.replace(mark, mark + "\n")
        if "\\n" in self.breaks:
            text = re.sub(r"(?:\\r)+(?=\\n)", "", text).replace("\\r", "\r")
        return re.sub("(?<!\r)\r+\n", "\n", text).replace("\r", "\r\n").split("\n")

    def separate(self, text: str) -> tuple[str, list[str]]:
        """Split text into the user's own part and the pieces that the agent injected."""
        return cut_out(text, self.harness)


def cut_out(text: str, marks: Marks) -> tuple[str, list[str]]:
    """Split text into what lies outside these marks, and the pieces between them, marks included."""
    pieces: list[str] = []
    for opening, closing in marks:
        kept, position = [], 0
        while (start := text.find(opening, position)) >= 0:
            end = text.find(closing, start + len(opening)) if closing else len(text)
            if end < 0:
                break
            kept.append(text[position:start].rstrip("\n"))
            position = end + len(closing)
            pieces.append(text[start:position])
        if kept:
            text = "\n".join(filter(None, (*kept, text[position:].lstrip("\n"))))
    return text, pieces
