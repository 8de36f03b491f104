"""Set each variant against the first, and say whether it passes more often. No I/O.

Repeats of one task are not independent evidence about other tasks. So each task gives one difference,
between its two means, and the interval is Student's t interval over those. docs/suites.md has the method.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from math import ceil, sqrt
from statistics import NormalDist, fmean, variance
from typing import Literal, NamedTuple, TypedDict

from orca.base.words import UNKNOWN, count, duration, money
from orca.compare.jobs import Row
from orca.compare.tally import grouped

RISK = 0.05
"""The chance of naming any winner among variants that are equal."""
SMALLEST_OF_INTEREST = 0.1
"""The difference in pass rate to plan more forks for, if a smaller one is seen."""
HEADERS = ("Variant", "Verdict", "Pass rate", "Cost of a fork", "Time of a fork")
_POWER = NormalDist().inv_cdf(0.8)
_MOST_TASKS = 100_000


class Difference(TypedDict):
    """A variant's mean less the first variant's. One task gives no interval."""

    mean: float
    interval: tuple[float, float] | None


class Decision(TypedDict):
    """One variant against the first, on the `tasks` that both have a verdict for."""

    variant: str
    against: str
    verdict: Literal["better", "worse", "cannot tell yet"]
    tasks: int
    passRate: Difference | None
    cost: Difference | None
    wallMs: Difference | None
    moreTasks: int | None
    moreForks: int | None


class _Pair(NamedTuple):
    """The judged forks of one task."""

    first: list[Row]
    other: list[Row]


def decide(rows: Sequence[Row]) -> list[Decision]:
    """A decision for each variant but the first. They share `RISK` equally."""
    tasks = {
        variant: grouped((row for row in own if row["verdict"] != "error"), lambda row: row["task"])
        for variant, own in grouped(rows, lambda row: row["variant"]).items()
    }
    first, *others = tasks or [""]
    decisions = []
    for other in others:
        pairs = [_Pair(tasks[first][task], own) for task, own in tasks[other].items() if task in tasks[first]]
        decisions.append(_decision(other, first, pairs, RISK / len(others)))
    return decisions


def _decision(variant: str, against: str, pairs: Sequence[_Pair], risk: float) -> Decision:
    rates = _differences(pairs, _passed)
    priced = [pair for pair in pairs if all(row["cost"] is not None for row in (*pair.first, *pair.other))]
    forks = sum(len(pair.first) + len(pair.other) for pair in pairs)
    decision = Decision(
        variant=variant,
        against=against,
        verdict="cannot tell yet",
        tasks=len(pairs),
        passRate=_difference(rates, risk, least=_unseen_rate(forks / 2, risk) if pairs else 0, limit=1),
        cost=_difference(_differences(priced, lambda row: row["cost"] or 0), risk),
        wallMs=_difference(_differences(pairs, lambda row: row["wallMs"]), risk),
        moreTasks=None,
        moreForks=None,
    )
    low, high = (decision["passRate"] and decision["passRate"]["interval"]) or (0, 0)
    if low > 0 or high < 0:
        decision["verdict"] = "better" if low > 0 else "worse"
    elif pairs:
        decision["moreTasks"] = more = _tasks_needed(pairs, rates, forks / len(pairs), risk) - len(pairs)
        decision["moreForks"] = ceil(more * forks / len(pairs))
    return decision


def _passed(row: Row) -> float:
    return row["verdict"] == "pass"


def _differences(pairs: Sequence[_Pair], measure: Callable[[Row], float]) -> list[float]:
    return [fmean(map(measure, other)) - fmean(map(measure, first)) for first, other in pairs]


def _difference(
    values: Sequence[float], risk: float, *, least: float = 0, limit: float = float("inf")
) -> Difference | None:
    """The mean, with an interval that reaches at least `least` to each side and stays within ±`limit`."""
    if not values:
        return None
    mean, interval = fmean(values), None
    if len(values) > 1:
        margin = max(_margin(mean, variance(values), len(values), risk), least)
        interval = round(max(mean - margin, -limit), 8), round(min(mean + margin, limit), 8)
    return Difference(mean=round(mean, 8), interval=interval)


def _margin(mean: float, spread: float, tasks: int, risk: float) -> float:
    """Half the interval. The variance `spread` is widened as if the variants had tied on one more task.

    Without that, two tasks that agree by chance would have no variance, and so look certain.
    """
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(tasks - 1, 1 - risk / 2)) * sqrt((spread + mean**2 / (tasks - 1)) / tasks)


def _unseen_rate(forks: float, risk: float) -> float:
    """How often something can happen and still not have been seen in this many forks."""
    return float(1 - risk ** (1 / forks))


def _tasks_needed(pairs: Sequence[_Pair], rates: Sequence[float], forks_each: float, risk: float) -> int:
    """How many tasks would show the difference seen so far four times in five."""
    size = max(abs(fmean(rates)), SMALLEST_OF_INTEREST)
    chance = fmean(  # the variance that repeats alone cause, which is all that a single task can tell
        sum(variance(map(_passed, rows)) / len(rows) for rows in pair if len(rows) > 1) for pair in pairs
    )
    spread = max(variance(rates) if len(rates) > 1 else 0, chance)

    def is_enough(tasks: int) -> bool:
        margin = max(_margin(size, spread, tasks, risk), _unseen_rate(tasks * forks_each / 2, risk))
        return margin + _POWER * sqrt(spread / tasks) < size

    return bisect_left(range(_MOST_TASKS), True, lo=len(pairs) + 1, key=is_enough)


def in_cells(decision: Decision) -> tuple[str, ...]:
    """The table cells that go under `HEADERS`."""
    return (
        decision["variant"],
        decision["verdict"],
        _cell(decision["passRate"], lambda share: f"{share * 100:.0f}", " points"),
        _cell(decision["cost"], money),
        _cell(decision["wallMs"], lambda ms: duration(round(ms))),
    )


def _cell(difference: Difference | None, spell: Callable[[float], str], unit: str = "") -> str:
    def signed(value: float) -> str:
        return f"{'-' if value < 0 else '+'}{spell(abs(value))}"

    if difference is None:
        return UNKNOWN
    interval = difference["interval"]
    return f"{signed(difference['mean'])}{unit}" + (
        f" ({' to '.join(map(signed, interval))})" if interval else ""
    )


def in_a_sentence(decision: Decision) -> str:
    variant, against, tasks = decision["variant"], decision["against"], count(decision["tasks"], "task")
    if decision["verdict"] != "cannot tell yet":
        return f"{variant} is {decision['verdict']} than {against}, by its pass rate on {tasks}."
    opening, rate = f"{variant} against {against}: cannot tell yet", decision["passRate"]
    if rate is None:
        return f"{opening}, since no task has a verdict for both."
    points = max(abs(rate["mean"]), SMALLEST_OF_INTEREST) * 100
    forks, new = count(decision["moreForks"] or 0, "more fork"), count(decision["moreTasks"] or 0, "new task")
    return f"{opening} from {tasks}. About {forks}, on {new}, would show a difference of {points:.0f} points."
