"""Which of many recordings answers, and what a miss says."""

import gc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.adapters import claude
from orca.match.matcher import Matcher
from orca.match.outline import SAID, Outline, model_blocks, opening_of
from orca.match.results import Miss
from orca.match.rules import Rules
from orca.wire.model import Media, Message, Opaque, Text, Thinking, ToolCall, ToolResult
from tests.match.conversations import after, matcher, ran, request, said


def test_retries_are_served_in_order_and_once_each():
    cursor = matcher(request("Hi"), request("Other"), request("Hi"))
    assert [cursor.take(request("Hi")).key for _ in range(2)] == [0, 2]
    miss = cursor.take(request("Hi"))
    assert miss.already_served
    assert "already served" in miss.reason
    assert cursor.remaining == [1]


def test_an_exact_match_far_ahead_beats_a_near_one_at_the_cursor():
    cursor = matcher(after("took 1.0s"), *(request(f"Job {n}") for n in range(50)), after("took 2.0s"))
    ahead, skipped = cursor.take(after("took 2.0s")), cursor.take(after("took 1.0s"))
    assert (ahead.key, ahead.level, ahead.reordered) == (51, "exact", False)
    assert (skipped.key, skipped.level, skipped.reordered) == (0, "exact", True)


@pytest.mark.parametrize("today", ["2026-12-25", "2027-01-02", "unknown"])
@pytest.mark.parametrize(
    "role", ["You are worker {}.", "Your ticket is 0000000{}-0000-0000-0000-000000000000."]
)
@given(order=st.just(range(7, -1, -1)) | st.permutations(range(8)))
def test_look_alikes_get_their_own_answers(role, today, order):
    def worker(number, date):
        return request("Review this", system=f"{role.format(number)}\nToday is {date}.")

    cursor = matcher(*(worker(number, "2026-12-25") for number in range(8)))
    assert [cursor.take(worker(number, today)).key for number in order] == list(order)


def test_a_repeat_does_not_take_a_look_alikes_answer():
    first, second = (request("Review this", system=f"You are worker {number}.") for number in (1, 2))
    cursor = matcher(first, second)
    cursor.take(first)
    miss = cursor.take(first)
    assert (miss.already_served, miss.nearest) == (True, 0)
    assert cursor.take(second).key == 1


def test_a_miss_names_the_nearest_recording_and_uses_nothing_up():
    cursor = matcher(request("Write a title", model="small"), request("Fix add() in calc.py"), after("ok"))
    miss = cursor.take(request("Fix sub() in calc.py"))
    assert (miss.nearest, miss.already_served, miss.unprompted) == (1, False, False)
    assert "differs from every" in miss.reason
    assert str(miss.differences[0]) == (
        'messages[0].content[0].text: recorded "Fix add() in calc.py", live "Fix sub() in calc.py"'
    )
    assert cursor.remaining == [0, 1, 2]


def test_a_conversation_that_runs_past_the_recording_misses():
    miss = matcher(request("Fix add()")).take(after("ok"))
    assert (miss.nearest, miss.differences[0].recorded) == (0, "")
    assert "a call of Bash" in miss.differences[0].live


def test_a_turn_with_only_a_notice_is_marked():
    late = request("Go", said("Done."), "<task-notification>finished</task-notification>")
    assert matcher(request("Go"), rules=claude.RULES).take(late).unprompted


def test_an_empty_recording_misses():
    assert matcher().take(request("Hi")) == Miss("the recording holds no model request", None, [])


def turns(count, seconds):
    history = [message for n in range(count) for message in ran(f"step {n} took {seconds}s", id=f"c{n}")]
    return request("Go", *history)


def test_the_newest_difference_is_shown_first():
    cursor = matcher(*(turns(count, 1.5) for count in range(30)))
    for count in range(30):
        match = cursor.take(turns(count, 2.5))
    assert "step 28" in match.differences[0].live
    assert len(match.differences) == 8


@pytest.mark.parametrize(("seconds", "reads"), [(1.5, 1), (2.5, 2.1)])
def test_a_long_run_reads_each_recording_a_fixed_number_of_times_and_keeps_few(seconds, reads):
    class Held(str):
        """A string that a weak reference can watch."""

    loaded = []

    def load(key):
        prompt = Held("Go")
        loaded.append(weakref.ref(prompt))
        return request(prompt, *turns(key, 1.5).messages[1:])

    cursor = Matcher(range(60), load, Rules())
    assert not loaded
    assert [cursor.take(turns(count, seconds)).key for count in range(60)] == list(range(60))
    gc.collect()
    assert len(loaded) <= 60 * reads
    assert sum(reference() is not None for reference in loaded) <= 2


@pytest.mark.parametrize(
    ("live", "most"),
    [
        (request(*turns(50, 1.5).messages[:-1], ran("other", id="c49")[1]), 2),
        (request("Else", *turns(50, 1.5).messages[1:]), 25),
    ],
)
def test_a_late_difference_reads_few_recordings_and_gets_the_same_answer(live, most):
    recorded, loaded = [turns(count, 1.5) for count in range(60)], []
    sizes = dict(enumerate(map(model_blocks, recorded)))
    cursor = Matcher(range(60), lambda key: loaded.append(key) or recorded[key], Rules(), sizes=sizes)
    assert cursor.take(live) == matcher(*recorded).take(live)
    assert len(loaded) <= most


def test_an_early_difference_reads_no_more_of_a_long_run_than_of_a_short_one():
    def reads(count):
        loaded = []
        lengths = {key: 1 + 2 * key for key in range(count)}
        cursor = Matcher(
            range(count), lambda key: loaded.append(key) or turns(key, 1.5), Rules(), lengths=lengths
        )
        assert [cursor.take(turns(key, 2.5)).level for key in (0, 1)] == ["exact", "minor"]
        return loaded

    assert reads(500) == reads(5)


BLOCKS = [
    *(Text("hello"), Text("<note>injected</note>"), Thinking("hm"), Media("image/png", "AAAA")),
    *(ToolCall("1", "Bash", {}), ToolResult("1", (Text("out"),)), Opaque("fields", {}), Opaque("search", {})),
]
MESSAGES = st.builds(
    Message, st.sampled_from(["user", "assistant", "system"]), st.lists(st.sampled_from(BLOCKS)).map(tuple)
)


@given(st.lists(MESSAGES, max_size=5))
def test_the_shortcuts_agree_with_the_whole_outline(messages):
    rules, asked = Rules(harness=(("<note>", "</note>"),)), request(*messages)
    outline = Outline(asked, rules)
    labels = [part.label for part in outline.conversation]
    assert model_blocks(asked) == labels.count(SAID) + labels.count("a call of Bash")
    assert opening_of(asked, rules) == outline.opening
