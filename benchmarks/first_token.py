"""How long the agent waits for a reply's first token, which orca holds back until the turn's snapshot."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.conversation import talking
from benchmarks.pairs import Line
from benchmarks.snapshots import FILES, plant

TURNS, WARM = 20, 5


def lines(folder: Path) -> Iterator[Line]:
    with talking(folder, "steady", turns=TURNS, events=25, pause=0.2) as (talk, origin):
        plant(talk.project.dir)
        sides = json.loads(talk.project.orca(*talk.recording).out), talk.to(origin)
    pairs = [(ours, direct) for (*_, ours), (*_, direct) in zip(*sides, strict=True)]
    what = f"Delay before the first token, with {FILES:,} files and a model that takes 200 ms"
    yield Line(what, "That model, direct", pairs[WARM:], 1.1)
