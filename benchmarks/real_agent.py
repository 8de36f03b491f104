"""A whole run of the real Claude Code, with a model that answers at once."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.pairs import Line, milliseconds, paired, project_in
from tests.support.bare import bare_claude
from tests.support.origin import call, say
from tests.support.runs import CALC, record_claude

TURNS, ROUNDS = 30, 3
TASK = "Look around."


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.write(CALC)
    project.commit()
    steps = (
        call("Read", {"file_path": str(project.dir / "calc.py")}),
        call("Bash", {"command": "echo tried >> notes.txt", "description": "Make a note"}),
        call("Bash", {"command": "git status --short", "description": "See what changed"}),
    )
    script = [*itertools.islice(itertools.cycle(steps), TURNS - 1), say("Done.")]
    ours = partial(milliseconds, lambda: record_claude(project, script, task=TASK))
    bare = partial(milliseconds, lambda: bare_claude(project, script, TASK))
    yield Line(
        f"A whole run of Claude Code, {TURNS} turns", "The same, bare", paired(ours, bare, ROUNDS), 1.3
    )
