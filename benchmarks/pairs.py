"""Measure two things turn by turn, so that whatever else the machine does falls on both."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support.project import Project

Pairs = Sequence[tuple[float, float]]
MB = 1e6
# A process starts with its parent's peak of memory as its own, so the parent has to be a small one.
_METER = """
import resource, subprocess, sys
code, used = subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


@dataclass(frozen=True)
class Line:
    """One row of the table. Its ratio is the median of the pairs' own."""

    what: str
    beside: str
    pairs: Pairs
    goal: float | None
    unit: str = "ms"

    def __str__(self) -> str:
        ours, theirs = (_figure(median(side), self.unit) for side in zip(*self.pairs, strict=True))
        ratio = median(one / other for one, other in self.pairs)
        goal = f"{self.goal:g}x, {'met' if ratio <= self.goal else '**missed**'}" if self.goal else "none"
        return f"| {self.what} | {ours} | {self.beside} | {theirs} | {ratio:.2f}x | {goal} |"


def _figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}"


def paired(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> Pairs:
    """Each side's result in each round, after one round that warms both."""
    return [(ours(), theirs()) for _ in range(rounds + 1)][1:]


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def command(project: Project, *argv: str | Path) -> Callable[[], float]:
    """A function that runs a command in the project, and returns how long that took."""
    options = {"cwd": project.dir, "env": project.env, "stdin": subprocess.DEVNULL, "capture_output": True}
    return lambda: milliseconds(lambda: subprocess.run(argv, check=True, **options))


class Cost(NamedTuple):
    """What an orca command printed, and what it used. The sandbox is no part of that."""

    out: str
    seconds: float
    megabytes: float


def cost_of(project: Project, *args: str | Path, code: int = 0) -> Cost:
    """Run orca, and take its CPU time and the most memory that it held."""
    metered = replace(project, program=(sys.executable, "-c", _METER, *project.program))
    done = metered.orca(*args, code=code)
    seconds, kibibytes = map(float, done.err.split()[-2:])
    return Cost(done.out, seconds, kibibytes * 1024 / MB)


def project_in(folder: Path) -> Project:
    """An empty project, whose orca is the installed program."""
    project = Project.under(folder)
    project.program = (Path(sys.executable).with_name("orca"),)
    return project
