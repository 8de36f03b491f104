"""Where a run goes live, and the order in which recorded replies go out."""

import asyncio
import json

import pytest

from orca import OrcaError
from orca.match.results import Match, Miss
from orca.match.rules import Rules
from orca.replay import pace as pacing
from orca.replay.cursor import Cursor
from orca.replay.pace import Pace
from orca.run.fork import fork_point
from orca.trace.reader import Trace
from orca.wire.dialect import dialect_named
from tests.trace.runs import finish, start


def body(text, model="main"):
    return {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": text}]}


def asking(text):
    return dialect_named("anthropic").parse_request("/v1/messages", body(text))


class Script:
    """Writes a trace one event at a time."""

    def __init__(self, folder):
        self.writer = start(folder)

    def ask(self, text, model="main", **attrs):
        attrs |= {"model": model, "dialect": "anthropic", "path": "/v1/messages", "messages": len(text)}
        return self.add("model.request", attrs=attrs, body=json.dumps(body(text, model)))

    def answer(self, seq, status=200):
        return self.add("model.response", attrs={"status": status}, causes=[seq], body="{}")

    def exchange(self, text, status=200, **attrs):
        self.answer(seq := self.ask(text, **attrs), status)
        return seq

    def snapshot(self, digit, **attrs):
        return self.add("fs.snapshot", attrs={"tree": digit * 40, **attrs})

    def add(self, type, **fields):
        return self.writer.append(type, "orca", turn=self.writer.count, **fields)

    def trace(self):
        return Trace(finish(self.writer))


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


def test_a_fork_is_served_its_prefix_and_then_nothing(script):
    first, second = script.exchange("first"), script.exchange("second")
    cursor = Cursor(script.trace(), Rules(), stop=second - 1)
    assert isinstance(cursor.take(asking("unheard of"), False), Miss) and not cursor.went_live
    assert cursor.take(asking("first"), False).key == first
    assert cursor.take(asking("second"), False) is None and cursor.went_live


def test_side_calls_and_failed_calls_do_not_hold_a_fork_back(script):
    script.exchange("title", side=True)
    last = script.exchange("busy", 529)
    cursor = Cursor(script.trace(), Rules(), stop=last)
    assert isinstance(cursor.take(asking("another title"), True), Miss) and not cursor.went_live
    assert isinstance(cursor.take(asking("title"), True), Match)
    assert cursor.take(asking("anything"), False) is None and cursor.went_live


def test_a_replay_never_goes_live_and_serves_each_exchange_once(script):
    script.exchange("first")
    cursor = Cursor(script.trace(), Rules())
    answers = [
        cursor.take(asking(text), side) for text, side in [("first", False), ("first", False), ("x", True)]
    ]
    assert list(map(type, answers)) == [Match, Miss, Miss] and not cursor.went_live


def test_a_fork_point_snaps_back_aloud_and_must_reach_the_main_model(script):
    first = script.snapshot("a")
    script.exchange("the long first question")
    second = script.snapshot("b", unsettled=True)
    asked = script.exchange("the long second question")
    third = script.snapshot("c")
    script.exchange("commit", model="small")
    trace, said = script.trace(), []
    assert (fork_point(trace, None, said.append).seq, said) == (first, [])
    point = fork_point(trace, asked, said.append)
    assert (point.seq, point.tree, point.settled, said[0].event) == (second, "b" * 40, False, "fork.snapped")
    with pytest.raises(OrcaError, match="would never ask") as refusal:
        fork_point(trace, third, said.append)
    assert refusal.value.hint.endswith(f"--from {second}")


async def waits(turn):
    """Whether a task is still blocked once the loop has nothing else to do."""
    for _ in range(10):
        await asyncio.sleep(0)
    return not turn.done()


async def test_a_reply_waits_for_an_exchange_that_overlapped_it(script, monkeypatch):
    monkeypatch.setattr(pacing, "GRACE", 600)
    slow_seq = script.ask("slow")
    script.exchange("quick")
    reply = script.answer(slow_seq)
    trace = script.trace()
    (slow, quick), pace = trace.exchanges(), Pace(trace, str)
    pace.asked(slow)
    turn = asyncio.ensure_future(pace.turn_of(reply))
    pace.asked(quick)
    assert await waits(turn)
    pace.answered(quick)
    assert not await waits(turn)


async def test_a_reply_waits_for_a_background_job_but_not_for_ever(script, monkeypatch):
    monkeypatch.setattr(pacing, "GRACE", 600)
    job = script.add("shell.exec", attrs={"argv": ["sh", "-c", "make"], "command": "make"})
    asked = script.ask("meanwhile")
    script.add("shell.result", attrs={"exit_code": 0}, causes=[job])
    reply = script.answer(asked)
    trace = script.trace()
    pace = Pace(trace, str)
    turn = asyncio.ensure_future(pace.turn_of(reply))
    pace.shell_ended("another")
    assert await waits(turn)
    pace.shell_ended("make")
    assert not await waits(turn)
    monkeypatch.setattr(pacing, "GRACE", 0)
    await Pace(trace, str).turn_of(reply)


async def test_replies_in_a_plain_sequence_never_wait(script):
    script.exchange("first")
    last = script.exchange("second")
    assert not await waits(asyncio.ensure_future(Pace(script.trace(), str).turn_of(last + 1)))
