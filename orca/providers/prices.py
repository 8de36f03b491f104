"""What a call costs: the user's price, else the provider's own figure, else the genai-prices library.

An unknown cost is None, never 0.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from orca.base.errors import OrcaError
from orca.wire.model import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

    from orca.base.config import Price

# The agents' newest models, which genai-prices 0.4.0 lacks, and a model there that has the same list
# prices, as of December 2026. An entry is used only while the library has no price of its own.
_PRICED_LIKE = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}
# Models that only their maker runs, so that a reseller's price is near the maker's.
_PROPRIETARY = re.compile(r"claude|gemini|grok|gpt-\d|\bo\d")
_BEDROCK_NAME = re.compile(r"([a-z-]+\.)?anthropic\.")
_UNITS = re.compile(
    r"(web|storage)_searches|cache_write_1h_tokens"
    r"|(in|out)put_(audio|image|video)_tokens|cache_(audio|image|video)_read_tokens"
)


def cost_of(
    model: str, usage: Usage, overrides: Mapping[str, "Price"], url: str = "", at: datetime | None = None
) -> float | None:
    """The cost in US dollars of one call to the server at `url`, at the prices of the time `at`, or of now.

    Price calls one by one: a long prompt can cost more a token.
    """
    if price := overrides.get(model) or overrides.get(model.partition("/")[2]):
        own: float | None = _at_users_price(usage, price)
    elif usage.stated_cost is not None:
        return usage.stated_cost
    else:
        own = _at_list_price(model, usage, url, at)
    costs = [own, *(cost_of(name, used, overrides, url, at) for name, used in usage.advisors)]
    return None if None in costs else sum(filter(None, costs), 0.0)


def list_price(
    model: str, overrides: Mapping[str, "Price"], url: str = ""
) -> tuple[float | None, float | None]:
    """The price of a million input and of a million output tokens, in short calls."""
    costs = (cost_of(model, usage, overrides, url) for usage in (Usage(input=1000), Usage(output=1000)))
    read, written = (None if cost is None else round(cost * 1000, 6) for cost in costs)
    return read, written


def has_price(model: str, overrides: Mapping[str, "Price"], url: str = "") -> bool:
    """Whether `cost_of` knows the model."""
    return cost_of(model, Usage(), overrides, url) is not None


def require_price(model: str, overrides: Mapping[str, "Price"], flag: str, url: str = "") -> None:
    """Refuse a cap on cost that could not be kept."""
    if not has_price(model, overrides, url):
        hint = f"give it one with `orca setup --price {model}=INPUT,OUTPUT`, in dollars a million tokens"
        raise OrcaError(f"{flag} cannot hold: {model} has no known price", hint)


def _at_users_price(usage: Usage, price: "Price") -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    tokens = usage.input * price.input + usage.output * price.output
    return (tokens + usage.cache_read * read + usage.cache_write * write) / 1e6


def _at_list_price(model: str, usage: Usage, url: str, at: datetime | None) -> float | None:
    import genai_prices

    if (listed := _listing(model.lower(), url)) is None:
        return None
    seller, entry = listed
    units = {name: count for name, count in usage.units.items() if _UNITS.fullmatch(name)}
    for kind in ("audio", "image", "video"):  # the library will not guess how much of these was cached
        if f"input_{kind}_tokens" in units:
            units = {f"cache_{kind}_read_tokens": 0, f"cache_{kind}_write_tokens": 0} | units
    tier = {"service_tier": usage.tier, "speed": usage.tier} if usage.tier else None
    try:
        counted = genai_prices.Usage(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            **units,
        )
        price = entry.calc_price(counted, seller, genai_request_timestamp=at, price_context=tier)
    except ValueError:  # counts that contradict each other
        return None
    return float(price.total_price)


@lru_cache(maxsize=1024)
def _listing(model: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    """The library's entry for a model, and the seller whose entry it is."""
    found = next(_listings(model, url), None)
    for new, like in _PRICED_LIKE.items():
        if found is None and new in model:
            found = next(_listings(model.replace(new, like), url), None)
    return found


def _listings(model: str, url: str) -> Iterator["tuple[Provider, ModelInfo]"]:
    """The entries that may apply, best first. `model` may start with the user's name for its provider."""
    from genai_prices.data_snapshot import get_snapshot

    library = get_snapshot()
    prefix, _, rest = model.partition("/")
    bare = model.rpartition("/")[2]
    named = "aws" if _BEDROCK_NAME.match(bare) else rest and prefix

    def sold_by(seller: "Provider") -> Iterator["tuple[Provider, ModelInfo]"]:
        for name in filter(None, (model, rest, bare)):
            if entry := seller.find_model(name, all_providers=library.providers):
                yield seller, entry

    at_url = (seller for seller in library.providers if re.match(seller.api_pattern, url))
    if seller := next(at_url, None):
        yield from sold_by(seller)
        if not _PROPRIETARY.search(bare):
            return
    elif seller := next((each for each in library.providers if each.id == named), None):
        yield from sold_by(seller)
    with suppress(LookupError):
        yield from sold_by(library.find_provider(bare, None, None))  # its maker
    # Behind a gateway, a name that only one seller uses still says who serves it.
    sellers = [(s, entry) for s in library.providers for entry in s.models if entry.is_match(bare)]
    if len({seller.id for seller, _ in sellers}) == 1:
        yield sellers[0]
