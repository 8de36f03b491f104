"""A comparison in the terminal: its progress on stderr, then its tables."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from orca.base.log import Log
from orca.base.text import printable
from orca.base.words import UNKNOWN, duration, money, some
from orca.cli.console import Console
from orca.compare.jobs import Progress, Row, remark
from orca.compare.tally import HEADERS, by_model, by_task, in_words

MOST_ROWS = 40
"""Past this many forks, only the sums are printed."""


def tables(console: Console, rows: Sequence[Row]) -> Iterator[str]:
    """Each fork; then the sums by task and by model, where a model has several forks."""
    several_tasks, models = len({row["task"] for row in rows}) > 1, by_model(rows)
    headers, sections = [header.upper() for header in HEADERS], []
    if len(rows) <= max(MOST_ROWS, len(models)):
        columns = ["TASK"] * several_tasks + ["MODEL", "VERDICT", "TOKENS", "COST", "WALL", "RUN"]
        sections.append(console.table(columns, ([row["task"]] * several_tasks + _cells(row) for row in rows)))
    if several_tasks:
        sums = ([*names, *in_words(figures)] for names, figures in by_task(rows).items())
        sections.append(console.table(["TASK", "MODEL", *headers], sums))
    if len(rows) > len(models):
        sums = ([model, *in_words(figures)] for model, figures in models.items())
        sections.append(console.table(["MODEL", *headers], sums))
    if remarks := [f"{row['model']}: {said}" for row in rows if (said := remark(row))]:
        sections.append(map(printable, list(dict.fromkeys(remarks))[:MOST_ROWS]))
    for number, section in enumerate(sections):
        yield from [""] * bool(number)
        yield from section


@contextmanager
def progress_display(console: Console) -> Iterator[Callable[[Progress], None]]:
    """A line for each fork that ends. A terminal also has a bar, which names the forks under way."""
    from rich import console as rich_console
    from rich import progress as bars

    bar = bars.Progress(
        bars.BarColumn(20),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=rich_console.Console(file=sys.stderr, no_color=not console.color),
        transient=True,
        redirect_stdout=False,
        disable=console.ci or not sys.stderr.isatty(),
    )
    line = bar.add_task("", total=None)

    def show(progress: Progress) -> None:
        running = some([job.model for job in progress.running]) or "preparing"
        bar.update(line, completed=progress.done, total=progress.total, description=printable(running))
        if row := progress.row:
            result = f"{row['model']} on {row['task']}: {row['verdict']} in {duration(row['wallMs'])}"
            console.log(Log("info", "compare.row", f"[{progress.done}/{progress.total}] {result}"))

    with bar:
        yield show


def _cells(row: Row) -> list[str]:
    verdict = f"{row['verdict']} (edited protected)" if row.get("protectedEdits") else row["verdict"]
    tokens = row["inputTokens"] + row["outputTokens"]
    return [
        row["model"],
        verdict,
        f"{tokens:,}" if tokens else UNKNOWN,
        money(row["cost"]),
        duration(row["wallMs"]),
        row.get("forkRunId", UNKNOWN),
    ]
