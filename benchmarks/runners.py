"""A comparison on workers: what a second worker gains, and the caller's memory over 1,000 results."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.pairs import Line, project_in
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runners import Runners
from tests.support.runs import CALC, record_agent

MODEL_SECONDS = 5
FORKS = 8
RESULTS = 1000
HERE = Path(__file__).parent


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.write(CALC)
    record_agent(project, [say("Done.")])
    with ScriptedOrigin([say("Done.", delay=MODEL_SECONDS)]) as origin, Runners(folder) as runners:
        workers = [runners.worker("--upstream-anthropic", origin.url, "--jobs", 1) for _ in range(2)]
        assert all(worker.name for worker in workers)
        _compare(project, runners, 2)  # warms both
        seconds = []
        for worker in workers:
            seconds.append(_compare(project, runners, FORKS)[-1][0])
            worker.stop()
        what = f"{FORKS} forks on two workers, with a model that takes {MODEL_SECONDS} s"
        yield Line(what, "On one worker", [(seconds[0], seconds[1])], 0.588, "s")  # 1.7 times the throughput

        echo = replace(Project.under(folder / "echo"), program=(sys.executable, HERE / "echo_worker.py"))
        flags = ("--cert", runners.certs / "worker.pem", "--upstream-anthropic", origin.url, "--jobs", 4)
        assert runners.start("worker", runners.address, *flags, project=echo).name
        memory = [megabytes for _, megabytes in _compare(project, runners, RESULTS)]
    yield Line("The caller's memory after 1,000 results", "After 100", [(memory[-1], memory[99])], 1.1, "MB")


def _compare(project: Project, runners: Runners, forks: int) -> list[list[float]]:
    caller = replace(project, program=(sys.executable, HERE / "caller.py"))
    return json.loads(caller.orca(runners.address, runners.certs / "client.pem", forks).out)
