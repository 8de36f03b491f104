"""Prices, and a fork's caps."""

import pytest

from orca.base.config import Price
from orca.providers.budget import Budget
from orca.providers.prices import cost_of, list_price
from orca.wire.model import Usage

MILLION_EACH = Usage(input=10**6, output=10**6, cache_read=10**6, cache_write=10**6)


def test_cached_tokens_have_their_own_prices():
    assert cost_of("claude-haiku-4-5", MILLION_EACH, {}) == pytest.approx(1 + 5 + 0.1 + 1.25)
    assert list_price("gateway/gpt-5-mini", {}) == (0.25, 2)


def test_the_users_prices_win_and_tell_providers_apart():
    prices = {"llama": Price(input=1, output=2), "local/llama": Price(input=0, output=0)}
    assert [cost_of(name, MILLION_EACH, prices) for name in ("llama", "far/llama", "local/llama")] == [
        5,
        5,
        0,
    ]
    assert cost_of("gpt-5", MILLION_EACH, {"gpt-5": Price(input=1, output=1, cache_read=0)}) == 3


def test_an_unknown_price_is_not_zero():
    assert cost_of("no-such-model", Usage(), {}) is None


def priced(**caps):
    return Budget(
        price=lambda model, usage, url: usage.input / 100 if model == "m" else None,
        **{"max_turns": None, "max_cost": None, **caps},
    )


def test_the_turn_cap_admits_exactly_that_many_calls():
    budget = priced(max_turns=2)
    assert [budget.admit("free") for _ in range(3)] == [None, None, "it reached --max-turns 2"]


def test_the_cost_cap_stops_the_call_after_it_is_reached():
    budget = priced(max_cost=1)
    budget.charge("m", Usage(input=99))
    assert budget.admit("m") is None
    budget.charge("m", Usage(input=1))
    assert "it reached --max-cost 1 " in budget.admit("m") and budget.used_up


def test_a_cost_cap_that_cannot_hold_admits_nothing():
    budget = priced(max_cost=1)
    assert "no known price" in budget.admit("other")
    budget.charge("m", None)
    assert "reported no usage" in budget.admit("m")
    assert not budget.used_up
