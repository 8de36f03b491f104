"""What is particular to a model, such as its output limit, by its name."""

import re
from dataclasses import dataclass, replace

from orca.wire.model import Json


@dataclass(frozen=True, slots=True)
class Traits:
    """What a model needs of a request. The defaults ask for nothing."""

    max_output: int | None = None
    """The most output tokens that a request may ask for."""
    refuses: frozenset[str] = frozenset()
    """The options, fields of a message and beta flags that must be left out."""
    openai: bool = False
    """OpenAI serves it, and not some server that only imitates its API."""
    openai_reasoning: bool = False
    """It takes no `temperature`, `top_p` or `stop`, and its reasoning is encrypted."""
    tools_need_responses: bool = False
    """Chat Completions gives it tools only with its reasoning off."""
    forced_tools: bool = True
    system_turns: bool = True
    """The Messages API lets it have a system message in mid-conversation."""
    thinking: str | None = None
    """The only `thinking.type` that turns its thinking on."""
    drops_unbound: bool = False
    """The provider is asked to leave out the thinking that was made after another prefix."""
    foreign: frozenset[str] = frozenset()
    """Signatures and encrypted reasoning that it cannot verify."""
    wants_reasoning: bool = False
    """Each message with tool calls must have `reasoning_content`."""
    wants_signatures: bool = False
    """The first tool call of each message must have a thought signature."""
    short_ids: bool = False
    """A call's id must be nine letters or digits."""
    full_converse: bool = False
    """Converse takes cache points for it, and the status of a tool's result."""


_OPENAI_REASONING = r"(^|[/:]|openai\.)(gpt-([5-9]|[12]\d)|o\d|codex)"
_CLAUDE_4 = r"-4([-.][01]\b|-2025|@|$)"

# Each row that matches the model's name applies, and a later one overrules an earlier one. A missing or
# outdated row costs one refused request, from which `refusals.learn` takes the fact.
_TABLE: tuple[tuple[str, dict[str, Json]], ...] = (
    (r"claude", {"max_output": 128_000}),
    (r"claude-(opus-4[-.][7-9]|(opus|sonnet)-[5-9]|fable|mythos)", {"thinking": "adaptive"}),
    (r"claude-(opus-5[-.][5-9]|fable|mythos)", {"forced_tools": False}),
    (
        rf"claude-(3|(haiku|sonnet|opus)(-4[-.]5|{_CLAUDE_4}))",
        {"max_output": 64_000, "thinking": "enabled", "system_turns": False},
    ),
    (rf"claude-(3|(haiku|sonnet)-4[-.]5|(sonnet|opus){_CLAUDE_4})", {"refuses": frozenset({"effort"})}),
    (rf"claude-opus{_CLAUDE_4}", {"max_output": 32_000}),
    (r"claude-(?!3-(5-sonnet|haiku|sonnet|opus))|amazon\.nova", {"full_converse": True}),
    (r"claude-3[-.]5", {"max_output": 8_192}),
    (r"claude-3-(haiku|sonnet|opus)", {"max_output": 4_096}),
    (r"(^|[/:])(gpt-\d|o\d|codex|chatgpt)", {"openai": True}),
    (_OPENAI_REASONING, {"openai_reasoning": True, "max_output": 100_000}),
    (r"gpt-[5-9]", {"max_output": 128_000}),
    (r"gpt-(5\.([6-9]|\d\d)|[6-9])", {"tools_need_responses": True}),
    (r"gpt-(4|3\.?5)", {"max_output": 4_096}),
    (r"gpt-4\.1", {"max_output": 32_768}),
    (r"gpt-4o|gpt-[\d.]+-chat", {"max_output": 16_384}),
    (r"gemini", {"max_output": 65_536}),
    (r"gemini-(1|2\.0)", {"max_output": 8_192}),
    (r"gemini-[3-9]", {"wants_signatures": True}),
    (r"deepseek-(reasoner|v[4-9])|kimi-k(2[.-](thinking|[5-9])|[3-9])", {"wants_reasoning": True}),
    (r"(mi[sx]|code|dev|magi|mini)s?tral", {"short_ids": True}),
)


def traits_of(model: str) -> Traits:
    """What is known of a model from its name."""
    traits = Traits()
    for pattern, facts in _TABLE:
        if re.search(pattern, model, re.IGNORECASE):
            traits = replace(traits, **facts)
    return traits
