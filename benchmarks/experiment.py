"""What `orca audit --replay` costs beside a plain replay of the same run."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, command, paired, project_in
from tests.corpus.scenarios import SCENARIOS
from tests.corpus.trial import record

ROUNDS = 5
RUNS = ("claude-minimist-commit", "codex-minimist-serve")


def lines(folder: Path) -> Iterator[Line]:
    orca = project_in(folder).program
    for name in RUNS:
        project, run, turns = record(SCENARIOS[name], folder / name)
        sides = (command(project, *orca, *argv) for argv in (("audit", run, "--replay"), ("replay", run)))
        yield Line(
            f"`orca audit --replay` of {name}, {turns} turns", "Its replay", paired(*sides, ROUNDS), 1.5
        )
