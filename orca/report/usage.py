"""Tokens and cost. A cost that cannot be known is None, never 0."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypedDict

from orca.base.config import Price, load_config
from orca.base.words import excerpt
from orca.providers.prices import cost_of
from orca.record.billing import seller_of, usage_of
from orca.report.content import model_of
from orca.trace.events import ModelResponse
from orca.trace.reader import Trace
from orca.wire.model import Usage


class Totals(TypedDict):
    """The sums of some model calls. `input` leaves out the cached tokens. `cost` is in US dollars."""

    calls: int
    input: int
    output: int
    cacheRead: int
    cacheWrite: int
    cost: float | None


class TurnUsage(Totals):
    """One turn, with its side calls. `live` is False if all of it was served from a trace."""

    turn: int
    model: str
    live: bool


class RunUsage(Totals):
    """All the calls, then those that reached a provider, and those served from a trace at no new cost."""

    live: Totals
    replayed: Totals
    turns: list[TurnUsage]
    unpriced: list[str]
    """The models that have no known price."""
    uncounted: int
    """The calls for which the provider gave no token counts."""


class _Call(NamedTuple):
    turn: int
    model: str
    live: bool
    tokens: Usage | None
    cost: float | None


def usage(trace: Trace, prices: Mapping[str, Price] | None = None) -> RunUsage:
    """What a run's model calls used. `prices` are the config's unless given."""
    calls = list(_calls(trace, load_config().prices if prices is None else prices))
    turns = defaultdict(list)
    for call in calls:
        turns[call.turn].append(call)
    return RunUsage(
        **_totals(calls),
        live=_totals([call for call in calls if call.live]),
        replayed=_totals([call for call in calls if not call.live]),
        turns=[
            TurnUsage(**_totals(own), turn=turn, model=own[0].model, live=any(call.live for call in own))
            for turn, own in sorted(turns.items())
        ],
        unpriced=sorted({call.model for call in calls if call.tokens and call.cost is None}),
        uncounted=sum(call.tokens is None for call in calls),
    )


def _calls(trace: Trace, prices: Mapping[str, Price]) -> Iterator[_Call]:
    for request, response in trace.exchanges():
        if response is None or response.source == "orca":
            continue
        tokens, model = usage_of(response), excerpt(model_of(request, response), 100)
        if tokens or response.status < 400:  # a refused call is not charged for
            cost = cost_of_reply(model, response, prices)
            yield _Call(request.turn, model, response.source != "trace", tokens, cost)


def cost_of_reply(model: str, response: ModelResponse, prices: Mapping[str, Price]) -> float | None:
    """What one call cost at its time, with its seller."""
    tokens = usage_of(response)
    return (
        cost_of(model, tokens, prices, seller_of(response), _time(response.ts)) if tokens and model else None
    )


def _time(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _totals(calls: Sequence[_Call]) -> Totals:
    counted = [call.tokens for call in calls if call.tokens]
    costs = [call.cost for call in calls if call.cost is not None]
    return Totals(
        calls=len(calls),
        input=sum(tokens.input for tokens in counted),
        output=sum(tokens.output for tokens in counted),
        cacheRead=sum(tokens.cache_read for tokens in counted),
        cacheWrite=sum(tokens.cache_write for tokens in counted),
        cost=round(sum(costs, 0.0), 8) if len(costs) == len(calls) else None,
    )
