"""The commands that must feel instant."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, command, paired, project_in
from orca.trace.store import new_run_id


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.orca("record", "exec", "--", "true")
    run = project.trace().dir
    for _ in range(999):
        shutil.copytree(run, run.with_name(new_run_id()))
    floor, beside = command(project, sys.executable, "-c", "import typer"), '`python -c "import typer"`'
    yield Line("`orca --help`", beside, paired(command(project, *project.program, "--help"), floor, 21), 2)
    yield Line(
        "`orca list`, 1,000 runs", beside, paired(command(project, *project.program, "list"), floor, 21), 4
    )
