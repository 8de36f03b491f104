"""The `billing` field of a `model.response`: what a cost depends on, beside the model and the counts."""

import re

from orca.trace.events import ModelResponse
from orca.wire.model import Json, Usage, WireError
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, present
from orca.wire.usage import dollars

_COUNTS = ("input", "output", "cache_read", "cache_write")
_MARKET = re.compile(r"https://router\.huggingface\.co/[\w-]+")  # the path names the seller


def seller_at(origin: str, url: str) -> str:
    """As much of a call's URL as its price depends on. The rest may be private."""
    return found[0] if (found := _MARKET.match(url)) else origin


def seller_of(reply: ModelResponse) -> str:
    """The server that first answered a recorded call."""
    return str((reply.billing or {}).get("seller", reply.upstream))


def billing_of(usage: Usage, seller: str = "") -> Object:
    """The field's value, which is empty for most calls. `seller` is given if it is not their `upstream`."""
    advisors = [
        {"model": model, **{f"{name}_tokens": getattr(used, name) for name in _COUNTS}, **billing_of(used)}
        for model, used in usage.advisors
    ]
    units = dict(usage.units)
    return present(
        seller=seller or None,
        units=units or None,
        tier=usage.tier or None,
        cost=usage.stated_cost,
        advisors=advisors or None,
    )


def usage_of(reply: ModelResponse) -> Usage | None:
    """What a recorded call used, or None if the provider did not say or the record makes no sense."""
    if reply.input_tokens is None and reply.output_tokens is None:
        return None
    counts = {f"{name}_tokens": max(getattr(reply, f"{name}_tokens") or 0, 0) for name in _COUNTS}
    billing = reply.billing or {}
    try:
        advisors = tuple((as_text(a.get("model")), _read(a)) for a in as_objects(billing.get("advisors")))
        return _read(billing | counts, advisors)
    except WireError:
        return None


def _read(fields: dict[str, Json], advisors: tuple[tuple[str, Usage], ...] = ()) -> Usage:
    fresh, output, read, written = (as_count(fields.get(f"{name}_tokens")) for name in _COUNTS)
    units = {name: as_count(count) for name, count in as_object(fields.get("units")).items()}
    tier, cost = as_text(fields.get("tier")), dollars(fields.get("cost"))
    return Usage(fresh, output, read, written, units, tier, cost, advisors)
