"""SIGKILL, at seeded points of a recording: while it starts, in an exchange, in a tool, and while it ends."""

import random
import time

import pytest

from orca.trace.events import FsSnapshot
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import program
from tests.support.watch import eventually, running

pytestmark = pytest.mark.docker

TURNS = 8
QUICK_SEEDS = (1, 5, 9)  # a kill during start-up, one in the middle, and one at the end
AGENT = f"""
    import subprocess
    for turn in range({TURNS}):
        answer = ask(f"Question {{turn}}", stream=turn % 2 == 0)
        with open("received.log", "a") as log:
            log.write(answer + "\\n")
        subprocess.run(f"seq 2000 > made-{{turn}}.txt", shell=True)
"""


def answer(ask):
    return say(f"An answer to {ask.last_text}, in several parts.", delta=4, pause=0.001)


@pytest.mark.parametrize(
    "seed",
    [seed if seed in QUICK_SEEDS else pytest.param(seed, marks=pytest.mark.slow) for seed in range(50)],
)
def test_a_killed_recording_opens_and_replays_and_leaves_no_container(project, seed):
    chance = random.Random(seed)
    requests = seed % (TURNS + 2) - 1  # the kill comes a moment after this many; -1 and 0 are in start-up
    with ScriptedOrigin(answer) as origin:
        project.use(origin)
        with running(project, "record", *program(project, AGENT)):
            if requests == 0:
                eventually(lambda: list(project.dir.glob(".orca/runs/run_*")))
            eventually(lambda: len(origin.requests) >= requests)
            time.sleep(chance.uniform(0, 0.8 if requests < 0 else 0.08))

    log = project.dir / "received.log"
    received = log.read_text().splitlines() if log.exists() else []
    if not list(project.dir.glob(".orca/runs/run_*")):
        assert requests < 0 and not received
        assert project.orca("list", "--json").json == []
        return
    trace = project.trace()
    whole = [exchange for exchange in trace.exchanges() if exchange.response]
    assert len(whole) >= len(received) - 1
    assert all(f"Question {turn}" in trace.body(exchange.request) for turn, exchange in enumerate(whole))

    done = project.orca("replay", "--json", "--worktree", code=None)
    if not trace.of(FsSnapshot):
        assert "no snapshot" in done.err and not whole
        return
    assert done.json["truncated"] or done.json["reproduced"], done
    assert done.json["unmatched"] == 0 and done.json["reused"] >= len(whole), done
    if whole:
        with open(f"{done.json['worktree']}/received.log") as again:
            replayed = again.read().splitlines()
        assert len(replayed) == len(whole) and replayed[: len(received)] == received[: len(replayed)]
