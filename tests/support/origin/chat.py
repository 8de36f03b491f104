"""OpenAI Chat Completions. The field lists are those of the SDK's parameter types."""

import json
import re
import time

from .checks import check_fields, check_name, check_typed, new_id, require, seal, text_of
from .rules import SIGNERS, THINKERS

NAME = "openai"
OPTIONAL = """audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty
    prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort response_format
    safety_identifier seed service_tier stop store stream stream_options temperature tool_choice tools
    top_logprobs top_p user verbosity web_search_options"""
MESSAGES = {
    "system": ("content", "name"),
    "developer": ("content", "name"),
    "user": ("content", "name"),
    # Clients send a reply's message back as it came, and the API takes that.
    "assistant": ("", "annotations audio content function_call name refusal tool_calls"),
    "tool": ("content tool_call_id", "name"),
}
TEXT = {"text": ("text", "prompt_cache_breakpoint"), "refusal": ("refusal", "")}
PARTS = {**TEXT, **{kind: (kind, "prompt_cache_breakpoint") for kind in ("image_url", "input_audio", "file")}}
TOOLS = {"function": ("function", ""), "custom": ("custom", "")}
CALLS = {"function": ("id function", "index"), "custom": ("id custom", "index")}


def read(ask):
    body = ask.json
    at_xai = str(body.get("model")).startswith("grok-")
    check_fields(body, "body", "model messages", OPTIONAL + " search_parameters" * at_xai)
    require(body["messages"], "messages: empty array")
    require(body.get("stream") or not body.get("stream_options"), "stream_options: only allowed with stream")
    require(body.get("tools") or not body.get("tool_choice"), "tool_choice: only allowed with tools")
    ask.model = body["model"]
    for index, tool in enumerate(body.get("tools") or ()):
        check_typed(tool, f"tools.{index}", TOOLS)
        spec = tool[tool["type"]]
        check_fields(spec, f"tools.{index}", "name", "description parameters strict format")
        check_name(spec["name"], f"tools.{index}.name")
        ask.tools.append(spec["name"])
    waiting = []
    for index, message in enumerate(body["messages"]):
        _check_message(_standard(message) if ask.by_model else message, f"messages.{index}")
        ask.hear(message["role"], text_of(message.get("content")))
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, f"messages.{index}: answers no preceding tool call")
            waiting.remove(message["tool_call_id"])
            ask.tool_results.append(text_of(message["content"]))
        else:
            require(not waiting, f"messages.{index}: tool_call_ids did not have response messages: {waiting}")
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    require(not waiting, f"messages: tool_call_ids did not have response messages: {waiting}")


def _standard(message):
    """The message without the fields that only some models take, which `rules` checks."""
    message = {name: value for name, value in message.items() if name != "reasoning_content"}
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [{k: v for k, v in call.items() if k != "extra_content"} for call in calls]
    return message


def _check_message(message, where):
    role, content = message.get("role"), message.get("content")
    require(role in MESSAGES, f"{where}.role: invalid value {role!r}")
    check_fields(message, where, f"role {MESSAGES[role][0]}", MESSAGES[role][1])
    require(content is not None or message.get("tool_calls"), f"{where}.content: expected a string, got null")
    require(message.get("tool_calls") != [], f"{where}.tool_calls: empty array")
    for index, part in enumerate(content if isinstance(content, list) else ()):
        check_typed(part, f"{where}.content.{index}", PARTS if role == "user" else TEXT)
    for call in message.get("tool_calls") or ():
        check_typed(call, f"{where}.tool_calls", CALLS)
        require(len(call["id"]) <= 40, f"{where}.tool_calls.id: string too long")
        if call["type"] == "function":
            require(isinstance(call["function"]["arguments"], str), f"{where}: arguments must be a string")


def error(status, message):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def whole(step, ask):
    message = {"role": "assistant", "content": step.text or (None if step.calls else ""), "refusal": None}
    if step.calls:
        message["tool_calls"] = [_call(name, input) for name, input in step.calls]
    if ask.by_model and step.thinking and re.search(THINKERS, ask.model):
        message["reasoning_content"] = step.thinking
    if ask.by_model and step.calls and re.search(SIGNERS, ask.model):
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": seal("gemini")}}
    reason = "length" if step.truncated else "tool_calls" if step.calls else "stop"
    fresh, output, cached = step.tokens(ask)
    return {
        "id": new_id("chatcmpl-", 29),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": ask.model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": fresh + cached,
            "completion_tokens": output,
            "total_tokens": fresh + cached + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _call(name, input):
    if isinstance(input, str):
        return {"id": new_id("call_"), "type": "custom", "custom": {"name": name, "input": input}}
    function = {"name": name, "arguments": json.dumps(input, ensure_ascii=False)}
    return {"id": new_id("call_"), "type": "function", "function": function}


def events(step, ask):
    reply = whole(step, ask)
    usage, (choice,) = reply.pop("usage"), reply.pop("choices")
    reply["object"] = "chat.completion.chunk"

    def chunk(delta, reason=None):
        return None, {**reply, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant", "content": ""})
    for piece in step.pieces(choice["message"].get("reasoning_content", "")):
        yield chunk({"reasoning_content": piece})
    for piece in step.pieces(step.text):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        kind = call["type"]
        field = "arguments" if kind == "function" else "input"
        yield chunk({"tool_calls": [{"index": index, **call, kind: {**call[kind], field: ""}}]})
        for piece in step.pieces(call[kind][field]):
            yield chunk({"tool_calls": [{"index": index, kind: {field: piece}}]})
    yield chunk({}, choice["finish_reason"])
    if (ask.json.get("stream_options") or {}).get("include_usage"):
        yield None, {**reply, "choices": [], "usage": usage}
    yield None, "[DONE]"
