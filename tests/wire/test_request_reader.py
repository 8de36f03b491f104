"""Requests that are read in a row give what each gives alone, and only their new messages are parsed."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.base.openings import UNSETTLED
from orca.match.outline import MessageFold, Outline
from orca.match.rules import Rules
from orca.wire.dialect import dialect_named
from orca.wire.requests import RequestReader
from tests.wire.samples import ANTHROPIC, CHAT, RESPONSES, request_body

FIELDS = {ANTHROPIC: "messages", CHAT: "messages", RESPONSES: "input"}
EXTRA = {
    ANTHROPIC: [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "t", "input": {"n": n}}]}
        for n in (1, True)
    ],
    CHAT: [{"role": "assistant", "content": "Done"}],
    RESPONSES: [
        {"type": "shell_call", "call_id": "s", "environment": {"type": "container"}},
        {"type": "shell_call_output", "call_id": "s", "output": "hosted, if its call came before"},
        {"type": "additional_tools", "tools": [{"type": "web_search"}]},
    ],
}
NOTICES = [{"role": "system", "content": "Be quick"}, {"role": "user", "content": "Go <note>now</note>"}]
RULES = Rules(harness=(("<note>", "</note>"),))
SPOILED = (
    lambda body, field: body[:-1] + f', "{field}": [{{"role": "user", "content": "instead"}}]}}',
    lambda body, field: "} {".join(body.rsplit("}, {", 1)),
    lambda body, field: body.replace("}, {", "},\f{", 1),
    lambda body, field: body[: len(body) * 3 // 4],
    lambda body, field: f"[{body}]",
)


def outcome(read):
    try:
        return read()
    except ValueError:
        return None


def parts(outline):
    return outline.conversation, outline.setup, outline.notices, outline.call_ids, outline.unprompted


@pytest.mark.parametrize("api", FIELDS)
@settings(max_examples=60, derandomize=True, deadline=None)
@given(data=st.data())
def test_requests_in_a_row_equal_fresh_parses(api, data):
    dialect, field, sample = dialect_named(api), FIELDS[api], request_body(api)
    items = st.lists(st.sampled_from([*sample[field], *EXTRA[api], *NOTICES]), min_size=1, max_size=7)
    reader, fold, threads = RequestReader(), MessageFold(UNSETTLED + 1), [[], []]
    for _ in range(10):
        thread = data.draw(st.sampled_from(threads))
        thread[max(len(thread) - data.draw(st.sampled_from([0, 0, 0, 1, 6])), 0) :] = data.draw(items)
        body = json.dumps(sample | {field: thread})
        if spoil := data.draw(st.sampled_from([*[None] * 10, *SPOILED])):
            body = spoil(body, field)

        fresh = outcome(lambda body=body: (whole := json.loads(body), dialect.parse_request("", whole)))
        found = outcome(lambda body=body: reader.read(dialect, "", body))

        assert repr(found) == repr(fresh)  # unlike ==, this tells 1 from true
        if fresh:
            assert parts(Outline(found[1], RULES, fold)) == parts(Outline(fresh[1], RULES))


@pytest.mark.parametrize("api", FIELDS)
def test_only_the_last_messages_are_read_again(api):
    dialect, field, sample = dialect_named(api), FIELDS[api], request_body(api)
    reader, fold = RequestReader(), MessageFold(UNSETTLED + 1)
    bodies = (json.dumps(sample | {field: sample[field] * turns}) for turns in (20, 21))
    earlier, later = (Outline(reader.read(dialect, "", body)[1], RULES, fold) for body in bodies)
    anew = [old for old, new in zip(earlier.conversation, later.conversation, strict=False) if old is not new]
    assert len(earlier.conversation) > 100
    assert len(anew) < 20


@pytest.mark.parametrize("padding", [" ", " " * 40])
def test_space_after_the_known_messages_changes_nothing(padding):
    dialect, reader = dialect_named(CHAT), RequestReader()
    said = [json.dumps({"role": "user", "content": f"message {number}"}) for number in range(14)]
    for length in (8, 12, 14):
        items = ",".join(said[:length]).replace(said[4], padding * (length > 8) + said[4])
        body = f'{{"messages":[{items}]}}'
        assert reader.read(dialect, "", body)[0] == json.loads(body)


def test_long_messages_that_count_against_no_limit_are_not_kept():
    dialect, reader, size = dialect_named(CHAT), RequestReader(), 4 << 20
    tracemalloc.start()
    try:
        for thread in range(8):
            said = [{"role": "user", "content": f"{thread} {number}"} for number in range(8)]
            long = [{"role": "user", "content": "x" * size}, *said]
            reader.read(dialect, "", json.dumps({"messages": said}))
            # Of two lists with one name the last counts, and the first is the one that was read before.
            reader.read(dialect, "", f'{{"messages": {json.dumps(said)}, "messages": {json.dumps(long)}}}')
        del long
        assert tracemalloc.get_traced_memory()[0] < size
    finally:
        tracemalloc.stop()


def test_the_same_body_is_read_anew_for_another_api():
    reader, body = RequestReader(), json.dumps({"messages": request_body(ANTHROPIC)["messages"] * 5})
    for dialect in map(dialect_named, (ANTHROPIC, CHAT)):
        assert reader.read(dialect, "", body)[1] == dialect.parse_request("", json.loads(body))
