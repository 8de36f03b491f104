import json

import pytest

from orca.wire.dialect import dialect_for, dialect_named
from orca.wire.model import Media, Message, Text, Thinking, Tool, ToolCall, ToolResult, WireError
from orca.wire.reach import ways_out
from tests.wire.samples import ANTHROPIC, APIS, CHAT, GEMINI, PNG, RESPONSES, SCHEMA, parse

AZURE = "/openai/deployments/prod/chat/completions?api-version=1"


def asking(api, *parts, **changes):
    field, content = {RESPONSES: ("input", "content"), GEMINI: ("contents", "parts")}.get(
        api, ("messages", "content")
    )
    return parse(api, {field: [{"role": "user", content: list(parts)}]}, **changes)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/v1/messages?beta=true", ANTHROPIC),
        ("/gateway/anthropic/v1/messages/", ANTHROPIC),
        (AZURE, CHAT),
        ("/backend-api/codex/responses", RESPONSES),
        ("/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", GEMINI),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/v1/responses/compact", None),
        ("/v1beta/models/m:countTokens", None),
        ("/v1/files?next=/v1/messages", None),
    ],
)
def test_only_inference_paths_have_a_dialect(path, name):
    assert getattr(dialect_for("POST", path), "name", None) == name
    assert dialect_for("GET", path) is None


@pytest.mark.parametrize("api", APIS)
def test_every_api_gives_the_same_conversation(api):
    request = parse(api, stream=True)
    assert (request.dialect, request.model, request.system, request.stream) == (api, "m", ("Be brief",), True)
    assert request.tools == (Tool("read", "Read a file", SCHEMA),)
    calls = ToolCall("c1", "read", {"path": "a"}), ToolCall("c2", "read", {"path": "b"})
    assert request.messages == (
        Message("user", (Text("Fix it"), Media("image/png", PNG))),
        Message("assistant", (Text("Reading"), *calls)),
        Message("user", (ToolResult("c1", (Text("A"),)), ToolResult("c2", (Text("B"),)))),
    )


def test_a_model_in_the_path():
    chat, gemini = dialect_named(CHAT), dialect_named(GEMINI)
    assert chat.parse_request(AZURE, {"messages": []}).model == "prod"
    assert chat.with_model(AZURE, {"n": 1}, "a/b") == (AZURE.replace("prod", "a%2Fb"), {"n": 1})
    assert chat.with_model("/v1/chat/completions", {"model": "a"}, "b") == (
        "/v1/chat/completions",
        {"model": "b"},
    )
    assert gemini.with_model("/v1/models/a:generateContent?x", {}, "b") == (
        "/v1/models/b:generateContent?x",
        {},
    )


def test_spelling_and_bookkeeping_vanish():
    marked = asking(ANTHROPIC, {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}})
    assert marked == parse(ANTHROPIC, {"messages": [{"role": "user", "content": "Hi"}]})
    item = {
        "type": "message",
        "id": "msg_1",
        "role": "user",
        "content": [{"type": "input_text", "text": "Hi"}],
    }
    assert parse(RESPONSES, {"input": [item]}) == parse(RESPONSES, {"input": "Hi"})
    snake, camel = (
        {"inline_data": {"mime_type": "a", "data": PNG}},
        {"inlineData": {"mimeType": "a", "data": PNG}},
    )
    assert asking(GEMINI, snake) == asking(GEMINI, camel)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: asking(ANTHROPIC, {"type": "novel", "value": x}),
        lambda x: asking(ANTHROPIC, {"type": "text", "text": "Hi", "citations": [x]}),
        lambda x: asking(CHAT, {"type": "image_url", "image_url": {"url": "u", "detail": x}}),
        lambda x: asking(GEMINI, {"executableCode": {"code": x}}),
        lambda x: parse(CHAT, {"messages": [{"role": "user", "name": x, "content": "Hi"}]}),
        lambda x: parse(CHAT, tools=[{"type": "function", "function": {"name": "f", "strict": x}}]),
        lambda x: parse(RESPONSES, {"input": [{"type": "item_reference", "id": x}]}),
        lambda x: parse(RESPONSES, {"input": [{"type": "function_call", "arguments": "{" + x}]}),
        lambda x: parse(RESPONSES, tools=[{"type": "namespace", "name": "n", "description": x, "tools": []}]),
        lambda x: parse(RESPONSES, previous_response_id=x),
    ],
)
def test_what_has_no_common_form_still_counts(build):
    assert build("a") == build("a") != build("b")


