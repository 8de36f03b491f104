import json

import pytest

from orca.wire.dialect import dialect_named
from orca.wire.model import Reply, Text, Thinking, ToolCall, Usage
from tests.wire.samples import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    INPUTS,
    RESPONSES,
    TEXT,
    chunk,
    reply_body,
    reply_events,
    stream_of,
)


def read(api, events):
    return dialect_named(api).parse_reply(200, stream_of(events).decode())


@pytest.mark.parametrize("api", APIS)
def test_streamed_and_whole_replies_agree(api):
    calls = (ToolCall(f"id{n}", "read", value) for n, value in enumerate(INPUTS))
    blocks = (Thinking("Hm", None if api == CHAT else "sig"), Text(TEXT), *calls)
    expected = Reply("served", blocks, "tool_use", Usage(10, 7, 90))
    assert read(api, reply_events(api)) == expected
    assert dialect_named(api).parse_reply(200, "\ufeff" + json.dumps(reply_body(api))) == expected


@pytest.mark.parametrize("api", APIS)
def test_a_cut_stream_keeps_what_came(api):
    reply = read(api, reply_events(api)[: -2 if api == CHAT else -1])
    assert (reply.complete, reply.stop_reason, reply.error) == (False, "unknown", None)
    assert Text(TEXT) in reply.blocks


@pytest.mark.parametrize("api", APIS)
def test_errors(api):
    dialect = dialect_named(api)
    body = dialect.error_body(429, "Slow \ud800").decode()
    assert dialect.parse_reply(429, body) == Reply("", (), "error", error="Slow \ud800")
    assert dialect.parse_reply(502, "<h1>Bad gateway</h1>").error == "<h1>Bad gateway</h1>"
    assert dialect.parse_reply(500, "").error == "HTTP 500"
    assert "malformed" in dialect.parse_reply(200, '{"ok": true}').error
    assert not dialect.parse_reply(200, "[" * 100_000).complete


def test_lone_surrogates_survive():
    body = 'data: {"choices": [{"delta": {"content": "\\ud83e"}}]}\n\ndata: [DONE]'
    assert dialect_named(CHAT).parse_reply(200, body).blocks == (Text("\ud83e"),)


def test_a_chat_server_with_one_index_for_all_calls_and_no_done():
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": ""}} for name in "ab"]
    events = [*(chunk(tool_calls=[call]) for call in calls), chunk("stop") | {"usage": {"prompt_tokens": 1}}]
    assert read(CHAT, events) == Reply(
        "served", (ToolCall("a", "a", {}), ToolCall("b", "b", {})), "tool_use", Usage(1)
    )


@pytest.mark.parametrize("kept", ["output_item.done", "completed"])
def test_a_responses_server_that_says_each_thing_once(kept):
    events = reply_events(RESPONSES)
    sparse = [
        {k: v for k, v in e.items() if k != "output_index"} for e in events[:-1] if e["type"].endswith(kept)
    ]
    assert read(RESPONSES, [*sparse, events[-1]]) == read(RESPONSES, events)


def test_an_anthropic_call_without_arguments():
    assert read(ANTHROPIC, reply_events(ANTHROPIC, arguments=[""])).blocks[-1] == ToolCall("id0", "read", {})


def test_gemini_calls_without_ids_are_numbered():
    body = {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "f"}}] * 2}, "finishReason": "STOP"}]
    }
    assert [call.id for call in read(GEMINI, [body]).blocks] == ["f#1", "f#2"]
