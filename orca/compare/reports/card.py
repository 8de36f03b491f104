"""The card of `orca compare --share`."""

from collections.abc import Sequence

from orca.base.words import count, duration, money
from orca.compare.jobs import Row, with_variant
from orca.compare.tally import compared, grouped, tally
from orca.report.cards.canvas import BAD, GOOD, MARGIN, MUTED, WARN, WIDTH, Canvas

_COLUMNS = {"TOKENS IN": 730, "TOKENS OUT": 870, "COST": 985, "TIME": 1128}
_ROW = 68


def compare_card(rows: Sequence[Row], title: str) -> str:
    """An SVG table of `orca compare --json` rows. A variant's forks share one line."""
    rows = [*map(with_variant, rows)]
    variants = grouped(rows, lambda row: row["variant"])
    card = Canvas(f"compare · {count(len(variants), compared(rows))} · {count(len(rows), 'fork')}", title)
    y = Canvas.TOP + 10
    card.text(MARGIN + 24, y, "VERDICT", size=13, fill=MUTED)
    card.text(MARGIN + 140, y, compared(rows).upper(), size=13, fill=MUTED)
    for name, x in _COLUMNS.items():
        card.text(x, y, name, size=13, fill=MUTED, anchor="end")
    for number, forks in enumerate(variants.values()):
        _draw_variant(card, forks, y + 16 + number * _ROW)
    note = "Tokens and cost count from the checkpoint. A dash is an unknown price."
    if len(rows) > len(variants):
        note += " Figures are totals; errors count as neither pass nor fail."
    return card.finish(y + 8 + len(variants) * _ROW, note)


def _verdict(forks: list[Row]) -> tuple[str, str]:
    judged = [fork["verdict"] == "pass" for fork in forks if fork["verdict"] != "error"]
    if not judged:
        return "ERROR", WARN
    word = forks[0]["verdict"].upper() if len(forks) == 1 else f"{sum(judged)} of {len(judged)}"
    return word, GOOD if all(judged) else WARN if any(judged) else BAD


def _draw_variant(card: Canvas, forks: list[Row], top: int) -> None:
    word, colour = _verdict(forks)
    card.box(MARGIN, top, WIDTH - 2 * MARGIN, _ROW - 10)
    card.draw("rect", x=MARGIN + 20, y=top + 15, width=92, height=28, rx=14, fill=colour, fill_opacity=0.16)
    card.text(MARGIN + 66, top + 34, word, size=14, fill=colour, bold=True, anchor="middle")
    card.text(MARGIN + 140, top + 35, forks[0]["variant"], size=18, mono=True, width=420)
    read, written = sum(fork["inputTokens"] for fork in forks), sum(fork["outputTokens"] for fork in forks)
    cost, ms = tally(forks)["cost"], sum(fork["wallMs"] for fork in forks)
    cells = f"{read:,}", f"{written:,}", money(cost), duration(ms)
    for x, cell in zip(_COLUMNS.values(), cells, strict=True):
        card.text(x, top + 35, cell, mono=True, anchor="end")
