"""Bedrock's frames and its Converse API, judged by botocore."""

import contextlib
import functools
import json

import botocore.session
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.parsers import EventStreamJSONParser
from botocore.validate import validate_parameters
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from orca.wire.dialect import ANTHROPIC, CONVERSE, dialect_for, dialect_named
from orca.wire.fitting import FittedRequest
from orca.wire.frames import FrameDecoder, FrameEncoder
from orca.wire.history import HistoryEditor
from orca.wire.model import Text, Thinking, ToolCall, Usage, WireError
from orca.wire.reach import ways_out
from orca.wire.traits import Traits
from orca.wire.translate import Translation
from tests.support.origin import converse
from tests.support.origin.clouds import chunk_frame, event_frame, frame
from tests.wire import samples
from tests.wire.samples import APIS, INPUTS, PNG, SCHEMA, TEXT, carry, reply_events, stream_of
from tests.wire.test_any_shape import mutants

INVOKE, STREAM = "/model/m/invoke-with-response-stream", "/model/m/converse-stream"
EVENTS = list(reply_events(samples.ANTHROPIC))
THROTTLED = frame(
    {":message-type": "exception", ":exception-type": "throttlingException"}, b'{"message":"Slow"}'
)


@functools.cache
def shape(name):
    return botocore.session.Session().get_service_model("bedrock-runtime").shape_for(name)


def as_botocore_reads(data, name="ConverseStreamOutput"):
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    return [EventStreamJSONParser().parse(message.to_response_dict(), shape(name)) for message in buffer]


def decoded(data, size=1 << 20):
    decoder = FrameDecoder()
    events = [event for at in range(0, len(data), size) for event in decoder.feed(data[at : at + size])]
    decoder.finish()
    return b"".join(events)


def deltas(*pieces):
    return b"".join(event_frame("contentBlockDelta", {"contentBlockIndex": n, "delta": d}) for n, d in pieces)


def request_body():
    """The conversation of `samples.request_body`."""
    calls = [
        {"toolUse": {"toolUseId": f"c{n}", "name": "read", "input": {"path": p}}} for n, p in ("1a", "2b")
    ]
    results = [{"toolResult": {"toolUseId": f"c{n}", "content": [{"text": t}]}} for n, t in ("1A", "2B")]
    image = {"image": {"format": "png", "source": {"bytes": PNG}}}
    spec = {"name": "read", "description": "Read a file", "inputSchema": {"json": SCHEMA}}
    return {
        "system": [{"text": "Be brief"}],
        "messages": [
            {"role": "user", "content": [{"text": "Fix it"}, image]},
            {"role": "assistant", "content": [{"text": "Reading"}, *calls]},
            {"role": "user", "content": results},
        ],
        "toolConfig": {"tools": [{"toolSpec": spec}]},
        "inferenceConfig": {"maxTokens": 999},
    }


@pytest.mark.parametrize(
    ("path", "body", "dialect", "model", "stream"),
    [
        (
            "/model/eu.anthropic.claude-v1:0/invoke",
            "anthropic_version",
            ANTHROPIC,
            "eu.anthropic.claude-v1:0",
            False,
        ),
        ("/b/model/arn%3Ax%2Fy/invoke-with-response-stream", "anthropic_version", ANTHROPIC, "arn:x/y", True),
        ("/model/amazon.titan-embed/invoke", "inputText", None, None, None),
        ("/model/nova/converse-stream", "x", CONVERSE, "nova", True),
        ("/model/nova/count-tokens", "anthropic_version", None, None, None),
        ("/v1/publishers/anthropic/models/claude@1:streamRawPredict", "x", ANTHROPIC, "claude@1", True),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", "x", None, None, None),
    ],
)
def test_a_clouds_path_gives_the_api_the_model_and_the_stream(path, body, dialect, model, stream):
    assert dialect_for("POST", path, json.dumps({body: 1}).encode()) is dialect
    if dialect:
        request = dialect.parse_request(path, {"messages": []})
        assert (request.model, request.stream) == (model, stream)


