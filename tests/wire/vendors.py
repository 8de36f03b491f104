"""What each vendor's own SDK makes of a reply: its text, its reasoning, its calls and why it stopped."""

import json

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState


def read(row):
    """Raises the SDK's own exception if the reply is an error."""
    streamed = "event-stream" in row["content_type"]
    return {"anthropic": _message, "chat": _completion, "responses": _response, "gemini": _candidate}[
        row["api"]
    ](row, streamed)


def _http(row):
    reply = httpx2.Response(
        row["status"], headers={"content-type": row["content_type"]}, text=row["response"]
    )
    return httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))


def _client(kind, row):
    return kind(api_key="made-up", base_url="http://model.test", http_client=_http(row), max_retries=0)


def _message(row, streamed):
    api, ask = (
        _client(anthropic.Anthropic, row).beta.messages,
        {"model": "m", "messages": [], "max_tokens": 9},
    )
    if streamed:
        with api.stream(**ask) as events:
            message = events.get_final_message()
    else:
        message = api.create(**ask)

    def blocks(kind):
        return [block for block in message.content if block.type == kind]

    parts = [message.usage, *(step for step in message.usage.iterations or () if step.type == "compaction")]
    read = sum(
        u.input_tokens + (u.cache_read_input_tokens or 0) + (u.cache_creation_input_tokens or 0)
        for u in parts
    )
    return (
        "".join(block.text for block in blocks("text")),
        "".join(block.thinking for block in blocks("thinking")),
        [(block.name, block.input) for block in blocks("tool_use")],
        {"pause_turn": "unknown", "compaction": "unknown", "refusal": "error"}.get(
            message.stop_reason, message.stop_reason
        ),
        (read, sum(u.output_tokens for u in parts), sum(u.cache_read_input_tokens or 0 for u in parts)),
    )


def _completion(row, streamed):
    answer = _client(openai.OpenAI, row).chat.completions.create(model="m", messages=[], stream=streamed)
    if streamed:
        chunks, state, text, thought = list(answer), ChatCompletionStreamState(), "", ""
        for chunk in chunks:
            for choice in chunk.choices:
                said, thinking = _prose(choice.delta)
                text, thought = text + said, thought + thinking
                # The SDK cannot add up other servers' own fields.
                choice.delta = type(choice.delta).construct(tool_calls=choice.delta.tool_calls)
            chunk.object = "chat.completion.chunk"
            state.handle_chunk(chunk)
        choice = state.current_completion_snapshot.choices[0]
        holders = [
            holder
            for chunk in chunks
            for holder in (getattr(chunk, "x_groq", {}), chunk.to_dict(warnings=False))
        ]
        usage = [holder["usage"] for holder in holders if holder.get("usage")][-1]
    else:
        choice, usage = answer.choices[0], answer.usage.to_dict(warnings=False)
        text, thought = _prose(choice.message)
    calls = [
        (c.function.name, json.loads(c.function.arguments or "{}")) for c in choice.message.tool_calls or ()
    ]
    reasons = {"length": "max_tokens", "content_filter": "error"}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get(
        "num_cached_tokens", 0
    )
    written = max(usage["completion_tokens"], usage["total_tokens"] - usage["prompt_tokens"])
    reason = reasons.get(choice.finish_reason, "tool_use" if calls else "end_turn")
    return text, thought, calls, reason, (usage["prompt_tokens"], written, cached)


def _prose(message):
    content, extra = message.content or message.refusal or "", message.model_extra
    if isinstance(content, list):
        thoughts = [inner for part in content for inner in part.get("thinking", ())]
        return "".join(part.get("text", "") for part in content), "".join(part["text"] for part in thoughts)
    details = "".join(d.get("text") or d.get("summary") or "" for d in extra.get("reasoning_details") or ())
    return content, extra.get("reasoning_content") or extra.get("reasoning") or details


def _response(row, streamed):
    response = _client(openai.OpenAI, row).responses.create(model="m", input="", stream=streamed)
    if streamed:
        response = [event.response for event in response if hasattr(event, "response")][-1]
    calls, thoughts = [], []
    for item in response.output:
        if item.type == "function_call":
            calls.append((item.name, json.loads(item.arguments)))
        elif item.type == "custom_tool_call":
            calls.append((item.name, item.input))
        elif item.type == "tool_search_call" and item.execution == "client":
            calls.append(("tool_search", item.arguments))
        elif item.type == "reasoning":
            thoughts.append("\n\n".join(part.text for part in [*item.summary, *(item.content or ())]))
    reasons = {"completed": "tool_use" if calls else "end_turn", "incomplete": "max_tokens"}
    used = response.usage
    counts = used and (used.input_tokens, used.output_tokens, used.input_tokens_details.cached_tokens)
    return response.output_text, "".join(thoughts), calls, reasons.get(response.status, "unknown"), counts


def _candidate(row, streamed):
    from google import genai  # slow to load

    options = {"base_url": "http://model.test", "httpx_client": _http(row)}
    with genai.Client(api_key="made-up", vertexai=False, http_options=options) as client:
        ask = {"model": "m", "contents": "Hi", "config": {"automatic_function_calling": {"disable": True}}}
        models = client.models
        chunks = list(models.generate_content_stream(**ask)) if streamed else [models.generate_content(**ask)]
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    reasons = {"STOP": "tool_use" if calls else "end_turn", "MAX_TOKENS": "max_tokens"}
    last, used = chunks[-1], chunks[-1].usage_metadata
    read = (used.prompt_token_count or 0) + (used.tool_use_prompt_token_count or 0)
    return (
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text or "" for part in parts if part.thought),
        calls,
        reasons.get(last.candidates[0].finish_reason.value, "error") if last.candidates else "error",
        (read, (used.total_token_count or 0) - read, used.cached_content_token_count or 0),
    )
