"""The card of `orca compare --share`."""

from collections.abc import Mapping, Sequence
from typing import Any

from orca.report.cards.canvas import BAD, GOOD, MARGIN, MUTED, WARN, WIDTH, Canvas
from orca.report.words import duration, money

_VERDICTS = {"pass": GOOD, "fail": BAD}
_COLUMNS = {"TOKENS IN": 730, "TOKENS OUT": 870, "COST": 1000, "TIME": 1128}
_ROW = 68


def compare_card(rows: Sequence[Mapping[str, Any]], title: str) -> str:
    """An SVG table of `orca compare --json` rows."""
    passed = sum(row["verdict"] == "pass" for row in rows)
    card = Canvas(f"compare · {passed} of {len(rows)} passed", title)
    y = Canvas.TOP + 10
    card.text(MARGIN + 24, y, "VERDICT", size=13, fill=MUTED)
    card.text(MARGIN + 140, y, "MODEL", size=13, fill=MUTED)
    for name, x in _COLUMNS.items():
        card.text(x, y, name, size=13, fill=MUTED, anchor="end")
    for number, row in enumerate(rows):
        _draw_row(card, row, y + 16 + number * _ROW)
    return card.finish(
        y + 8 + len(rows) * _ROW,
        "Each fork starts from one checkpoint. Tokens and cost are for its live turns; a dash is no known price.",
    )


def _draw_row(card: Canvas, row: Mapping[str, Any], top: int) -> None:
    colour = _VERDICTS.get(row["verdict"], WARN)
    card.box(MARGIN, top, WIDTH - 2 * MARGIN, _ROW - 10)
    card.draw("rect", x=MARGIN + 20, y=top + 15, width=92, height=28, rx=14, fill=colour, fill_opacity=0.16)
    card.text(MARGIN + 66, top + 34, row["verdict"].upper(), size=14, fill=colour, bold=True, anchor="middle")
    card.text(MARGIN + 140, top + 35, row["model"], size=18, mono=True, width=430)
    cells = f"{row['inputTokens']:,}", f"{row['outputTokens']:,}", money(row["cost"]), duration(row["wallMs"])
    for x, cell in zip(_COLUMNS.values(), cells, strict=True):
        card.text(x, top + 35, cell, mono=True, anchor="end")
