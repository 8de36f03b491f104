"""The limits of each model and the parameters that it refuses, looked up by the model's name."""

import re

_OPENAI = re.compile(r"(?:^|[/:])(?:gpt-\d|o\d|codex|chatgpt)")
_OPENAI_REASONING = re.compile(r"(?:^|[/:])(?:gpt-(?:[5-9]|[12]\d)|o\d|codex)")

# The first pattern that matches gives the most output tokens that a request may ask for.
_CEILINGS = (
    (r"claude-3-(haiku|sonnet|opus)", 4_096),
    (r"claude-3-5", 8_192),
    (r"claude-opus-4(-[01]\b|-2025|$)", 32_000),
    (r"claude", 64_000),
    (r"gpt-4o|gpt-[\d.]+-chat", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"gpt-(4|3\.?5)", 4_096),
    (_OPENAI_REASONING.pattern, 100_000),
    (r"gemini-(1|2\.0)", 8_192),
    (r"gemini", 65_536),
)


def is_openai(model: str) -> bool:
    """Whether OpenAI serves the model, and not some server that only imitates its API."""
    return bool(_OPENAI.search(model))


def is_openai_reasoning(model: str) -> bool:
    """Whether it is one of the models that refuse `temperature`, `top_p` and `stop`."""
    return bool(_OPENAI_REASONING.search(model))


def within_ceiling(model: str, max_tokens: int) -> int:
    """`max_tokens`, or the model's own limit if that is known and lower."""
    return min(max_tokens, next((most for name, most in _CEILINGS if re.search(name, model)), max_tokens))
