"""A run of 500 turns: the size of its trace, its pace at the end, and orca's memory."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.conversation import talking
from benchmarks.pairs import Line
from tests.support.project import Project

MB = 1e6


def lines(folder: Path) -> Iterator[Line]:
    with talking(folder, "growing", turns=500, events=25) as (talk, origin):
        project, floor = talk.project, talk.to(origin)
        recorded, recording_peak = _measured(project, *talk.recording)
    size = sum(path.stat().st_size for path in project.trace().dir.rglob("*") if path.is_file())
    yield Line("Trace of a 500-turn run", "Its final request", [(size / MB, recorded[-1][0] / MB)], 4, "MB")

    def per_megabyte(turn: int) -> float:
        """What orca adds, around this turn."""
        near = zip(recorded[turn - 10 : turn], floor[turn - 10 : turn], strict=True)
        return median((ours - bare) / (size / MB) for (size, ours), (_, bare) in near)

    yield Line(
        "Time added for each MB of request, at turn 500",
        "At turn 50",
        [(per_megabyte(500), per_megabyte(50))],
        1.2,
    )
    _, replay_peak = _measured(project, "replay", "--strict")
    yield Line("Peak memory, recording that run", "The limit", [(recording_peak, 300)], 1, "MB")
    yield Line("Peak memory, replaying it", "The limit", [(replay_peak, 300)], 1, "MB")


def _measured(project: Project, *args: str | Path) -> tuple[list[list[float]], float]:
    """The talker's figures, and the most memory that orca held."""
    process = project.start(*args, stderr=subprocess.DEVNULL)
    out = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, out
    return json.loads(out.splitlines()[0]), usage.ru_maxrss * 1024 / MB
