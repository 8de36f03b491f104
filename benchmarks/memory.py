"""The most memory that orca holds in a very long run, and in one that keeps changing a large file."""

import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.conversation import talking
from benchmarks.pairs import Cost, Line, cost_of, project_in
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import AGENT, sh

TURNS, FILE_BYTES, EDITS = 5000, 60_000_000, 6
LIMIT = 300


def lines(folder: Path) -> Iterator[Line]:
    yield from changing_file(folder / "file")
    with talking(folder / "turns", "compacting", turns=TURNS, events=25) as (talk, _):
        recording = cost_of(talk.project, *talk.recording)
    yield from _peaks(f"{TURNS:,} turns, compacted every 50", talk.project, recording)


def changing_file(folder: Path) -> Iterator[Line]:
    """The file does not compress, and each turn writes into it."""
    project = project_in(folder)
    project.write({"agent.py": AGENT.read_text()})
    (project.dir / "data.bin").write_bytes(random.Random(0).randbytes(FILE_BYTES))
    edits = [sh(f"echo edit | dd of=data.bin bs=1M seek={n} conv=notrunc status=none") for n in range(EDITS)]
    with ScriptedOrigin([*edits, say("Done.")]) as origin:
        project.use(origin)
        recording = cost_of(project, "record", "generic-openai", "--", "python3", "agent.py", "Edit it.")
    yield from _peaks("a changing file of 60 MB", project, recording)


def _peaks(what: str, project: Project, recording: Cost) -> Iterator[Line]:
    for doing, cost in {"recording": recording, "replaying": cost_of(project, "replay")}.items():
        yield Line(f"Peak memory, {doing} {what}", "The limit", [(cost.megabytes, LIMIT)], 1, "MB")
