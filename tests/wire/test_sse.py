import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.wire.sse import SseDecoder, SseEvent, is_stream

LINES = [
    "\ufeffevent: a",
    ": note",
    "data: 北🦀",
    "data:  two\u2028",
    "id: 1",
    "",
    "",
    "data",
    "",
    "data:x",
    "",
    "",
]
EVENTS = [SseEvent("a", "北🦀\n two\u2028"), SseEvent("message", ""), SseEvent("message", "x")]
NEWLINES = ["\n", "\r\n", "\r"]


def decode(chunks):
    decoder = SseDecoder()
    return [event for chunk in chunks for event in decoder.feed(chunk)]


@pytest.mark.parametrize("newline", NEWLINES)
def test_one_byte_per_chunk(newline):
    assert decode(bytes([byte]) for byte in newline.join(LINES).encode()) == EVENTS


@given(st.sampled_from(NEWLINES), st.lists(st.integers(0, 100)).map(sorted))
def test_cuts_change_nothing(newline, cuts):
    data = newline.join(LINES).encode()
    assert decode(data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == EVENTS


@pytest.mark.parametrize("tail", [b"", b"\n", b"\r", b"\r\n"])
def test_an_unfinished_event_waits_for_finish(tail):
    decoder = SseDecoder()
    assert decoder.feed(b"data: x" + tail) == []
    assert decoder.finish() == [SseEvent("message", "x")]


def test_telling_a_stream_from_a_document():
    assert all(map(is_stream, ["data: x", b"event: a", "\r\n: ping", b"\xef\xbb\xbfdata:"]))
    assert not any(map(is_stream, ['{"data: ": 1}', "", "<html>", "database: down"]))
