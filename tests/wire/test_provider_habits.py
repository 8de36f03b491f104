"""Replies in which a provider departs from the plain form of its API, and what they cost."""

import json
from datetime import UTC, datetime

import pytest

from orca.providers.prices import cost_of, list_price
from orca.record.billing import billing_of, usage_of
from orca.redact.redactor import Redactor
from orca.trace.events import ModelResponse
from orca.wire.dialect import dialect_named
from orca.wire.model import Text, ToolCall, Usage
from tests.wire.samples import ANTHROPIC, CHAT, GEMINI, RESPONSES, carry, chunk, stream_of, translation

COUNTS = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}


def read(api, body):
    text = stream_of(body).decode() if isinstance(body, list) else json.dumps(body)
    return dialect_named(api).parse_reply(200, text)


def claude_usage(**counts):
    return read(ANTHROPIC, {"content": [], "usage": counts}).usage


@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"])
def test_a_fumbled_call_is_an_error_that_the_agent_retries(reason):
    translated = translation(ANTHROPIC, GEMINI, stream=False)
    answer = carry(translated, json.dumps({"candidates": [{"finishReason": reason}]}).encode())
    assert (translated.status, json.loads(answer)["error"]["type"]) == (502, "api_error")


def test_snowflakes_blank_fields_are_no_calls():
    blank = {"content": "Hi", "function_call": {"name": "", "arguments": ""}}
    real = {
        "id": "c",
        "type": "function",
        "function": {"name": "f", "arguments": "{}"},
        "custom": {"name": ""},
    }
    plain, calling = (
        read(CHAT, {"choices": [{"message": blank | more, "finish_reason": ""}]})
        for more in ({}, {"tool_calls": [real]})
    )
    assert (plain.blocks, plain.stop_reason) == ((Text("Hi"),), "end_turn")
    assert (calling.blocks[1:], calling.stop_reason) == ((ToolCall("c", "f", {}),), "tool_use")


@pytest.mark.parametrize(("execution", "reason"), [("client", "tool_use"), ("server", "end_turn")])
def test_a_tool_search_is_a_call_if_the_agent_runs_it(execution, reason):
    item = {"type": "tool_search_call", "call_id": "c", "execution": execution, "arguments": {"q": "x"}}
    assert read(RESPONSES, {"output": [item]}).stop_reason == reason


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"usage": COUNTS | {"num_cached_tokens": 60}}, Usage(40, 5, 60)),
        ({"x_groq": {"usage": COUNTS}}, Usage(100, 5)),
        ({"usage": COUNTS | {"total_tokens": 150}}, Usage(100, 50)),
        ({"usage": COUNTS, "error": {"message": "cut"}}, Usage(100, 5)),
    ],
    ids=["Mistral", "Groq", "Gemini", "OpenRouter"],
)
def test_each_servers_counts_are_read(fields, expected):
    assert read(CHAT, [chunk("stop", content="Hi") | fields]).usage == expected


def test_a_compaction_is_counted_and_an_advisor_has_its_own_price():
    steps = [
        {"type": "message", "input_tokens": 200},
        {"type": "compaction", "input_tokens": 49_800},
        {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 10_000},
    ]
    used = claude_usage(input_tokens=200, iterations=steps)
    assert used.input == 50_000
    assert cost_of("claude-haiku-4-5", used, {}) == pytest.approx(0.05 * 1 + 0.01 * 4)


def test_cache_writes_for_an_hour_and_searches_have_their_prices():
    used = claude_usage(
        cache_creation_input_tokens=30_000,
        cache_creation={"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 20_000},
        server_tool_use={"web_search_requests": 3},
    )
    assert cost_of("claude-haiku-4-5", used, {}) == pytest.approx(0.01 * 1.25 + 0.02 * 2 + 3 * 0.01)


def test_openais_and_googles_searches_have_their_prices():
    items = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    used = read(RESPONSES, {"output": items, "usage": {"input_tokens": 0}}).usage
    assert cost_of("gpt-5", used, {}) == pytest.approx(0.01)
    grounded = [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}]
    used = read(GEMINI, {"candidates": grounded, "usageMetadata": {"totalTokenCount": 0}}).usage
    assert cost_of("gemini-3-flash-preview", used, {}) == pytest.approx(2 * 0.014)


def test_a_streams_last_counts_replace_its_first():
    first = {"input_tokens": 100, "cache_read_input_tokens": 5000}
    start = {"type": "message_start", "message": {"usage": first}}
    for last, expected in ((181, Usage(181, 8)), (0, Usage(100, 8, 5000))):
        counts = {"input_tokens": last, "cache_read_input_tokens": 0, "output_tokens": 8}
        assert read(ANTHROPIC, [start, {"type": "message_delta", "usage": counts}]).usage == expected


def test_claude_codes_newest_models_have_prices():
    assert [list_price(f"claude-{size}-5-6", {}) for size in ("opus", "sonnet")] == [(4, 20), (2, 10)]


def test_a_price_belongs_to_a_seller_and_a_day():
    def cost(model, url="https://api.groq.com", month=11):
        return cost_of(model, Usage(input=1000), {}, url, datetime(2026, month, 20, tzinfo=UTC)) * 1000

    assert cost("llama-3.3-70b-versatile") == pytest.approx(0.59)
    assert cost("us.anthropic.claude-haiku-4-5-20251001-v1:0", "") == pytest.approx(1.1)
    assert (
        cost("openai/gpt-oss-120b") == pytest.approx(0.15) != cost("gpt-oss-120b", "https://api.cerebras.ai")
    )
    assert cost("openai/gpt-oss-120b", month=12) == pytest.approx(0.33)
    assert cost_of("gpt-4o", read(CHAT, {"choices": [], "usage": COUNTS | {"cost": 7}}).usage, {}) == 7


def test_all_that_a_cost_depends_on_is_in_the_trace():
    used = Usage(
        1, 2, 3, 4, {"web_searches": 5}, "fast", 0.5, (("big", Usage(6, units={"web_searches": 1})),)
    )
    counts = {"input_tokens": 1, "output_tokens": 2, "cache_read_tokens": 3, "cache_write_tokens": 4}
    fields = {
        "model": "m",
        "stop_reason": "",
        "status": 200,
        "duration_ms": 1,
        "streamed": False,
        "headers": {},
    }
    assert (
        usage_of(ModelResponse(**fields, **counts, billing=json.loads(json.dumps(billing_of(used))))) == used
    )
    assert usage_of(ModelResponse(**fields, **counts, billing={"units": {"web_searches": "many"}})) is None


def test_geminis_links_and_cache_names_are_no_secrets():
    token = "Zq8vK2xW9rTb4LmN7pYc3HdF6sJg1AeU5oXi"
    link = f'<a href="https://vertexaisearch.cloud.google.com/grounding-api-redirect/{token}-{token}==">'
    public = f"{link} cachedContents/{token.lower()}"
    assert Redactor().text(public) == public
    assert token not in Redactor().text(f"https://example.com/{token}")
