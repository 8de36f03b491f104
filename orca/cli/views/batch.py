"""The result of replaying many runs."""

from collections.abc import Iterator, Sequence

from orca.base.text import printable
from orca.base.words import duration
from orca.cli.console import Console
from orca.run.results import ReplayRow


def batch_lines(console: Console, rows: Sequence[ReplayRow]) -> Iterator[str]:
    """A table, then the cause of each failure, then the total."""
    yield from console.table(["REPLAYED", "VERDICT", "DIVERGENCES", "WALL", "TRACE"], map(_cells, rows))
    for row in rows:
        if row["verdict"] != "pass":
            yield ""
            yield printable(f"{row['name']}: {'; '.join(row['reasons'])}")
            yield from (printable(f"  {line}") for line in row["details"].expandtabs(4).splitlines())
    passed = sum(row["verdict"] == "pass" for row in rows)
    yield ""
    yield console.paint(f"{passed} of {len(rows)} passed", "green" if passed == len(rows) else "red")


def _cells(row: ReplayRow) -> list[object]:
    replay = row.get("replay")
    divergences, trace = (replay["divergences"], replay.get("traceRunId", "-")) if replay else ("-", "-")
    return [row["name"], row["verdict"], divergences, duration(row["wallMs"]), trace]
