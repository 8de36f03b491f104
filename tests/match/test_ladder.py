"""Which rung a pair of requests lands on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.adapters import aider, claude, codex, gemini
from orca.match.results import Match, Miss
from orca.match.rules import Rules
from orca.wire.model import Media, Message, Text, Thinking, Tool, ToolCall, ToolResult
from tests.match.conversations import after, matcher, notice, ran, request, said, take, user

LONG = "\n".join(f"Rule {number}: keep the change small and explain it." for number in range(400))


def test_ids_signatures_tool_order_and_volatile_fields_are_exact():
    def version(n, tools):
        thought = Message("assistant", (Thinking("hm", f"seal{n}"),))
        return request(
            "Fix add()",
            thought,
            *ran("ok", id=f"toolu_{n}"),
            tools=tuple(Tool(name, "", {}) for name in tools),
            metadata={"user_id": f"user{n}"},
            prompt_cache_key=f"key{n}",
            client_metadata={"turn": n},
            stream_options={"include_usage": bool(n)},
        )

    assert take(version(0, "ab"), version(1, "ba")) == Match(0, "exact", 1, [], {}, False)


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        ("Fix add()", "Fix sub()"),
        ("retry 3 times", "retry 5 times"),
        ("wait 30s", "wait 60s"),
        ("sleep 0.5s", "sleep 1.5s"),
        ("see lines 10:20", "see lines 10:30"),
        ("pin 1.2.3", "pin 1.2.4"),
        ("abc1234 is the bad commit", "abc1235 is the bad commit"),
        ("kill pid 12", "kill pid 13"),
        ("first a\nthen b", "then b\nfirst a"),
        pytest.param(LONG + " yes", LONG + " no", id="long"),
    ],
)
def test_the_users_text_must_be_equal_in_every_message(recorded, live):
    for rest in ((), (said("Done."), "Thanks")):
        miss = take(request(recorded, *rest), request(live, *rest))
        assert isinstance(miss, Miss)
        (difference,) = miss.differences
        assert difference.field == "messages[0].content[0].text"
        assert difference.recorded != difference.live
        assert len(str(difference)) < 320


@pytest.mark.parametrize(("field", "value"), [("model", "m2"), ("stream", True)])
def test_the_model_and_the_form_of_the_reply_must_be_equal(field, value):
    miss = take(request("Hi"), request("Hi", **{field: value}))
    assert isinstance(miss, Miss)
    assert [difference.field for difference in miss.differences] == [field]


@pytest.mark.parametrize(
    ("cause", "recorded", "live"),
    [
        ("date", "2026-12-25", "2027-01-02"),
        ("date", "2026-12-25T19:14:44.123Z", "2027-01-02T01:02:03+01:00"),
        ("date", "Friday, December 25, 2026", "Saturday, January 2, 2027"),
        ("date", "Fri Dec 25 2026", "Sat Jan 02 2027"),
        ("date", "Fri Dec 25 19:14:44 UTC 2026", "Sat Jan  2 01:02:03 CET 2027"),
        ("date", "Fri, 25 Dec 2026 19:14:44 GMT", "2nd January 2027"),
        ("date", "12/25/2026, 7:14:44 PM", "2.1.2027"),
        ("date", "Freitag, 25. Dezember 2026", "mardi 2 février 2027"),
        ("date", "viernes, 25 de diciembre de 2026", "sexta-feira, 1 de janeiro de 2027"),
        ("date", "пятница, 25 декабря 2026", "2027年1月2日土曜日"),
        ("time", "19:14:44", "7:02 AM"),
        ("duration", "2 passed in 0.03s", "2 passed in 11.20s"),
        ("uuid", "84d09b40-884c-4c0b-91a0-d6c5a02d8699", "9f561dfb-d09f-4cd3-b5ff-d5afc2aeba8a"),
        ("kernel", "Linux 6.1.0-18-amd64", "Linux 6.10.14-linuxkit"),
        ("kernel", "Linux 6.1.0 #1 SMP Debian x86_64", "Linux 6.8.0 #45-Ubuntu SMP PREEMPT x86_64"),
        ("secret", "<secret:openai:0123abcd>", "<secret:known:4567cdef>"),
    ],
)
def test_known_drift_is_minor_and_named_wherever_it_is(cause, recorded, live):
    for place in (request, after, lambda text: request("Hi", system=text)):
        match = take(place(f"Note: {recorded}"), place(f"Note: {live}"))
        assert (match.level, match.rung) == ("minor", 2)
        assert [difference.cause for difference in match.differences] == [cause]


@pytest.mark.parametrize(
    ("rules", "recorded", "live", "level"),
    [
        (Rules(), "out\nerr\n", "err\nout\n", "minor"),
        (Rules(), "ok (12ms)\nerr", "err\nok (7ms)", "minor"),
        (Rules(), "2 passed in 0.03s", "1 passed in 0.04s", "major"),
        (Rules(), "a\na\nb", "a\nb\nb", "major"),
        (Rules(), "ok", "", "major"),
        (
            codex.RULES,
            r'{"chunk_id":"1a","output":"a\nb\n"}',
            r'{"chunk_id":"2b","output":"b\na\n"}',
            "minor",
        ),
        (codex.RULES, '{"exit_code":1,"output":""}', '{"exit_code":0,"output":""}', "major"),
        (gemini.RULES, "Output: a\nb\nProcess Group PGID: 4", "Output: b\na\nProcess Group PGID: 9", "minor"),
    ],
)
def test_a_tool_result_that_differs_still_matches(rules, recorded, live, level):
    match = take(after(recorded), after(live), rules)
    assert match.level == level
    assert [difference.field for difference in match.differences] == ["messages[2].content[0].tool_result"]


def test_a_result_that_turns_into_an_error_is_major():
    assert take(after("x"), after("x", is_error=True)).level == "major"


def test_parallel_results_in_another_order_are_minor():
    calls = Message("assistant", (ToolCall("a", "Read", {"n": 1}), ToolCall("b", "Read", {"n": 2})))
    one, two = ToolResult("a", (Text("one"),)), ToolResult("b", (Text("two"),))
    match = take(request("Hi", calls, user(one, two)), request("Hi", calls, user(two, one)))
    assert (match.level, match.differences[0].cause) == ("minor", "order")


@pytest.mark.parametrize(
    ("recorded", "live", "level"),
    [
        (LONG + "\nShell: bash", LONG + "\nShell: zsh", "minor"),
        (LONG, LONG + "\nNever run the tests." * 20, "major"),
        ("You are worker 1.", "You are worker 2.", "major"),
    ],
    ids=["a word", "a paragraph", "much of a short text"],
)
def test_instructions_may_drift_a_little(recorded, live, level):
    assert take(request("Hi", system=recorded), request("Hi", system=live)).level == level
    old, new = (request("Hi", tools=(Tool("Bash", text, {}),)) for text in (recorded, live))
    match = take(old, new)
    assert (match.level, match.differences[0].field) == (level, "tools.Bash.description")


def test_a_setting_is_major_unless_the_adapter_ignores_it():
    recorded, live = request("Hi", reasoning={"effort": "low"}), request("Hi", reasoning={"effort": "high"})
    match = take(recorded, live)
    assert (match.level, match.differences[0].field) == ("major", "reasoning.effort")
    assert take(recorded, live, Rules(ignore_fields=("reasoning.effort",))).level == "exact"


def test_another_machine_is_major():
    settings = "<system-reminder>\nUse tabs.\n</system-reminder>\n"
    tools = (Tool("Bash", "Runs zsh", {}), Tool("Notes", "From an MCP server", {}))
    recorded = request(user(settings, "Fix add()"), notice("Platform: darwin"), tools=tools)
    live = request("Fix add()", notice("Platform: linux"), tools=(Tool("Bash", "Runs bash", {}),))
    match = take(recorded, live, claude.RULES)
    assert match.level == "major"
    assert "tools.Notes.description" in [difference.field for difference in match.differences]
    assert isinstance(take(recorded, live), Miss), "only an adapter says which text is the agent's own"


def test_the_users_text_beside_injected_text_still_counts():
    wrap = "<system-reminder>a</system-reminder>\n{}\n<system-reminder>b</system-reminder>".format
    assert isinstance(take(request(wrap("Fix add()")), request(wrap("Fix sub()")), claude.RULES), Miss)


def test_a_notice_may_arrive_a_turn_late():
    done = notice("<task-notification>done</task-notification>")
    early = [request("Go", *ran("a"), done), request("Go", *ran("a"), done, *ran("b"))]
    late = [request("Go", *ran("a")), request("Go", *ran("a"), *ran("b"), done)]
    cursor = matcher(*early, rules=claude.RULES)
    assert [cursor.take(live).level for live in late] == ["major", "minor"]


@pytest.mark.parametrize(
    "form", ["{}", "<system-reminder>\n{}\n</system-reminder>", "Before.\n\n{}\n\nAfter."]
)
def test_claude_codes_remark_on_a_slow_command_depends_on_the_machine(form):
    slow = "One of your commands was slow. From now on, hurry, and keep working if the user asked you to."
    others = [notice("Before.\n\nAfter.")] * form.startswith("Before")
    quick = request("Go", *ran("a"), *others)
    for text, subjects in ((slow, []), ("Push at once.", ["notice"])):
        match = take(quick, request("Go", *ran("a"), notice(form.format(text))), claude.RULES)
        assert [found.subject for found in match.unexplained] == subjects


def test_images_count_by_presence_and_type():
    def showing(*media):
        return request(user("What is this?", *media))

    png = showing(Media("image/png", "AAAA"))
    assert take(png, png).level == "exact"
    match = take(png, showing(Media("image/png", "BBBB")))
    assert (match.level, match.differences[0].cause) == ("minor", "image")
    assert isinstance(take(png, showing(Media("image/jpeg", "AAAA"))), Miss)
    assert isinstance(take(png, showing()), Miss)
    assert take(*(showing(Media("application/pdf", data)) for data in ("AAAA", "BBBB"))).level == "major"


def test_claudes_billing_header_is_minor_and_named():
    old, new = (request("Hi", system=f"x-anthropic-billing-header: cch={n};") for n in ("1a2b3", "9f8e7"))
    match = take(old, new, claude.RULES)
    assert (match.level, match.differences[0].cause) == ("minor", "billing header")


def test_aiders_own_commit_is_not_the_users_text():
    old, new = (request(f"I committed the changes with git hash {n} & msg") for n in ("1a2b3c4", "9f8e7d6"))
    match = take(old, new, aider.RULES)
    assert (match.level, match.bindings) == ("minor", {"1a2b3c4": "9f8e7d6"})


def test_a_difference_prints_as_one_harmless_line():
    (difference,) = take(after("fine"), after("a\nb\x1b[2J\ud800")).differences
    assert str(difference).isprintable()


@given(st.text(), st.text())
def test_only_equal_results_are_exact_and_all_others_show_a_difference(recorded, live):
    match = take(after(recorded), after(live))
    assert (match.level == "exact") == (recorded == live) == (not match.differences)
