"""How soon a fork reaches its first live call with `--fast`, after many turns of slow test runs."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, project_in
from orca.trace.notes import TreeNote
from tests.compare.models import checkpoint_after, final_files
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import record_agent, sh

TURNS, SECONDS, ROUNDS = 20, 3, 2
TESTS = f"""
import time, unittest, calc

class Calc(unittest.TestCase):
    def test_limit(self):
        time.sleep({SECONDS})
        self.assertGreater(calc.LIMIT, 0)
"""


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.write({"calc.py": "LIMIT = 0\n", "test_calc.py": TESTS, ".gitignore": "__pycache__/\n"})
    project.commit()
    turns = [sh(f"echo 'LIMIT = {turn}' >> calc.py; python3 -m unittest") for turn in range(TURNS)]
    run = record_agent(project, [*turns, say("Done.")]).json["runId"]
    seq = checkpoint_after(project.trace(run), TURNS)

    def until_live(*flags: str) -> float:
        asked: list[float] = []
        with ScriptedOrigin(lambda _: asked.append(time.perf_counter()) or say("Done.")) as origin:
            project.use(origin)
            began = time.perf_counter()
            fork = project.orca("replay", run, "--json", "--from", seq, *flags).json["forkRunId"]
        assert final_files(project, fork) == final_files(project, run)
        assert not any(isinstance(event, TreeNote) for event in project.trace(fork).events)
        return asked[0] - began

    pairs = [(until_live("--fast"), until_live()) for _ in range(ROUNDS)]
    what = f"A `--fast` fork's first live call, after {TURNS} test runs of {SECONDS} s"
    yield Line(what, "Without `--fast`", pairs, 0.25, "s")
