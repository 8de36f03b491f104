"""Statistics over result rows. Rows with the verdict `error` are counted apart and left out of every rate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import sqrt
from statistics import NormalDist, median
from typing import TypedDict, TypeVar

from orca.base.words import UNKNOWN, duration, money
from orca.compare.jobs import Row

Group = TypeVar("Group", bound=Hashable)

HEADERS = ("Passed", "Rate", "95% interval", "Errors", "Cost", "Cost/pass", "Median time")
_Z = NormalDist().inv_cdf(0.975)


class Tally(TypedDict):
    """Totals for a group of forks. `cost` covers all of them; rates and averages cover the judged ones."""

    passed: int
    failed: int
    errors: int
    passRate: float | None
    interval: tuple[float, float] | None
    cost: float | None
    costPerFork: float | None
    costPerPass: float | None
    medianWallMs: int | None


def wilson(passed: int, tried: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a pass rate."""
    centre = passed + _Z**2 / 2
    spread = _Z * sqrt(passed * (tried - passed) / tried + _Z**2 / 4)
    low, high = (round((centre + side * spread) / (tried + _Z**2), 4) for side in (-1, 1))
    return abs(low), high  # rounding can leave -0.0


def tally(rows: Sequence[Row]) -> Tally:
    """Add up rows. One unknown cost makes the sum unknown."""
    judged = [row for row in rows if row["verdict"] != "error"]
    passed = sum(row["verdict"] == "pass" for row in judged)
    spent = _cost(judged)
    return Tally(
        passed=passed,
        failed=len(judged) - passed,
        errors=len(rows) - len(judged),
        passRate=passed / len(judged) if judged else None,
        interval=wilson(passed, len(judged)) if judged else None,
        cost=_cost([row for row in rows if row["verdict"] != "error" or row["inputTokens"]]),
        costPerFork=None if spent is None else round(spent / len(judged), 8),
        costPerPass=None if spent is None or not passed else round(spent / passed, 8),
        medianWallMs=round(median(row["wallMs"] for row in judged)) if judged else None,
    )


def grouped(rows: Iterable[Row], key: Callable[[Row], Group]) -> dict[Group, list[Row]]:
    """The rows of each group, in the order in which the groups first appear."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def by_model(rows: Sequence[Row]) -> dict[str, Tally]:
    return {model: tally(own) for model, own in grouped(rows, lambda row: row["model"]).items()}


def by_variant(rows: Sequence[Row]) -> dict[str, Tally]:
    return {variant: tally(own) for variant, own in grouped(rows, lambda row: row["variant"]).items()}


def by_task(rows: Sequence[Row]) -> dict[tuple[str, str], Tally]:
    return {key: tally(own) for key, own in grouped(rows, lambda row: (row["task"], row["variant"])).items()}


def compared(rows: Sequence[Row]) -> str:
    """What to call the things compared: `model`, if each variant is just that, or else `variant`."""
    return "model" if all(row["variant"] == row["model"] for row in rows) else "variant"


def in_words(figures: Tally) -> tuple[str, ...]:
    """Format a tally as the table cells that go under `HEADERS`."""
    rate, interval = figures["passRate"], figures["interval"]
    return (
        f"{figures['passed']}/{figures['passed'] + figures['failed']}",
        UNKNOWN if rate is None else _percent(rate),
        UNKNOWN if interval is None else " to ".join(map(_percent, interval)),
        str(figures["errors"]),
        money(figures["cost"]),
        money(figures["costPerPass"]),
        duration(figures["medianWallMs"]) or UNKNOWN,
    )


def _percent(share: float) -> str:
    """Format a share as a percentage, without rounding a partial result to 0% or 100%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def _cost(rows: Sequence[Row]) -> float | None:
    costs = [row["cost"] for row in rows if row["cost"] is not None]
    return round(sum(costs), 8) if rows and len(costs) == len(rows) else None
