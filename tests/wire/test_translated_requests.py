import copy
import json
import re

import pytest

from orca.wire.dialect import dialect_named
from orca.wire.fitting import FittedRequest
from orca.wire.model import Media, Text, ToolCall, ToolResult, WireError
from orca.wire.settings import read_settings
from orca.wire.traits import traits_of
from tests.wire.samples import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    MODELS,
    PAIRS,
    PNG,
    RESPONSES,
    parse,
    request_body,
    translation,
)
from tests.wire.sdk_types import check_request

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
OTHERS = [CHAT, RESPONSES, GEMINI]


def sent(client, target, body=None, **changes):
    """The translation, checked against the target's SDK, and its body read back."""
    translated = translation(client, target, body, **changes)
    dialect = dialect_named(target)
    body = FittedRequest(dialect, translated.body, {}, traits_of(changes.get("model") or MODELS[target])).body
    check_request(target, body)
    return translated, dialect.parse_request(translated.path, body)


def blocks(request, *kinds):
    return [block for message in request.messages for block in message.blocks if isinstance(block, kinds)]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_a_conversation_crosses_whole(client, target, stream):
    body = request_body(client)
    before = copy.deepcopy(body)
    translated, after = sent(client, target, body, stream=stream)
    original, kinds = parse(client), (Text, Media, ToolCall, ToolResult)
    assert (after.system, after.tools, after.stream) == (original.system, original.tools, stream)
    assert blocks(after, *kinds) == blocks(original, *kinds)
    assert [message.role for message in after.messages] == ["user", "assistant", "user"]
    assert read_settings(after, print).max_tokens == 999
    assert (translated.dropped, body) == ([], before)


@pytest.mark.parametrize("extra", [{"thinking": {}}, {"messages": [{"role": "user", "content": [IMAGE]}]}])
def test_the_type_check_can_fail(extra):
    with pytest.raises(AssertionError):
        check_request(CHAT, {"model": "m", "messages": []} | extra)


@pytest.mark.parametrize("target", OTHERS)
def test_what_cannot_cross_is_listed(target):
    body = request_body(ANTHROPIC) | {"thinking": {"type": "adaptive"}, "top_k": 0}
    body["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "Hm", "signature": "sealed"})
    body["tools"].append({"type": "web_search_20250305", "name": "web_search"})
    translated, _ = sent(ANTHROPIC, target, body)
    assert translated.body == translation(ANTHROPIC, target).body
    assert translated.dropped == [
        "parameter thinking.type",
        "parameter top_k",
        "provider-defined tool web_search",
        "signed or encrypted reasoning",
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "compaction"),
        ({"input": [{"type": "function_call_output", "call_id": "c"}]}, "answers no call"),
        ({"input": [{"type": "function_call", "call_id": "c"}]}, "has no result"),
        ({"input": " "}, "no message"),
        ({"tool_choice": {"type": "function", "name": "absent"}}, "absent"),
    ],
)
def test_what_would_lose_its_meaning_is_refused(changes, words):
    with pytest.raises(WireError, match=words):
        translation(RESPONSES, ANTHROPIC, **changes)


@pytest.mark.parametrize("target", OTHERS)
def test_an_image_in_a_tool_result(target):
    body = request_body(ANTHROPIC)
    body["messages"][2]["content"][0]["content"] = [IMAGE]
    translated, after = sent(ANTHROPIC, target, body)
    assert json.dumps(translated.body).count(PNG) == 2
    assert [block.id for block in after.messages[2].blocks if isinstance(block, ToolResult)] == ["c1", "c2"]


@pytest.mark.parametrize(
    ("target", "model", "role"),
    [
        (CHAT, "gpt-5", "system"),
        (CHAT, "qwen3", "user"),
        (RESPONSES, "gpt-5", "system"),
        (ANTHROPIC, "claude", "user"),
    ],
)
def test_a_system_message_never_parts_a_call_from_its_result(target, model, role):
    body = request_body(ANTHROPIC)
    body["messages"].insert(2, {"role": "system", "content": "Hurry"})
    _, after = sent(ANTHROPIC, target, body, model=model)
    assert [block.id for block in after.messages[2].blocks[:2]] == ["c1", "c2"]
    assert after.messages[-1].role == role and "Hurry" in after.messages[-1].blocks[-1].text


