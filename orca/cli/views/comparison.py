"""A comparison in the terminal: its progress on stderr, then its tables."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from orca.base.log import Log
from orca.base.text import printable
from orca.base.words import UNKNOWN, duration, money, some
from orca.cli.console import Console
from orca.compare import decision
from orca.compare.jobs import Progress, Row, failure_of, remark
from orca.compare.tally import HEADERS, by_task, by_variant, compared, grouped, in_words

MOST_ROWS = 40
"""Past this many forks, only the sums are printed."""
MOST_FAILURES = 10


def tables(console: Console, rows: Sequence[Row]) -> Iterator[str]:
    """Each fork; the sums, where a variant has several forks; the failures; and last, the decisions."""
    several_tasks, variants = len({row["task"] for row in rows}) > 1, by_variant(rows)
    headers, noun, sections = [header.upper() for header in HEADERS], compared(rows).upper(), []
    if len(rows) <= max(MOST_ROWS, len(variants)):
        columns = ["TASK"] * several_tasks + [noun, "VERDICT", "TOKENS", "COST", "WALL", "RUN"]
        sections.append(console.table(columns, ([row["task"]] * several_tasks + _cells(row) for row in rows)))
    if several_tasks:
        sums = ([*names, *in_words(figures)] for names, figures in by_task(rows).items())
        sections.append(console.table(["TASK", noun, *headers], sums))
    if len(rows) > len(variants):
        sums = ([variant, *in_words(figures)] for variant, figures in variants.items())
        sections.append(console.table([noun, *headers], sums))
    if notable := [row for row in rows if row["verdict"] != "pass" or remark(row)]:
        sections.append(map(printable, _failures(notable, several_tasks)))
    if decisions := decision.decide(rows):
        columns = [printable(f"AGAINST {decisions[0]['against']}"), *map(str.upper, decision.HEADERS[1:])]
        sections.append(console.table(columns, map(decision.in_cells, decisions)))
        sections.append(printable(decision.in_a_sentence(each)) for each in decisions)
    for number, section in enumerate(sections):
        yield from [""] * bool(number)
        yield from section


def _failures(rows: Sequence[Row], several_tasks: bool) -> Iterator[str]:
    """Each different failure once, with its cause and the command that opens it in the viewer."""
    alike = grouped(rows, lambda row: (row["variant"], row["task"], failure_of(row)))
    for (variant, task, failure), (row, *others) in list(alike.items())[:MOST_FAILURES]:
        where = f" on {task}" * several_tasks
        yield f"{variant}{where}: {failure}{f' ({len(others) + 1} forks)' * bool(others)}"
        yield from (f"  {line}" for line in row.get("cause", "").expandtabs(4).splitlines())
        if run := row.get("forkRunId"):
            yield f"  orca ui {run}"
    if len(alike) > MOST_FAILURES:
        yield f"and {len(alike) - MOST_FAILURES} more failures, which --report and --json list"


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
        running = some([job.variant.name for job in progress.running]) or "preparing"
        bar.update(line, completed=progress.done, total=progress.total, description=printable(running))
        if row := progress.row:
            result = f"{row['variant']} on {row['task']}: {row['verdict']} in {duration(row['wallMs'])}"
            console.log(Log("info", "compare.row", f"[{progress.done}/{progress.total}] {result}"))

    with bar:
        yield show


def _cells(row: Row) -> list[str]:
    verdict = f"{row['verdict']} (edited protected)" if row.get("protectedEdits") else row["verdict"]
    tokens = row["inputTokens"] + row["outputTokens"]
    return [
        row["variant"],
        verdict,
        f"{tokens:,}" if tokens else UNKNOWN,
        money(row["cost"]),
        duration(row["wallMs"]),
        row.get("forkRunId", UNKNOWN),
    ]