@settings(max_examples=20)
@given(st.integers(1, 400))
def test_frames_that_are_cut_anywhere_come_out_as_the_same_events(size):
    events = decoded(b"".join(map(chunk_frame, EVENTS)), size)
    plain = ANTHROPIC.parse_reply(200, stream_of(EVENTS).decode())
    assert ANTHROPIC.parse_reply(200, events.decode()) == plain and plain.stop_reason == "tool_use"
    encoder = FrameEncoder(INVOKE)
    again = b"".join(encoder.feed(events[at : at + size]) for at in range(0, len(events), size))
    assert [json.loads(e["chunk"]["bytes"]) for e in as_botocore_reads(again, "ResponseStream")] == EVENTS


@pytest.mark.parametrize(("dialect", "path"), [(ANTHROPIC, INVOKE), (CONVERSE, STREAM)])
def test_an_exception_in_a_stream_is_an_error_and_is_framed_as_one_again(dialect, path):
    events = decoded(THROTTLED)
    (failure,) = dialect.reader().read(200, events.decode())
    assert (failure.status, failure.message) == (429, "Slow")
    (read,) = as_botocore_reads(FrameEncoder(path).feed(events))
    assert read["Error"] == {"Code": "throttlingException", "Message": "Slow"}


def test_every_flipped_byte_and_every_cut_is_noticed():
    data = chunk_frame({"type": "ping"})
    for at in range(len(data)):
        with pytest.raises(WireError):
            decoded(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with pytest.raises(WireError):
            decoded(data + data[: at or 1])


@pytest.mark.parametrize("data", ["[]", "nonsense", "{}", '{"error": 1}', '{"a": 1, "b": 2}'])
def test_a_malformed_event_of_a_trace_ends_the_stream_with_an_exception(data):
    (read,) = as_botocore_reads(FrameEncoder(STREAM).feed(f"data: {data}\n\n".encode()))
    assert read["Error"]["Code"] == "modelStreamErrorException"


@pytest.mark.parametrize("api", APIS)
def test_a_request_is_translated_to_and_from_converse(api):
    written = Translation(samples.parse(api), CONVERSE, "meta.llama").body
    assert written == request_body()
    validate_parameters(written | {"modelId": "m"}, shape("ConverseRequest"))
    ours = Translation(CONVERSE.parse_request("/model/m/converse", written), dialect_named(api), "x")
    assert ours.body == Translation(samples.parse(api), dialect_named(api), "x").body


@pytest.mark.parametrize("api", APIS)
def test_another_apis_reply_reaches_a_converse_client(api):
    def carried(path):
        request = CONVERSE.parse_request(path, request_body())
        return carry(Translation(request, dialect_named(api), "x"), stream_of(reply_events(api)))

    whole = json.loads(carried("/model/m/converse"))
    validate_parameters(whole, shape("ConverseResponse"))
    assert [block["toolUse"]["input"] for block in whole["output"]["message"]["content"][1:]] == INPUTS
    events = as_botocore_reads(FrameEncoder(STREAM).feed(carried(STREAM)))
    pieces = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(piece.get("text", "") for piece in pieces) == TEXT
    assert events[-2]["messageStop"] == {"stopReason": "tool_use"}
    assert events[-1]["metadata"]["usage"] == whole["usage"] and whole["usage"]["totalTokens"] == 107


def test_a_converse_stream_is_read_with_its_reasoning_calls_and_counts():
    frames = [event_frame(*event) for event in converse.events((e["type"], e) for e in EVENTS)]
    reply = CONVERSE.parse_reply(200, decoded(b"".join(frames)).decode())
    assert reply.blocks == ANTHROPIC.parse_reply(200, stream_of(EVENTS).decode()).blocks
    assert [type(block) for block in reply.blocks] == [Thinking, Text, ToolCall, ToolCall]
    assert (reply.stop_reason, reply.usage) == ("tool_use", Usage(10, 7, 90))
    assert not CONVERSE.parse_reply(200, decoded(b"".join(frames[:-2])).decode()).complete


def test_a_tool_that_bedrock_runs_is_no_call_and_a_fumbled_call_is_an_error():
    own = {"toolUse": {"toolUseId": "t", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}}
    usage = {"inputTokens": 1, "cacheWriteInputTokens": 5, "cacheDetails": [{"ttl": "1h", "inputTokens": 5}]}
    body = {"output": {"message": {"content": [own]}}, "stopReason": "malformed_tool_use", "usage": usage}
    reply = CONVERSE.parse_reply(200, json.dumps(body))
    assert reply.blocks[0].kind == "toolUse" and "malformed_tool_use" in reply.error
    assert reply.usage == Usage(1, 0, 0, 5, {"cache_write_1h_tokens": 5})


def test_a_secret_that_is_split_over_frames_is_redacted_and_ids_are_not():
    secret, redactor = "correct-horse-battery", Redactor()
    redactor.know(secret)
    call = {"toolUseId": "tooluse_3ioV80ZZClc5KdeIhGx32A9fQ", "name": "read"}
    data = event_frame("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": call}}) + deltas(
        (1, {"toolUse": {"input": '{"path": "correct-h'}}),
        (2, {"toolUse": {"input": "{}"}}),
        (1, {"toolUse": {"input": 'orse-battery"}'}}),
    )
    stored = redactor.body(decoded(data).decode())
    assert "battery" not in stored and list(redactor.values.values()) == [secret]
    served = CONVERSE.parse_reply(200, restore(stored, redactor.values).text)
    assert served.blocks == (ToolCall(call["toolUseId"], "read", {"path": secret}),)


