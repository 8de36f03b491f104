"""How soon a fork, a comparison and a rewind reach their first live call with `--fast`."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.pairs import Line, project_in
from orca.trace.notes import TreeNote
from tests.capture.input.screen import Terminal
from tests.compare.models import checkpoint_after, final_files
from tests.run.test_rewind import TALK
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import record_agent, sh

TURNS, SECONDS = 20, 3
TESTS = f"""
import time, unittest, calc

class Calc(unittest.TestCase):
    def test_limit(self):
        time.sleep({SECONDS})
        self.assertGreater(calc.LIMIT, 0)
"""


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    files = {"calc.py": "LIMIT = 0\n", "test_calc.py": TESTS, "talk.py": TALK, ".gitignore": "__pycache__/\n"}
    project.write(files)
    project.commit()
    script = [sh(f"echo 'LIMIT = {turn}' >> calc.py; python3 -m unittest") for turn in range(TURNS)]
    script.append(say("Tested."))

    def talk(*command: object, prompt: str, answer: str, after: str) -> None:
        with Terminal(project, *command) as terminal:
            terminal.expect(after)
            terminal.enter(prompt)
            terminal.expect(answer)
            assert terminal.leave() == 0

    def until_live(parent: str, start: Callable[..., object], *flags: str) -> float:
        asked: list[float] = []
        with ScriptedOrigin(lambda _: asked.append(time.perf_counter()) or say("Done.")) as origin:
            project.use(origin)
            began = time.perf_counter()
            start(*flags)
        fork = project.trace()
        assert final_files(project, fork.run_id) == final_files(project, parent)
        assert fork.run_id != parent and not any(isinstance(event, TreeNote) for event in fork.events)
        return asked[0] - began

    def line(what: str, parent: str, start: Callable[..., object]) -> Line:
        pair = until_live(parent, start, "--fast"), until_live(parent, start)
        what = f"The first live call of a `--fast` {what}, after {TURNS} test runs of {SECONDS} s"
        return Line(what, "Without `--fast`", [pair], 0.25, "s")

    run = record_agent(project, script).json["runId"]
    point = (run, "--from", checkpoint_after(project.trace(run), TURNS))
    yield line("fork", run, lambda *flags: project.orca("replay", *point, *flags))
    models = ("--models", "claude-haiku-4-5", "--verify", "true")
    yield line("comparison", run, lambda *flags: project.orca("compare", *point, *models, *flags))

    with ScriptedOrigin(script) as origin:
        project.use(origin)
        agent = ("generic-openai", "--", "python3", "-B", "talk.py")
        talk("record", *agent, after="ready", prompt="test it", answer="Tested.")
    typed = project.trace()
    rewind = ("rewind", typed.run_id, "--to", typed.events[-1].seq)
    yield line(
        "rewind",
        typed.run_id,
        lambda *flags: talk(*rewind, *flags, after="Tested.", prompt="go on", answer="Done."),
    )
