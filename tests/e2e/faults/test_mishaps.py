"""Small accidents: a closed stream, an error that was not read to its end, a damaged line."""

import os
import subprocess
import threading

import pytest

from orca.trace.events import ModelResponse
from tests.support.origin import fail, say
from tests.support.runs import record_program
from tests.support.schemas import check_trace
from tests.support.watch import running

pytestmark = pytest.mark.docker


def test_an_error_replays_as_itself_although_the_client_left_before_its_body(project):
    never = threading.Event()
    steps = iter([fail(429, late_body=never), fail(503, late_body=never), fail(418), say("At last.")])
    code = """
        for _ in range(3):
            connection = send("/v1/messages", question("One"))
            print(connection.getresponse().status)
            connection.close()
        print(ask("One"))
    """
    recorded = record_program(project, lambda ask: next(steps), code)
    assert [reply.abandoned for reply in project.trace().of(ModelResponse)][:2] == [True, True]
    assert recorded.out == "429\n503\n418\nAt last.\n"
    assert project.orca("replay").out.startswith(recorded.out)


def test_a_damaged_reply_is_named_before_anything_runs(project):
    record_program(project, say("Yes."), 'ask("One"), ask("Two"), ask("Three")')
    trace = project.trace()
    (trace.dir / ".DS_Store").write_text("stray")
    assert "stranger" not in project.orca("replay", "--no-trace").err
    seq, log = trace.of(ModelResponse)[1].seq, trace.dir / "events.jsonl"
    lines = log.read_text().splitlines(keepends=True)

    log.write_text("".join([*lines[:seq], lines[seq][:50] + "\n", *lines[seq + 1 :]]))
    assert f"events.jsonl line {seq + 1}: " in project.orca("replay", code=1).err
    log.write_text("".join(lines[:seq] + lines[seq + 1 :]))
    assert f"seq {seq} is missing" in project.orca("replay", code=1).err
    assert len(project.orca("list", "--json").json) == 1


def test_closed_streams_harm_nothing(project):
    def closed(*descriptors):
        return {"preexec_fn": lambda: [os.close(descriptor) for descriptor in descriptors]}

    project.orca("record", "--", "sh", "-c", "echo out; echo err >&2; exit 7", code=7, **closed(0, 1, 2))
    assert check_trace(project.trace().dir).exit_code == 7
    for command in ("list", "show"):
        assert project.orca(command, **closed(1)).err == ""


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT], ids=["stdout", "both"])
def test_a_recording_ends_quietly_when_its_reader_leaves(project, stderr):
    project.write({"README": "Hello"})
    project.commit()
    script = "git commit -q --allow-empty -m Work; while echo more; do sleep 0.1; done"
    with running(project, "record", "--", "sh", "-c", script, stderr=stderr) as process:
        assert any(line == "more\n" for line in process.stdout)
        process.stdout.close()
        assert process.wait(120) == 141
        said = process.stderr.read() if process.stderr else ""
    assert "error" not in said.lower() and "Traceback" not in said
    assert project.git("log", "-1", "--format=%s") == "Work\n"
    check_trace(project.trace().dir)
