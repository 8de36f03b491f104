"""The disk that a project's runs share, and what unchanged dependencies add to a recording's start."""

import itertools
import os
import random
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.pairs import Line, paired, project_in
from benchmarks.snapshots import plant
from orca.base.options import DEFAULT_KEEP_LIMIT
from orca.workspace.ignored.keeping import IgnoredFiles
from orca.workspace.ignored.start_state import StartState
from orca.workspace.ignored.survey import survey
from orca.workspace.kept.sets import KeptFiles
from tests.support.disk import disk_used
from tests.support.origin import say
from tests.support.runs import record_agent, sh


def lines(folder: Path) -> Iterator[Line]:
    yield ten_runs(folder / "disk")
    yield unchanged_dependencies(folder / "start")


def ten_runs(folder: Path) -> Line:
    """Whole recordings of a repository with 6 MiB of source and no dependencies. Each edits one file."""
    project, chance = project_in(folder), random.Random(0)
    names = [f"src/part{number // 25}/module{number}.py" for number in range(600)]
    project.write({name: chance.randbytes(5 << 10).hex() for name in names})
    project.commit()
    used = []
    for name in chance.sample(names, 10):
        record_agent(project, [sh(f"echo 'changed = True' >> {name}"), say("Done.")])
        used.append(disk_used(project.dir / ".orca", project.home) / 1e6)
    return Line("Disk of ten runs with small edits", "Of the first", [(used[-1], used[0])], 1.3, "MB")


def unchanged_dependencies(folder: Path) -> Line:
    """All that a recording does about its dependencies before the agent starts."""
    os.environ["ORCA_HOME"] = str(folder / "home")
    project, numbers = folder / "project", itertools.count()
    plant(project / "node_modules")

    def start() -> None:
        (run_dir := project / f".orca/runs/{next(numbers)}").mkdir(parents=True)
        found = survey(project)
        state = StartState(dependencies=dict.fromkeys(found.dependencies, ""))
        ignored = IgnoredFiles(project, found, ())
        ignored.keep(KeptFiles(run_dir, own=True), state, DEFAULT_KEEP_LIMIT)
        ignored.watch()
        assert not state.left_out

    def find() -> None:
        subprocess.run(["find", "node_modules", "-size", "+1000G"], cwd=project, check=True)

    pairs = paired(lambda: _cpu(start), lambda: _cpu(find), 9)
    what = "CPU that an unchanged `node_modules` of 50,000 files adds to a later start"
    return Line(what, "`find -size`, which stats them", pairs, 2)


def _cpu(work: Callable[[], None]) -> float:
    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began = used()
    work()
    return (used() - began) * 1000
