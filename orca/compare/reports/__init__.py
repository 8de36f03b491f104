"""Write a comparison's report. The file's extension selects the format."""

import json
from collections.abc import Sequence
from pathlib import Path

from orca.base.log import OnLog
from orca.base.words import count
from orca.compare.decision import decide
from orca.compare.jobs import Row, with_variant
from orca.compare.reports.card import compare_card
from orca.compare.reports.junit import junit
from orca.compare.reports.page import html_report
from orca.compare.reports.viewers import write_viewers
from orca.compare.tally import by_model, by_task, by_variant
from orca.report.cards.canvas import write_card
from orca.trace.files import check_output, write_output
from orca.trace.store import Store


def _document(rows: Sequence[Row]) -> str:
    models = {(row["task"], row["variant"]): row["model"] for row in rows if row["model"]}
    document = {
        "decisions": decide(rows),
        "variants": [{"variant": variant, **figures} for variant, figures in by_variant(rows).items()],
        "models": [{"model": model, **figures} for model, figures in by_model(rows).items()],
        "tasks": [
            {"task": task, "variant": variant, "model": models.get((task, variant), ""), **figures}
            for (task, variant), figures in by_task(rows).items()
        ],
        "forks": rows,
    }
    return json.dumps(document, indent=2) + "\n"


_WRITERS = {".xml": junit, ".json": _document}
SUFFIXES = (".html", *_WRITERS, ".svg", ".png")


def write_report(rows: Sequence[Row], path: Path, store: Store, log: OnLog) -> int:
    """Write the file, and return its size."""
    check_output(path, SUFFIXES)
    rows = [*map(with_variant, rows)]
    if path.suffix.lower() == ".html":
        return write_output(path, html_report(rows, write_viewers(rows, path, store, log)).encode())
    if writer := _WRITERS.get(path.suffix.lower()):
        return write_output(path, writer(rows).encode())
    tasks = list(dict.fromkeys(row["task"] for row in rows))
    title = f"{tasks[0]} from seq {rows[0]['forkPoint']}" if len(tasks) == 1 else count(len(tasks), "task")
    return write_card(compare_card(rows, title), path)
