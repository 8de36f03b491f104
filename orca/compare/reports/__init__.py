"""Write a comparison's report. The file's extension selects the format."""

import json
from collections.abc import Sequence
from pathlib import Path

from orca.base.errors import UsageError
from orca.base.words import count
from orca.compare.jobs import Row
from orca.compare.reports.card import compare_card
from orca.compare.reports.junit import junit
from orca.compare.reports.page import html_report
from orca.compare.tally import by_model, by_task
from orca.report.cards.canvas import write_card
from orca.trace.files import write_output


def _document(rows: Sequence[Row]) -> str:
    models = [{"model": model, **figures} for model, figures in by_model(rows).items()]
    tasks = [{"task": task, "model": model, **figures} for (task, model), figures in by_task(rows).items()]
    return json.dumps({"models": models, "tasks": tasks, "forks": rows}, indent=2) + "\n"


_WRITERS = {".html": html_report, ".xml": junit, ".json": _document}
_CARDS = (".svg", ".png")


def check_report_path(path: Path) -> None:
    """Refuse an unknown extension or a missing folder. Called before the comparison spends anything."""
    if path.suffix.lower() not in (*_WRITERS, *_CARDS):
        raise UsageError(
            f"cannot tell what to write to {path}", f"end it in {', '.join((*_WRITERS, *_CARDS))}"
        )
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent} to write {path.name} in", "make it first")


def write_report(rows: Sequence[Row], path: Path) -> int:
    """Write the file, and return its size."""
    check_report_path(path)
    if writer := _WRITERS.get(path.suffix.lower()):
        return write_output(path, writer(rows).encode())
    tasks = list(dict.fromkeys(row["task"] for row in rows))
    title = f"{tasks[0]} from seq {rows[0]['forkPoint']}" if len(tasks) == 1 else count(len(tasks), "task")
    return write_card(compare_card(rows, title), path)
