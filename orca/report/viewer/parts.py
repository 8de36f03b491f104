"""The pieces of text that the viewer shows, and the limits on their size."""

import re
from typing import Literal, TypedDict

from orca.base.text import printable, printable_block
from orca.base.words import count

MAX_PART = 200_000
MAX_TOTAL = 16_000_000

Kind = Literal[
    "user", "assistant", "thinking", "system", "tools", "context",
    "code", "stdout", "stderr", "diff", "difference", "raw", "notice",
]  # fmt: skip
_STRETCH = re.compile(r"[^\t\n]+")


class Part(TypedDict):
    """`cut` counts the characters that were left off the end of `text`."""

    kind: Kind
    title: str
    text: str
    cut: int


class PartBudget:
    """Makes parts within a total size. Past it, the longest are cut, so that late events are still shown."""

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._total = 0
        self._cap = MAX_PART

    def part(self, kind: Kind, text: str, title: str = "") -> Part:
        """Make a part, with control characters and direction marks escaped or removed."""
        shown = text[: self._cap]
        # A program's colours mean nothing here. Anywhere else, an escape sequence is evidence.
        shown = printable_block(shown) if kind in ("stdout", "stderr") else visible(shown)
        part = Part(kind=kind, title=printable(title[:300]), text=shown, cut=max(len(text) - self._cap, 0))
        self._parts.append(part)
        self._total += len(shown)
        while self._total > MAX_TOTAL:
            self._shrink()
        return part

    def limits(self) -> list[str]:
        """Say how many texts were cut, if any."""
        cut = sum(part["cut"] > 0 for part in self._parts)
        return [f"the page holds only the first {self._cap:,} characters of {count(cut, 'text')}"] * bool(cut)

    def _shrink(self) -> None:
        self._cap //= 2
        for part in self._parts:
            if (excess := len(part["text"]) - self._cap) > 0:
                part["text"] = part["text"][: self._cap]
                part["cut"] += excess
                self._total -= excess


def visible(text: str) -> str:
    """Lines and tabs stay; other controls and direction marks are spelled out."""
    return _STRETCH.sub(lambda found: printable(found[0]), text.replace("\r\n", "\n"))