@pytest.mark.parametrize("target", APIS)
def test_ids_and_names_become_acceptable_and_stay_paired(target):
    names, ids = ["a.b", "a_b", "x" * 70, "x" * 71], ["functions.read:0", "same", "same", "y" * 90]
    items = [{"role": "user", "content": "Go"}]
    for name, call_id in zip(names, ids, strict=True):
        items.append({"type": "function_call", "call_id": call_id, "name": name})
        items.append({"type": "function_call_output", "call_id": call_id, "output": name})
    body = {"input": items, "tools": [{"type": "function", "name": name} for name in names]}
    translated, after = sent(RESPONSES, target, body)
    calls = blocks(after, ToolCall)
    assert [call.name for call in calls] == [tool.name for tool in after.tools]
    assert [call.id for call in calls] == [result.id for result in blocks(after, ToolResult)]
    assert len({call.id for call in calls}) == len({call.name for call in calls}) == 4
    assert all(re.fullmatch(r"[\w-]{1,40} [\w-]{1,64}", f"{call.id} {call.name}") for call in calls)
    assert translated.body == translation(RESPONSES, target, body).body


@pytest.mark.parametrize(
    ("target", "model", "expected"),
    [
        (CHAT, "gpt-4o", {"max_completion_tokens": 16_384, "temperature": 0, "stop": ["x"]}),
        (CHAT, "openai/gpt-5-mini", {"max_completion_tokens": 64_000}),
        (CHAT, "o3", {"max_completion_tokens": 64_000}),
        (CHAT, "gpt-oss-20b", {"max_tokens": 64_000, "temperature": 0, "stop": ["x"]}),
        (RESPONSES, "gpt-4.1", {"max_output_tokens": 32_768, "temperature": 0, "store": False}),
        (
            RESPONSES,
            "gpt-5",
            {"max_output_tokens": 64_000, "store": False, "include": ["reasoning.encrypted_content"]},
        ),
    ],
)
def test_each_model_gets_the_parameters_it_accepts(target, model, expected):
    changes = {"max_tokens": 64_000, "temperature": 0, "stop_sequences": ["x"], "tools": []}
    translated, after = sent(
        ANTHROPIC, target, model=model, stream=False, tool_choice={"type": "auto"}, **changes
    )
    assert after.params == expected
    assert ("parameter temperature" in translated.dropped) == ("temperature" not in expected)


def test_what_a_target_needs_unasked():
    body = {"input": "Hi"}
    assert sent(RESPONSES, ANTHROPIC, body)[0].body["max_tokens"] == 32_000
    assert sent(RESPONSES, ANTHROPIC, body, model="claude-3-5-haiku")[0].body["max_tokens"] == 8192
    assert sent(RESPONSES, CHAT, body)[0].body["stream_options"] == {"include_usage": True}
    assert sent(ANTHROPIC, RESPONSES, max_tokens=1)[0].body["max_output_tokens"] == 16


@pytest.mark.parametrize(
    "choice", ["auto", "none", "required", {"type": "function", "function": {"name": "read"}}]
)
@pytest.mark.parametrize("target", APIS)
def test_tool_choice_and_output_schema(target, choice):
    answer = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}
    _, after = sent(CHAT, target, tool_choice=choice, parallel_tool_calls=False, response_format=answer)
    settings = read_settings(after, print)
    assert (settings.forced or settings.choice) == (choice if isinstance(choice, str) else "read")
    assert settings.serial == (target != GEMINI and (target, choice) != (ANTHROPIC, "none"))
    closed = {"additionalProperties": False} if target == ANTHROPIC else {}
    assert settings.output_schema == {"type": "object"} | closed


def test_a_deferred_tool_is_offered_and_found():
    body = request_body(ANTHROPIC)
    body["tools"][0]["defer_loading"] = True
    body["messages"][2]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "read"}]
    translated, after = sent(ANTHROPIC, CHAT, body, metadata={"user_id": "u"})
    assert (after.tools[0].name, blocks(after, ToolResult)[0].text) == ("read", "The tool read is available.")
    assert translated.dropped == ["tool option defer_loading", "parameter metadata"]


def test_schemas_are_made_acceptable():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "ARRAY"}}, "anyOf": [{"required": ["type"]}]}
    translated, after = sent(
        GEMINI, CHAT, tools=[{"functionDeclarations": [{"name": "f", "parameters": schema}]}]
    )
    assert after.tools[0].schema == {"type": "object", "properties": {"type": {"type": "array", "items": {}}}}
    assert translated.dropped == ["anyOf at the top of the schema of tool f"]


@pytest.mark.parametrize("target", APIS)
@pytest.mark.parametrize(("agent", "client"), [("gemini", GEMINI), ("opencode", CHAT)])
def test_real_agents_requests(shared, agent, client, target):
    body = json.loads((shared / "captures" / agent / "run1" / "04.json").read_text())
    _, after = sent(client, target, body)
    assert blocks(after, ToolCall, ToolResult) == blocks(parse(client, body), ToolCall, ToolResult)
