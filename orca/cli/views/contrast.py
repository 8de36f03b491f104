"""What `orca diff A B` prints."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from orca.base.words import UNKNOWN, count, money
from orca.cli.views.hunt import status
from orca.cli.views.page import Page, Piece, heading

if TYPE_CHECKING:
    from orca.report.diff import Contrast, Side


def contrast(page: Page, both: "Contrast") -> Iterator[str]:
    """The two runs' figures, where they part, and the files that end differently."""
    a, b = _figures(both["a"]), _figures(both["b"])
    rows: list[list[Piece]] = [[(name, "dim"), a[name], b[name]] for name in a]
    yield from page.table([heading("", f"A {both['a']['runId']}", f"B {both['b']['runId']}"), *rows])
    yield from ("", *_parting(page, both), "", *_files(page, both))


def _figures(side: "Side") -> dict[str, str]:
    used = side["usage"]
    return {
        "model": side["model"] or UNKNOWN,
        "exit": UNKNOWN if side["exitCode"] is None else str(side["exitCode"]),
        "turns": str(side["turns"]),
        "tokens in": f"{used['input'] + used['cacheRead'] + used['cacheWrite']:,}",
        "tokens out": f"{used['output']:,}",
        "cost": money(used["cost"]),
        "of it live": money(used["live"]["cost"]),
    }


def _parting(page: Page, both: "Contrast") -> Iterator[str]:
    moves = {"A": both["a"]["partsAt"], "B": both["b"]["partsAt"]}
    turns = [move["turn"] for move in moves.values() if move]
    if not turns:
        yield "They never part: the prompts, the model's words and its calls are the same."
        return
    yield page.line((f"They part at turn {min(turns)}", "bold"))
    for name, move in moves.items():
        words = f"seq {move['seq']}  {move['label']}: {move['detail']}" if move else "ends there"
        yield from page.prose(words, (f"  {name}  ", "bold"))


def _files(page: Page, both: "Contrast") -> Iterator[str]:
    if both["files"] is None:
        yield "Their files cannot be compared: a run does not hold its snapshots."
        return
    if not both["sameStart"]:
        yield from page.prose("They started from different files.", style="yellow")
    if not both["files"]:
        yield "They end with the same files."
        return
    yield page.line((f"They end with a difference in {count(len(both['files']), 'file')}", "bold"))
    rows = [heading("PATH", "IN A", "IN B")]
    for file in both["files"]:
        rows.append(
            [file["path"], *(status(c) if c else ("untouched", "dim") for c in (file["a"], file["b"]))]
        )
    yield from page.table(rows, "  ")
