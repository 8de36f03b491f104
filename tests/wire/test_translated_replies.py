import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.wire.dialect import dialect_named
from orca.wire.model import Reply, Text, ToolCall, Usage
from tests.wire.samples import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    INPUTS,
    MODELS,
    PAIRS,
    RESPONSES,
    TEXT,
    carry,
    chunk,
    reply_body,
    reply_events,
    stream_of,
    translation,
)

BLOCKS = (Text(TEXT), *(ToolCall(f"id{n}", "read", value) for n, value in enumerate(INPUTS)))


def received(client, data, status=200):
    return dialect_named(client).parse_reply(status, data.decode())


def expected(target):
    return Reply(MODELS[target], BLOCKS, "tool_use", Usage(10, 7, 90))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_one_byte_per_chunk(client, target, newline):
    translated = translation(client, target)
    data = carry(translated, *(bytes([byte]) for byte in stream_of(reply_events(target), newline)))
    assert received(client, data) == expected(target)
    assert translated.dropped == ["reasoning in the reply"]


@given(st.sampled_from(PAIRS), st.lists(st.integers(0, 3000)).map(sorted), st.booleans(), st.booleans())
def test_any_chunking_of_a_stream_or_a_document(pair, cuts, stream, document):
    client, target = pair
    data = json.dumps(reply_body(target)).encode() if document else stream_of(reply_events(target))
    chunks = (data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    output = carry(translation(client, target, stream=stream), *chunks)
    assert output.startswith(b"{") != stream
    assert received(client, output) == expected(target)


@given(st.sampled_from(PAIRS), st.integers(0, 999), st.booleans())
def test_a_cut_reply_ends_in_an_error(pair, thousandths, stream):
    client, target = pair
    data = stream_of(reply_events(target)).removesuffix(b"data: [DONE]\n\n").rstrip()
    translated = translation(client, target, stream=stream)
    output = carry(translated, data[: len(data) * thousandths // 1000])
    assert translated.status == (200 if stream else 502)
    assert "before it was complete" in received(client, output, translated.status).error
    assert not any(
        end in output for end in (b"message_stop", b"[DONE]", b"response.completed", b"finishReason")
    )


@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_text_is_passed_on_as_it_arrives(client, target):
    events = reply_events(target)
    first = next(n for n, event in enumerate(events) if "Look" in json.dumps(event))
    translated = translation(client, target)
    assert translated.start(200) == "text/event-stream"
    assert received(client, translated.feed(stream_of(events[: first + 1]))).blocks == (Text(TEXT[:7]),)


def test_half_a_call_is_never_marked_done():
    events = reply_events(RESPONSES)
    failed = events[-1]["response"] | {"error": {"message": "Overloaded"}}
    data = stream_of([*events[:-4], {"type": "response.failed", "response": failed}])
    output = carry(translation(ANTHROPIC, RESPONSES), data)
    assert output.count(b"event: content_block_stop") == 1
    assert received(ANTHROPIC, output).error == "Overloaded"


def test_a_long_think_keeps_the_client_awake():
    translated = translation(ANTHROPIC, CHAT)
    translated.start(200)
    assert b"event: ping" in translated.feed(stream_of([chunk(reasoning_content="Hm")] * 100))


@pytest.mark.parametrize("target", [ANTHROPIC, CHAT, GEMINI])
def test_a_free_form_tool_goes_out_as_a_function_and_comes_back(target):
    code = 'text(await tools.run({cmd: "echo 北🦀"}))\n'
    tool = {
        "type": "custom",
        "name": "exec",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: JS"},
    }
    items = [
        {"type": "additional_tools", "tools": [{"type": "namespace", "name": "code", "tools": [tool]}]},
        {"role": "user", "content": "Go"},
        {"type": "custom_tool_call", "call_id": "c", "namespace": "code", "name": "exec", "input": "1+1"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "2"},
    ]
    translated = translation(RESPONSES, target, {"input": items})
    asked = dialect_named(target).parse_request(translated.path, translated.body)
    assert asked.tools[0].schema["required"] == ["input"] and "start: JS" in asked.tools[0].description
    assert asked.messages[1].blocks[-1] == ToolCall("c", "code__exec", {"input": "1+1"})
    output = carry(translated, stream_of(reply_events(target, "code__exec", [json.dumps({"input": code})])))
    assert received(RESPONSES, output).blocks[-1] == ToolCall("id0", "exec", code, True, "code")


def test_an_id_that_the_history_holds_is_not_given_out_again():
    call = {"index": 0, "id": "c1", "function": {"name": "read"}}
    output = carry(
        translation(ANTHROPIC, CHAT), stream_of([chunk("tool_calls", tool_calls=[call]), "[DONE]"])
    )
    [made] = received(ANTHROPIC, output).blocks
    assert made.id not in ("c1", "c2") and made.input == {}


@pytest.mark.parametrize(
    ("finish", "reason"), [("stop", "end_turn"), ("length", "max_tokens"), ("content_filter", "error")]
)
@pytest.mark.parametrize("client", APIS)
def test_stop_reasons(client, finish, reason):
    output = carry(translation(client, CHAT), stream_of([chunk(finish, content="Hi"), "[DONE]"]))
    reply = received(client, output)
    assert (reply.stop_reason, reply.blocks, reply.error) == (reason, (Text("Hi"),), None)


def test_usage_is_known_even_where_the_client_gets_none():
    translated = translation(CHAT, ANTHROPIC, stream_options=None)
    assert received(CHAT, carry(translated, stream_of(reply_events(ANTHROPIC)))).usage is None
    assert translated.reply.usage == Usage(10, 7, 90)


@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_an_error_status_changes_envelope(client, target):
    translated = translation(client, target)
    assert translated.start(429) == "application/json"
    output = translated.feed(dialect_named(target).error_body(429, "Slow down")) + translated.finish()
    assert (translated.status, output) == (429, dialect_named(client).error_body(429, "Slow down"))
