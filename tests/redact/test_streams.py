"""Streams: a secret is found however its deltas are cut, and clients still read the result."""

import json
import os

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.redact.keyfilter import KeyFilter
from orca.redact.placeholder import placeholders
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from tests.redact.samples import DELTAS, KEY, PASSWORD, PEM, RANDOM, cut, events_of, joined, sse

TEXTS = [f"use {KEY} and {PASSWORD}.", json.dumps({"id": RANDOM, "content": f"{PASSWORD}\n{PEM}"})]


def knowing():
    redactor = Redactor()
    redactor.know(PASSWORD)
    return redactor


def interleaved(kind, texts, draw):
    events, rest = [], dict(enumerate(texts))
    while rest:
        n, size = draw.choice(list(rest)), draw.randint(0, 14)
        events.append(DELTAS[kind][0](n, rest[n][:size]))
        rest[n] = rest[n][size:]
        if not rest[n]:
            del rest[n]
    return sse(events)


@pytest.mark.parametrize("kind", DELTAS)
@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_split_anywhere_and_interleaved(kind, draw):
    redactor = knowing()
    stream = interleaved(kind, TEXTS, draw)
    redacted = redactor.body(stream)
    assert joined(kind, redacted) == dict(enumerate(map(redactor.text, TEXTS)))
    assert len(placeholders(redacted)) == 11
    assert redactor.body(redacted) == redacted
    restored = joined(kind, restore(redacted, redactor.values).text)
    assert (restored[0], json.loads(restored[1])) == (TEXTS[0], json.loads(TEXTS[1]))


@pytest.mark.parametrize("kind", DELTAS)
@settings(max_examples=10)
@given(st.randoms(use_true_random=True))
def test_restore_finds_ids_and_placeholders_that_are_split(kind, draw):
    name = "<secret:known:0123abcd>"
    stream = interleaved(kind, ["see task a1b2c3d4e5", json.dumps({"k": name})], draw)
    restored = restore(stream, {"a1b2c3d4e5": "f6", name: 'x"y'})
    assert joined(kind, restored.text) == {0: "see task f6", 1: json.dumps({"k": 'x"y'})}
    assert restore(stream, {}) == (stream, [name])


@pytest.mark.parametrize("kind", ["anthropic tool", "chat tool", "responses text", "gemini"])
def test_a_stream_cut_at_any_byte_keeps_no_more_than_a_keys_start(kind):
    secret = "sk-" + "".join(letter * 5 for letter in "QWZXKJ")
    stream = sse(DELTAS[kind][0](1, piece) for piece in cut(json.dumps({"k": secret}), 10))
    redactor = Redactor()
    for end in range(len(stream)):
        assert "XX" not in redactor.body(stream[:end])


def test_a_stream_that_ends_inside_a_known_value():
    redactor = Redactor()
    redactor.know("correct horse battery staple")
    stream = sse(DELTAS["chat text"][0](0, piece) for piece in cut("say correct horse battery st", 3))
    (text,) = joined("chat text", redactor.body(stream)).values()
    assert text == f"say {placeholders(text)[0]}"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_framing_and_other_events_stay_byte_for_byte(newline):
    stream = (
        '\ufeff: ping\n\ndata:{"delta" : {"text":"caf\\u00e9 "}}\n\n'
        'id: 7\ndata: {"delta":\ndata: {"text": "%s"}}\n\n'
        'data: {"delta": {"text": "%s!"}}\n\ndata: [DONE]\n\n'
    ).replace("\n", newline)
    redactor = Redactor()
    assert redactor.body(stream % (KEY[:9], KEY[9:])) == stream % (redactor.text(KEY), "")
    assert redactor.body(stream) is stream


def test_geminis_array_and_its_missing_zero():
    redactor = Redactor()
    chunks = [DELTAS["gemini"][0](0, piece) for piece in cut(KEY, 9)]
    del chunks[1]["candidates"][0]["index"]
    redacted = json.loads(redactor.body(json.dumps(chunks, indent=1)))
    assert "".join(
        chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in redacted
    ) == redactor.text(KEY)


def test_the_text_repeated_at_the_end_is_not_one_more_fragment():
    redactor = Redactor()
    events = [DELTAS["responses text"][0](0, piece) for piece in cut(KEY, 9)]
    done = {"type": "response.output_text.done", "output_index": 0, "text": KEY}
    *deltas, done = events_of(redactor.body(sse([*events, done])))
    assert "".join(event["delta"] for event in deltas) == done["text"] == redactor.text(KEY)


def serving(stream):
    reply = httpx2.Response(200, text=stream, headers={"content-type": "text/event-stream"})
    return {"api_key": "none", "http_client": httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))}


ARGUMENTS = {"command": f"echo {KEY} '{PASSWORD}'"}


def test_the_anthropic_sdk_reads_a_redacted_stream():
    redactor = knowing()
    usage = {"input_tokens": 1, "output_tokens": 1}
    block = {"type": "tool_use", "id": RANDOM, "name": "sh", "input": {}}
    events = [
        {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *(DELTAS["anthropic tool"][0](0, piece) for piece in cut(json.dumps(ARGUMENTS), 3)),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    client = anthropic.Anthropic(**serving(redactor.body(sse(events))))
    with client.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
        (call,) = stream.get_final_message().content
    assert (call.id, call.input) == (RANDOM, redactor.json(ARGUMENTS))


def test_the_openai_sdk_reads_a_redacted_stream():
    redactor = knowing()
    events = [DELTAS["chat tool"][0](0, piece) for piece in cut(json.dumps(ARGUMENTS), 3)]
    events[0]["choices"][0]["delta"]["tool_calls"][0] |= {"id": RANDOM, "type": "function"}
    events = [event | {"id": "c", "object": "chat.completion.chunk"} for event in events]
    client = openai.OpenAI(**serving(redactor.body(sse(events))))
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.id, json.loads(call.function.arguments)) == (RANDOM, redactor.json(ARGUMENTS))


@given(st.lists(st.text("ab", min_size=1, max_size=5), max_size=3), st.lists(st.text("ab ", max_size=6)))
def test_the_key_filter_gives_the_same_bytes_however_they_arrive(keys, chunks):
    keys, chunks = [key.upper() for key in keys], [chunk.upper().encode() for chunk in chunks]
    keyfilter = KeyFilter(keys)
    piecemeal = b"".join(map(keyfilter.feed, chunks)) + keyfilter.finish()
    assert piecemeal == keyfilter.feed(b"".join(chunks)) + keyfilter.finish()
    assert not any(key.encode() in piecemeal for key in keys)
    assert keys or piecemeal == b"".join(chunks)


def test_the_key_filter_holds_back_only_a_possible_start():
    keyfilter = KeyFilter(["sk-real/key", ""])
    assert keyfilter.feed(b"data: {}\n\n") == b"data: {}\n\n"
    assert keyfilter.feed(b"a sk-re") == b"a "
    assert keyfilter.feed(b"d sk-") == b"sk-red "
    assert keyfilter.finish() == b"sk-"
    for spelling in (b"sk-real/key", b"sk-real\\/key", b"sk-real%2Fkey"):
        passed = os.fsdecode(keyfilter.feed(spelling))
        assert placeholders(passed) == [passed]
