"""Format counts, sizes, durations, costs and excerpts in the same way for every report."""

import re
from collections.abc import Mapping, Sequence

UNKNOWN = "-"
EXCERPT = 300
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def excerpt(text: str, limit: int = EXCERPT) -> str:
    """The start of `text`, on one line."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit and len(text) <= limit * 8 else f"{line[: limit - 1]}…"


def count(number: int, noun: str) -> str:
    """As in `1 file` and `2,000 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], limit: int = 3) -> str:
    """The first few names, and how many are left."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(excerpt(name) for name in names[:limit]) + more


def with_reasons(reasons: Mapping[str, str]) -> str:
    """The first few names, each with its reason in brackets."""
    return some([f"{name} ({reason})" for name, reason in reasons.items()])


def joined(*parts: str) -> str:
    """Join the non-empty parts with commas."""
    return ", ".join(filter(None, parts))


def lines(insertions: int, deletions: int) -> str:
    """As in `+3 -1`. Empty if no line changed."""
    return " ".join(f"{sign}{number}" for sign, number in (("+", insertions), ("-", deletions)) if number)


def duration(ms: int | None) -> str:
    """As in `40 ms`, `8.4 s` and `4 min 51 s`. Empty if unknown."""
    if ms is None or ms < 0:
        return ""
    if ms < 1000:
        return f"{ms} ms"
    return f"{ms / 1000:.1f} s" if ms < 60_000 else f"{ms // 60_000} min {ms // 1000 % 60} s"


def seconds_in(text: str) -> float | None:
    """Read a duration such as `90m` or `2w`. None if the text is none."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([smhdw])", text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def size(number: int | None) -> str:
    """A number of bytes. Empty if unknown."""
    if number is None:
        return ""
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if number >= unit:
            return f"{number / unit:.1f} {name}"
    return f"{number} B"


def money(cost: float | None) -> str:
    """US dollars. An unknown cost is a dash, and a tiny one is not rounded to nothing."""
    if cost is None:
        return UNKNOWN
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
