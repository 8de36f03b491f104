"""Whether a replay's cost stays linear in the number of values that change."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, project_in
from tests.support.origin import say
from tests.support.runs import record_agent, sh

FEW, MANY = 4_000, 16_000


def lines(folder: Path) -> Iterator[Line]:
    none, few, many = (_replay_cpu(folder / str(count), count) for count in (0, FEW, MANY))
    pair = (many - none) / MANY * 1000, (few - none) / FEW * 1000
    what = f"CPU that a replay spends on each 1,000 random tokens, when a tool prints {MANY:,}"
    yield Line(what, f"When it prints {FEW:,}", [pair], 1.5)


def _replay_cpu(folder: Path, tokens: int) -> float:
    project = project_in(folder)
    command = f"tr -dc A-Za-z0-9 < /dev/urandom | fold -w 32 | head -{tokens}"
    record_agent(project, [sh(command), sh("true"), say("Done.")])
    began = sum(os.times()[2:4])
    project.replayed()
    return (sum(os.times()[2:4]) - began) * 1000
