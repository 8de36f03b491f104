"""A run of 1,000 turns that is never compacted: its trace, its pace at the end, and its replay."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.conversation import talking
from benchmarks.pairs import MB, Line, cost_of
from benchmarks.talker import STEP

TURNS = 1000
NEAR = 10  # how many turns a typical time is taken from


def lines(folder: Path) -> Iterator[Line]:
    with talking(folder, "growing", turns=TURNS, events=25) as (talk, origin):
        _overwrite(folder, 0, b"Done in 1.53s\n")
        project, floor = talk.project, talk.to(origin)
        recording = cost_of(project, *talk.recording)
    recorded = json.loads(recording.out)
    size = sum(path.stat().st_size for path in project.trace().dir.rglob("*") if path.is_file())
    sizes = size / MB, recorded[-1][0] / MB
    yield Line(f"Trace of a {TURNS:,}-turn run", "Its final request", [sizes], 4, "MB")

    def per_megabyte(turn: int) -> float:
        """What orca adds, around this turn."""
        near = zip(recorded[turn - NEAR : turn], floor[turn - NEAR : turn], strict=True)
        return median((ours - bare) / (size / MB) for (size, ours, _), (_, bare, _) in near)

    paces = per_megabyte(TURNS), per_megabyte(50)
    yield Line(f"Time added for each MB of request, at turn {TURNS:,}", "At turn 50", [paces], 1.2)

    _overwrite(folder, 0, b"Done in 2.71s\n")
    drifted = cost_of(project, "replay")
    _overwrite(folder, 0, b"Done in 1.53s\n")
    # The last tool result now says something else, so one replay has both exact turns and an inexact one.
    _overwrite(folder, TURNS * STEP - STEP // 2, b"something else")
    replay = cost_of(project, "replay", code=1)
    *exact, inexact = (took for _, took, _ in json.loads(replay.out.splitlines()[0]))
    yield Line("CPU to replay that run", "To record it", [(replay.seconds, recording.seconds)], 1, "s")
    seconds = drifted.seconds, recording.seconds
    yield Line("The same, when every request differs in a duration", "To record it", [seconds], None, "s")
    turns = inexact, median(exact[-NEAR:])
    yield Line(f"The first inexact match, at turn {TURNS:,}", "An exact one there", [turns], 5)
    yield Line("Peak memory, recording that run", "The limit", [(recording.megabytes, 300)], 1, "MB")
    yield Line("Peak memory, replaying it", "The limit", [(drifted.megabytes, 300)], 1, "MB")


def _overwrite(folder: Path, offset: int, text: bytes) -> None:
    """Change what the talker's tool prints."""
    with (folder / "corpus.txt").open("r+b") as corpus:
        corpus.seek(offset)
        corpus.write(text)
