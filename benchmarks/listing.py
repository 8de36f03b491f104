"""The commands that must feel instant."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, command, paired, project_in
from orca.trace.store import new_run_id
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, sh


def record_copies(project: Project) -> None:
    """1,000 copies of a run of 20 turns that writes 100 lines, so every question matches in all of them."""
    project.write({"app.py": "import math\n"})
    project.commit()
    steps = [
        sh(f'for n in 1 2 3 4 5; do echo "limit_{turn}_$n = math.pi" >> app.py; done', f"Part {turn}. " * 30)
        for turn in range(19)
    ]
    record_agent(project, [*steps, say("The limits are in.")])
    for number in range(20):
        project.write({"app.py": f"# Note {number}\n{(project.dir / 'app.py').read_text()}"})
        project.git("commit", "-qam", "Move on")
    run = project.trace().dir
    for _ in range(999):
        shutil.copytree(run, run.with_name(new_run_id()), copy_function=os.link)
    assert project.orca("why", "app.py:60", "--json").json["runId"]


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    record_copies(project)
    floor, beside = command(project, sys.executable, "-c", "import typer"), '`python -c "import typer"`'
    yield Line("`orca --help`", beside, paired(command(project, *project.program, "--help"), floor, 21), 2)
    yield Line(
        "`orca list`, 1,000 runs", beside, paired(command(project, *project.program, "list"), floor, 21), 4
    )
    listing = command(project, *project.program, "list")
    for words in (("search", "limits"), ("why", "app.py:60")):
        pairs = paired(command(project, *project.program, *words), listing, 21)
        yield Line(f"`orca {words[0]}`, 1,000 runs that all match", "`orca list`", pairs, 2)
