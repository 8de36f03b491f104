"""The official SDKs, validating strictly, read what the translation writes."""

import json

import anthropic
import httpx2
import openai
import pytest

from tests.wire.samples import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    INPUTS,
    PAIRS,
    RESPONSES,
    TEXT,
    carry,
    chunk,
    reply_events,
    stream_of,
    translation,
)

WITH_SDK = [(client, target) for client, target in PAIRS if client != GEMINI]
USER = [{"role": "user", "content": "Hi"}]


def sdk(client, translated, data, status=200):
    headers = {"content-type": translated.start(status)}
    content = carry(translated, data, status=status)
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(translated.status, headers=headers, content=content)
    )
    return (anthropic.Anthropic if client == ANTHROPIC else openai.OpenAI)(
        api_key="made-up",
        base_url="http://model.test",
        http_client=httpx2.Client(transport=transport),
        max_retries=0,
        _strict_response_validation=True,
    )


def ask(client, translated, data, *, stream=True, status=200):
    api = sdk(client, translated, data, status)
    resource, final, request = {
        ANTHROPIC: lambda: (api.messages, "get_final_message", {"messages": USER, "max_tokens": 9}),
        CHAT: lambda: (api.chat.completions, "get_final_completion", {"messages": USER}),
        RESPONSES: lambda: (api.responses, "get_final_response", {"input": "Hi"}),
    }[client]()
    if not stream:
        return resource.create(model="m", **request)
    with resource.stream(model="m", **request) as events:
        return getattr(events, final)()


def summary(client, answer):
    usage = answer.usage
    if client == ANTHROPIC:
        assert answer.stop_reason == "tool_use"
        calls = [(call.id, call.name, call.input) for call in answer.content[1:]]
        cached = usage.cache_read_input_tokens
        return answer.content[0].text, calls, (usage.input_tokens + cached, cached, usage.output_tokens)
    if client == CHAT:
        [choice] = answer.choices
        assert choice.finish_reason == "tool_calls"
        calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls]
        counts = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens
        return choice.message.content, calls, counts
    calls = [(call.call_id, call.name, json.loads(call.arguments)) for call in answer.output[1:]]
    return (
        answer.output_text,
        calls,
        (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
    )


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "target"), WITH_SDK)
def test_text_calls_and_usage(client, target, stream):
    answer = ask(
        client, translation(client, target, stream=stream), stream_of(reply_events(target)), stream=stream
    )
    calls = [(f"id{n}", "read", value) for n, value in enumerate(INPUTS)]
    assert summary(client, answer) == (TEXT, calls, (100, 90, 7))


@pytest.mark.parametrize(("client", "target"), WITH_SDK)
def test_a_cut_stream_raises(client, target):
    data = stream_of(reply_events(target))
    with pytest.raises((anthropic.APIError, openai.APIError), match="before it was complete"):
        ask(client, translation(client, target), data[: len(data) // 2])


@pytest.mark.parametrize("client", [ANTHROPIC, CHAT, RESPONSES])
def test_errors_raise_with_the_targets_message(client):
    error = {"error": {"message": "Slow down", "code": "rate_limit_exceeded"}}
    with pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="Slow down"):
        ask(client, translation(client, CHAT), json.dumps(error).encode(), status=429)
    thinking = [chunk(reasoning_content="Hm")] * 60
    with pytest.raises((anthropic.APIError, openai.APIError), match="Slow down"):
        ask(client, translation(client, CHAT), stream_of([*thinking, chunk(content="Hi"), error]))


def test_a_free_form_call():
    data = stream_of(reply_events(ANTHROPIC, "exec", ['{"input": "1+1"}']))
    translated = translation(RESPONSES, ANTHROPIC, tools=[{"type": "custom", "name": "exec"}])
    assert ask(RESPONSES, translated, data).output[1].input == "1+1"
    translated = translation(
        CHAT, ANTHROPIC, stream=False, tools=[{"type": "custom", "custom": {"name": "exec"}}]
    )
    assert ask(CHAT, translated, data, stream=False).choices[0].message.tool_calls[0].custom.input == "1+1"


def test_a_response_that_ran_out_of_tokens():
    data = stream_of([chunk("length", content="Hi"), "[DONE]"])
    *_, last = sdk(RESPONSES, translation(RESPONSES, CHAT), data).responses.create(
        model="m", input="Hi", stream=True
    )
    assert (last.type, last.response.incomplete_details.reason) == (
        "response.incomplete",
        "max_output_tokens",
    )
