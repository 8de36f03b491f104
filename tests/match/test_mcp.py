"""Which recorded call answers a live one."""

import json

import pytest

from orca.match.mcp import Frame, McpMatcher
from orca.match.results import Miss
from orca.redact.redactor import Redactor
from orca.wire.jsonrpc import RpcMessage, parse

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def ask(id, tool="add", meta=None, **arguments):
    return RpcMessage.of(
        id=id, method="tools/call", params={"name": tool, "arguments": arguments, "_meta": meta}
    )


def player(*calls, causes=True):
    """Each request, and then a response that holds its position."""
    frames = []
    for number, call in enumerate(calls):
        response = RpcMessage.of(id=call.id, result={"n": number})
        frames += [
            Frame(2 * number + 1, True, call),
            Frame(2 * number + 2, False, response, (causes and 2 * number + 1) or None),
        ]
    return McpMatcher(frames, Redactor())


def answer(found):
    return found.call.replies[-1].message.data["result"]["n"]


@pytest.mark.parametrize("causes", [True, False])
def test_calls_are_served_once_each_in_any_order(causes):
    recorded = player(ask(1, text="a"), ask(2, text="b"), ask(3, text="a"), causes=causes)
    assert [answer(recorded.take(ask("x", text=text), {})) for text in "baa"] == [1, 0, 2]
    assert recorded.take(ask(9, text="a"), {}).already_served


def test_ids_meta_and_the_order_of_keys_do_not_count():
    recorded = player(ask(1, meta={"progressToken": 1}, a=1, b=2))
    assert answer(recorded.take(ask(7, meta={"progressToken": 7}, b=2, a=1), {})) == 0


@pytest.mark.parametrize("live", [{"n": 2}, {"n": "1"}, {"n": True}, {}, {"n": 1, "more": None}])
def test_any_other_argument_is_a_miss(live):
    miss = player(ask(1, n=1)).take(ask(1, **live), {})
    assert (miss.reason, miss.nearest) == ("the recording has other arguments", 1)


def test_another_tool_never_gets_an_answer_by_method_alone():
    assert player(ask(1, "add")).take(ask(1, "delete"), {}).nearest is None


def test_a_listing_may_repeat_and_gives_the_latest_answer():
    listing = RpcMessage.of(id=1, method="tools/list")
    recorded = player(listing, listing)
    assert [answer(recorded.take(listing, {})) for _ in range(3)] == [0, 1, 1]


def test_a_redacted_argument_matches_only_a_secret_and_only_its_own_once_known():
    placeholder = Redactor().text(SECRET)
    assert player(ask(1, key=placeholder)).take(ask(1, key=SECRET), {}).pairs == {placeholder: SECRET}
    assert player(ask(1, key=placeholder)).take(ask(1, key=SECRET), {placeholder: SECRET}).pairs == {}
    assert isinstance(player(ask(1, key=placeholder)).take(ask(1, key="plain"), {}), Miss)
    miss = player(ask(1, key=placeholder)).take(ask(1, key=SECRET), {placeholder: SECRET[:-1] + "x"})
    assert SECRET not in str(miss.differences[0])


@pytest.mark.parametrize("fell_back", [True, False])
def test_a_slow_probe_leads_to_the_handshake_that_worked(fell_back):
    probe, greeting = RpcMessage.of(id=1, method="server/discover"), RpcMessage.of(id=2, method="initialize")
    offered = RpcMessage.of(id=1, result={"supportedVersions": ["2026-07-28"]})
    greeted = RpcMessage.of(id=2, **{"result" if fell_back else "error": {"some": "thing"}})
    frames = [
        Frame(1, True, probe),
        Frame(2, True, greeting),
        Frame(3, False, offered, 1),
        Frame(4, False, greeted, 2),
    ]
    recorded = McpMatcher(frames, Redactor())
    assert isinstance(recorded.take(probe, {}), Miss) == fell_back
    assert recorded.versions == (None if fell_back else ["2026-07-28"])


def test_a_response_that_came_after_the_agent_gave_up_is_not_served():
    cancel = RpcMessage.of(method="notifications/cancelled", params={"requestId": 1})
    frames = [
        Frame(1, True, ask(1)),
        Frame(2, True, cancel),
        Frame(3, False, RpcMessage.of(id=1, result={}), 2),
    ]
    recorded = McpMatcher(frames, Redactor())
    assert not recorded.take(ask(1), {}).call.replies and not recorded.take(cancel, {}).call.replies


@pytest.mark.parametrize(
    "junk", ["", "Starting...", "[1]", "null", '{"level": "info"}', "[" * 100_000, b"\xff"], ids=range(7)
)
def test_what_is_no_message_parses_to_nothing(junk):
    assert parse(junk) == []


def test_a_batch_is_its_messages_and_each_is_one_line():
    messages = [ask(1, text="a\nb").data, ask(2).data]
    for body, expected in ((messages, messages), (messages[0], messages[:1])):
        parsed = parse(json.dumps(body, indent=2))
        assert [json.loads(m.text) for m in parsed] == expected and not any("\n" in m.text for m in parsed)