def test_codex_code_mode():
    group = {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [group]},
        {"role": "developer", "content": "Rules"},
        {"role": "user", "content": "Go"},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {
            "type": "custom_tool_call",
            "call_id": "c",
            "namespace": "functions",
            "name": "exec",
            "input": "1+1",
        },
        {"type": "custom_tool_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "2"}]},
        {"role": "developer", "content": "Hurry"},
        {"role": "developer", "content": "Now"},
    ]
    request = parse(RESPONSES, {"input": items})
    assert (request.system, request.tools) == (("Rules",), (Tool("exec", "", None, "freeform", "functions"),))
    assert request.messages[1:] == (
        Message("assistant", (Thinking("", "sealed"), ToolCall("c", "exec", "1+1", True, "functions"))),
        Message("user", (ToolResult("c", (Text("2"),)),)),
        Message("system", (Text("Hurry"),)),
        Message("system", (Text("Now"),)),
    )


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("body", [None, [], "text", {"text": "a chat app's message"}])
def test_what_is_no_request_is_refused(api, body):
    with pytest.raises(WireError):
        dialect_named(api).parse_request("/", body)


@pytest.mark.parametrize(("agent", "api"), [("gemini", GEMINI), ("opencode", CHAT)])
def test_real_agents_requests(shared, agent, api):
    request = parse(api, json.loads((shared / "captures" / agent / "run1" / "04.json").read_text()))
    blocks = [block for message in request.messages for block in message.blocks]
    calls = [block.id for block in blocks if isinstance(block, ToolCall)]
    assert len(calls) > 1 and calls == [block.id for block in blocks if isinstance(block, ToolResult)]
    assert request.system and request.tools and not ways_out(request)


LINKED = {"type": "image", "source": {"type": "url", "url": "https://example.test/a"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}}


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (asking(ANTHROPIC, ADDED), "web_search"),
        (asking(ANTHROPIC, {"type": "compaction", "tool_changes": [ADDED]}), "web_search"),
        (parse(ANTHROPIC, tools=[{"type": "web_fetch_20250910", "name": "bash"}]), "provider-run tool"),
        (parse(ANTHROPIC, mcp_servers=[{"url": "u"}]), "MCP"),
        (asking(ANTHROPIC, {"type": "tool_result", "content": [LINKED]}), "URL"),
        (asking(ANTHROPIC, {"type": "document", "source": {"type": "content", "content": [LINKED]}}), "URL"),
        (asking(ANTHROPIC, {"type": "container_upload", "file_id": "f"}), "stored"),
        (parse(CHAT, web_search_options={}), "search"),
        (parse(CHAT, model="gpt-4o-search-preview"), "search"),
        (asking(CHAT, {"type": "file", "file": {"file_id": "f"}}), "stored"),
        (parse(RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}), "MCP"),
        (parse(RESPONSES, tools=[{"type": "shell", "environment": {"type": "container_auto"}}]), "shell"),
        (parse(RESPONSES, tools=[{"type": "not_yet_invented"}]), "not_yet_invented"),
        (asking(RESPONSES, {"type": "input_file", "file_data": "data:a;base64,", "file_url": "u"}), "URL"),
        (parse(GEMINI, tools=[{"url_context": {}}]), "urlContext"),
        (asking(GEMINI, {"file_data": {"file_uri": "u"}}), "URL"),
    ],
)
def test_ways_out(request_, words):
    [way] = ways_out(request_)
    assert words in way


def test_what_the_agent_runs_itself_is_no_way_out():
    assert not any(ways_out(parse(api)) for api in APIS)
    assert not ways_out(parse(ANTHROPIC, tools=[{"type": "bash_20250124", "name": "bash"}]))
    assert not ways_out(
        parse(RESPONSES, tools=[{"type": "local_shell"}, {"type": "tool_search", "execution": "client"}])
    )