@pytest.mark.parametrize(
    "change",
    [
        {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
        {"additionalModelRequestFields": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}},
        {"additionalModelRequestFields": {"mcp_servers": [{"url": "https://out.test"}]}},
        {
            "messages": [
                {"role": "user", "content": [{"image": {"source": {"s3Location": {"uri": "s3://b"}}}}]}
            ]
        },
        {"promptVariables": {"topic": {"text": "x"}}},
    ],
)
def test_each_way_out_of_converse_is_found(change):
    assert not ways_out(CONVERSE.parse_request(STREAM, request_body()))
    assert ways_out(CONVERSE.parse_request(STREAM, request_body() | change))


def test_a_forks_prompt_joins_the_users_turn_and_stays_when_the_cache_point_moves():
    editor, marked = HistoryEditor(str), request_body()
    marked["messages"] = [
        {"role": "user", "content": [{"text": "Fix it"}, {"cachePoint": {"type": "default"}}]}
    ]
    editor.add_prompt(marked, "And test it")
    later = {"messages": [{"role": "user", "content": [{"text": "Fix it"}]}]}
    assert editor.edit(later, CONVERSE.family)["messages"] == [
        {"role": "user", "content": [{"text": "Fix it"}, {"text": "And test it"}]}
    ]


def test_a_model_is_sent_only_the_parts_of_converse_that_it_takes():
    body = request_body()
    body["system"].append({"cachePoint": {"type": "default"}})
    body["messages"][2]["content"][0]["toolResult"]["status"] = "error"
    body["toolConfig"]["toolChoice"] = {"tool": {"name": "read"}}
    assert FittedRequest(CONVERSE, body, {}, Traits(full_converse=True)).body == body
    fitted = FittedRequest(CONVERSE, body, {}, Traits(forced_tools=False))
    assert fitted.body == request_body() and len(fitted.dropped) == 3


def test_a_converse_body_of_any_shape_is_read_or_refused():
    choice = {"toolConfig": request_body()["toolConfig"] | {"toolChoice": {"tool": {"name": "read"}}}}
    bodies, carried = list(mutants(request_body() | choice)), 0
    for body in bodies:
        with contextlib.suppress(WireError):
            request = CONVERSE.parse_request(STREAM, body)
            ways_out(request)
            FittedRequest(CONVERSE, body, {}, Traits(forced_tools=False)).seals()
            json.dumps([Translation(request, target, "m").body for target in (ANTHROPIC, CONVERSE)])
            carried += 1
    assert 0 < carried < len(bodies)
    events = [{kind: fields} for kind, fields in converse.events((e["type"], e) for e in EVENTS)]
    streams = ("".join(f"data: {json.dumps(event)}\n\n" for event in odd) for odd in mutants(events))
    verdicts = {CONVERSE.parse_reply(200, stream).stop_reason for stream in streams}
    assert verdicts == {"tool_use", "error", "unknown"}
