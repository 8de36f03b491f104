"""What providers document for particular models, beyond their API's shape. `by_model=True` enforces it."""

import re

from .checks import is_sealed, require
from .gemini import UNSIGNED

LIMITS = {
    "claude-haiku-4-5": 64_000,
    "claude-opus-5": 128_000,
    "gpt-4.1": 32_768,
    "gpt-5": 128_000,
    "gemini": 65_536,
    "deepseek-chat": 8_192,
    "private": 6_000,
}
THINKERS = "deepseek-reasoner|kimi|thinker"  # on Chat, they give `reasoning_content` and want it back
SIGNERS = "gemini-3|signer"
BINDING_BETA = "thinking-binding-controls-2026-08-01"


def check(ask):
    body = ask.json
    asked = body.get("generationConfig", {}).get("maxOutputTokens") or 0
    asked = max(asked, *(body.get(f"max_{kind}tokens") or 0 for kind in ("", "completion_", "output_")))
    for name, most in LIMITS.items():
        valid = name not in ask.model or asked <= most
        require(valid, f"Invalid max_tokens value, the valid range of max_tokens is [1, {most}]")
    {"anthropic": _messages, "openai": _chat, "openai-responses": _responses, "gemini": _gemini}[ask.dialect](
        ask
    )


def _messages(ask):
    body, thinking = ask.json, ask.json.get("thinking", {})
    require(thinking.get("budget_tokens", 0) < body["max_tokens"], "`max_tokens` must exceed the budget")
    _check_closed(body.get("output_config", {}).get("format"))
    if re.search("haiku-4-5|elder", ask.model):
        require(thinking.get("type") != "adaptive", "adaptive thinking is not supported on this model")
        require(
            "effort" not in body.get("output_config", {}), "This model does not support the effort parameter."
        )
        require("system" not in ask.roles, "role 'system' is not supported on this model")
    if "opus-5" in ask.model:
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        require(not forced, 'tool_choice: type "tool" and "any" are not supported for this model.')
        dropping = thinking.get("block_binding") == {"prefix_mismatch_behavior": "drop_block"}
        allowed = BINDING_BETA in ask.headers.get("anthropic-beta", "")
        require(allowed or not dropping, "thinking.block_binding: Extra inputs are not permitted")
        require(
            dropping or not ask.unbound,
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )


def _check_closed(value):
    if isinstance(value, dict):
        closed = value.get("type") != "object" or value.get("additionalProperties") is False
        require(closed, "output_config.format.schema: 'additionalProperties' must be explicitly set to false")
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_closed(child)


def _chat(ask):
    body = ask.json
    if re.search(r"gpt-5\.6|deployed", ask.model) and ask.tools:
        said = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
        require(body.get("reasoning_effort") == "none", f"{said} Please use /v1/responses instead.")
    if "gpt-5" in ask.model:
        said = "Unsupported parameter: 'max_tokens' is not supported with this model."
        require("max_tokens" not in body, f"{said} Use 'max_completion_tokens' instead.")
        _responses(ask)
    for index, message in enumerate(body["messages"]):
        if calls := message.get("tool_calls"):
            _check_calls(ask.model, message, calls, f"messages.{index}")


def _check_calls(model, message, calls, where):
    if re.search(THINKERS, model):
        said = "The `reasoning_content` in the thinking mode must be passed back to the API."
        require(message.get("reasoning_content"), said)
    else:
        require("reasoning_content" not in message, f"{where}: property 'reasoning_content' is unsupported")
    if re.search(SIGNERS, model):
        _check_signature(calls[0].get("extra_content", {}).get("google", {}).get("thought_signature"))
    else:
        require("extra_content" not in calls[0], f"{where}: property 'extra_content' is unsupported")
    for call in calls if "stral" in model else ():
        said = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
        require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), said)


def _responses(ask):
    for name in ("temperature", "top_p") if "gpt-5" in ask.model else ():
        require(name not in ask.json, f"Unsupported parameter: '{name}' is not supported with this model.")


def _gemini(ask):
    for content in ask.json["contents"]:
        results = ["functionResponse" in part for part in content["parts"]]
        require(all(results) or not any(results), "Requests ending with a model turn are not supported.")
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and re.search(SIGNERS, ask.model):
            _check_signature(calls[0].get("thoughtSignature"))


def _check_signature(signature):
    require(signature, "Function call is missing a thought_signature in functionCall parts.")
    require(signature == UNSIGNED or is_sealed(signature, "gemini"), "Corrupted thought signature.")
