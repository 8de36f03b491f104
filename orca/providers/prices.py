"""What tokens cost: the user's own prices first, then the genai-prices library. Unknown is None, never 0."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from orca.base.errors import OrcaError
from orca.wire.model import Usage

if TYPE_CHECKING:
    from orca.base.config import Price


def cost_of(model: str, usage: Usage, overrides: Mapping[str, "Price"]) -> float | None:
    """The cost of one call in US dollars. Price calls one by one: a long prompt can cost more a token."""
    if price := overrides.get(model) or overrides.get(model.partition("/")[2]):
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        tokens = usage.input * price.input + usage.output * price.output
        return (tokens + usage.cache_read * read + usage.cache_write * write) / 1e6
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        return float(genai_prices.calc_price(counted, model.rpartition("/")[2]).total_price)
    except (LookupError, ValueError):
        return None


def list_price(model: str, overrides: Mapping[str, "Price"]) -> tuple[float | None, float | None]:
    """The price of a million input and of a million output tokens, in short calls."""
    costs = (cost_of(model, usage, overrides) for usage in (Usage(input=1000), Usage(output=1000)))
    read, written = (None if cost is None else round(cost * 1000, 6) for cost in costs)
    return read, written


def has_price(model: str, overrides: Mapping[str, "Price"]) -> bool:
    """Whether `cost_of` knows the model."""
    return cost_of(model, Usage(), overrides) is not None


def require_price(model: str, overrides: Mapping[str, "Price"], flag: str) -> None:
    """Refuse a cap on cost that could not be kept."""
    if not has_price(model, overrides):
        hint = f"give it one with `orca setup --price {model}=INPUT,OUTPUT`, in dollars a million tokens"
        raise OrcaError(f"{flag} cannot hold: {model} has no known price", hint)
