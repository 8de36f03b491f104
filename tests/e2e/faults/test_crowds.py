"""Many runs in one project, and many streams in one run."""

import json
import threading
from contextlib import ExitStack

import pytest

from orca.trace.events import ModelResponse
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import program, record_program
from tests.support.schemas import check_trace
from tests.support.watch import finished, running

pytestmark = pytest.mark.docker


@pytest.mark.parametrize("count", [3, pytest.param(8, marks=pytest.mark.slow)])
def test_several_recordings_at_once_in_one_project(project, count):
    together = threading.Barrier(count, timeout=300)

    def script(ask):
        together.wait()
        return say(f"Hello, {ask.last_text}")

    command = program(
        project, 'import sys\nfor _ in range(3):\n    assert ask(sys.argv[1]) == f"Hello, {sys.argv[1]}"'
    )
    project.commit()
    with ScriptedOrigin(script) as origin, ExitStack() as stack:
        project.use(origin)
        processes = [
            stack.enter_context(running(project, "record", "--json", *command, f"agent {n}"))
            for n in range(count)
        ]
        results = [finished(process) for process in processes]
    assert [done.code for done in results] == [0] * count, results
    assert project.git("status", "--porcelain") == ""
    for number, done in enumerate(results):
        trace = project.trace(done.json["runId"])
        check_trace(trace.dir)
        assert [f"agent {number}" in trace.body(reply) for reply in trace.of(ModelResponse)] == [True] * 3
        project.replayed(trace.run_id)


def test_a_slow_reader_holds_up_none_of_64_streams(project):
    together = threading.Barrier(64, timeout=300)

    def script(ask):
        together.wait()
        # The slow reader's reply is more than all the buffers on its way can hold.
        return (
            say("long text " * 3_000_000, delta=50_000) if ask.last_text == "0" else say(ask.last_text * 99)
        )

    code = """
        slow, *others = [send("/v1/messages", question(str(n), stream=True)) for n in range(64)]
        unread = slow.getresponse()
        got = [words(call.getresponse().read()) for call in others]
        json.dump([len(words(unread.read())), *got], open("got.json", "w"))
    """
    record_program(project, script, code, "--timeout", "300")
    assert json.loads((project.dir / "got.json").read_text()) == [
        30_000_000,
        *(str(n) * 99 for n in range(1, 64)),
    ]
    trace = project.trace()
    assert len(trace.body(trace.of(ModelResponse)[-1])) > 30_000_000
    assert project.replayed("last", "--timeout", "300")["reused"] == 64
