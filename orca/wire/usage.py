"""Read what a call used, from each API's own counts. Units and tiers have the names of genai-prices."""

from collections import Counter
from collections.abc import Mapping

from orca.wire.model import Json, Usage
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text

_MODALITIES = ("audio", "image", "video")
_STANDARD_TIERS = ("", "auto", "default", "standard", "on_demand")
_TICKS_PER_DOLLAR = 1e10  # xAI's unit


def anthropic_usage(usage: Object) -> Usage:
    """The top counts leave out a compaction, which is added, and an advisor, which is another model."""
    steps = as_objects(usage.get("iterations"))
    own = [usage, *(step for step in steps if step.get("type") == "compaction")]
    advice = (step for step in steps if step.get("type") == "advisor_message")

    def total(name: str) -> int:
        return sum(as_count(part.get(f"{name}_tokens")) for part in own)

    hour = sum(as_count(as_object(p.get("cache_creation")).get("ephemeral_1h_input_tokens")) for p in own)
    searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests"))
    return Usage(
        total("input"),
        total("output"),
        total("cache_read_input"),
        total("cache_creation_input"),
        units=_nonzero({"cache_write_1h_tokens": hour, "web_searches": searches}),
        tier=_tier(usage.get("speed")),
        advisors=tuple((as_text(s.get("model")), anthropic_usage(s | {"iterations": None})) for s in advice),
    )


def openai_usage(usage: Object, tier: Json = None, tools: Mapping[str, int] | None = None) -> Usage:
    """The counts of Chat Completions or Responses. Both include the cached tokens in the input count."""
    asked, answered = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    inward, outward = (as_object(usage.get(f"{side}_tokens_details")) for side in (asked, answered))
    prompt, written = as_count(usage.get(f"{asked}_tokens")), as_count(inward.get("cache_write_tokens"))
    # Mistral, DeepSeek and Moonshot each have a name of their own for the cached tokens.
    others = map(usage.get, ("num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"))
    read = max(map(as_count, (inward.get("cached_tokens"), *others)))
    # Google and xAI count reasoning only in the total.
    output = max(as_count(usage.get(f"{answered}_tokens")), as_count(usage.get("total_tokens")) - prompt)
    units = {
        f"{side}_{kind}_tokens": as_count(details.get(f"{kind}_tokens"))
        for side, details in (("input", inward), ("output", outward))
        for kind in _MODALITIES
    }
    return Usage(
        max(prompt - read - written, 0),
        output,
        read,
        written,
        units=_nonzero(units | dict(tools or {})),
        tier=_tier(tier),
        stated_cost=_stated_cost(usage),
    )


def gemini_usage(usage: Object, searches: int) -> Usage:
    """Thinking is billed as output, and what the provider's tools read as input."""

    def count(name: str) -> int:
        return as_count(usage.get(f"{name}TokenCount"))

    units = Counter(web_searches=searches)
    for name, unit in (
        ("prompt", "input_{}_tokens"),
        ("toolUsePrompt", "input_{}_tokens"),
        ("cache", "cache_{}_read_tokens"),
        ("candidates", "output_{}_tokens"),
    ):
        for share in as_objects(usage.get(f"{name}TokensDetails")):
            if (kind := as_text(share.get("modality")).lower()) in _MODALITIES:
                units[unit.format(kind)] += as_count(share.get("tokenCount"))
    return Usage(
        max(count("prompt") - count("cachedContent"), 0) + count("toolUsePrompt"),
        count("candidates") + count("thoughts"),
        count("cachedContent"),
        units=_nonzero(units),
        tier=_tier(usage.get("serviceTier")),
    )


def converse_usage(usage: Object, tier: Json) -> Usage:
    """Bedrock's own counts, in which the input leaves out the cached tokens."""
    writes = as_objects(usage.get("cacheDetails"))
    hour = sum(as_count(write.get("inputTokens")) for write in writes if write.get("ttl") == "1h")
    fresh, output, read, written = (
        as_count(usage.get(f"{name}Tokens"))
        for name in ("input", "output", "cacheReadInput", "cacheWriteInput")
    )
    return Usage(fresh, output, read, written, _nonzero({"cache_write_1h_tokens": hour}), _tier(tier))


def _stated_cost(usage: Object) -> float | None:
    """What OpenRouter, Perplexity or xAI says that it charged."""
    cost = usage.get("cost")
    cost = dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if cost is None:
        ticks = dollars(usage.get("cost_in_usd_ticks"))
        return None if ticks is None else ticks / _TICKS_PER_DOLLAR
    if usage.get("is_byok"):  # with the user's own key, `cost` is only OpenRouter's fee
        cost += dollars(as_object(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost


def dollars(value: Json) -> float | None:
    """An amount of money, or None for anything that cannot be one."""
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def _tier(name: Json) -> str:
    return name if isinstance(name, str) and name not in _STANDARD_TIERS else ""


def _nonzero(units: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in units.items() if count}
