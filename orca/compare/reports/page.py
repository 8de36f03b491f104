"""The HTML report: one page without scripts, with a plot of pass rate against cost on a log scale."""

from collections.abc import Mapping, Sequence
from math import log10
from typing import NamedTuple

from orca.base.words import count, duration, money
from orca.compare import decision
from orca.compare.jobs import Row, failure_of, remark
from orca.compare.tally import HEADERS, Tally, by_task, by_variant, compared, in_words, tally
from orca.report.templates import page_of

LEFT, RIGHT, TOP, BOTTOM = 64, 936, 16, 336
_INSET = 40


class Point(NamedTuple):
    """One variant's point and confidence interval. `number` is its place among the variants, from 1."""

    number: int
    variant: str
    x: float
    y: float
    low: float
    high: float


class Plot(NamedTuple):
    """The plot's points and axis ticks. `left_out` names the variants with no judged fork or no cost."""

    points: list[Point]
    costs: list[tuple[float, str]]
    rates: list[tuple[float, str]]
    left_out: list[str]


def plot(variants: Mapping[str, Tally]) -> Plot:
    costs = {variant: cost for variant, figures in variants.items() if (cost := figures["costPerFork"])}
    ticks = _ticks(min(costs.values(), default=1), max(costs.values(), default=1))

    def x(cost: float) -> float:
        share = log10(cost / ticks[0]) / log10(ticks[-1] / ticks[0])
        return round(LEFT + _INSET + share * (RIGHT - LEFT - 2 * _INSET), 1)

    points = [
        Point(number, variant, x(costs[variant]), _y(figures["passRate"] or 0), *map(_y, interval))
        for number, (variant, figures) in enumerate(variants.items(), 1)
        if variant in costs and (interval := figures["interval"])
    ]
    return Plot(
        points,
        [(x(tick), f"${tick:,.8f}".rstrip("0").rstrip(".")) for tick in ticks],
        [(_y(quarter / 4), f"{quarter * 25}%") for quarter in range(5)],
        [variant for variant in variants if variant not in costs],
    )


def _ticks(least: float, most: float) -> list[float]:
    """Round amounts for the cost axis, from just below `least` to just above `most`."""
    steps = (1, 2, 5) if most / least < 300 else (1,)
    amounts = [step * 10.0**power for power in range(-9, 16) for step in steps]
    first = max((amount for amount in amounts if amount < least), default=least)
    last = min((amount for amount in amounts if amount > most), default=most * 10)
    return [first, *(amount for amount in amounts if first < amount < last), last]


def _y(rate: float) -> float:
    return round(BOTTOM - rate * (BOTTOM - TOP), 1)


def html_report(rows: Sequence[Row], links: Mapping[str, str]) -> str:
    """Render the decisions, the plot, the totals and the failures. `links` lead to viewers, by run id."""
    words = (count, duration, money, in_words, remark, failure_of, decision.in_cells, decision.in_a_sentence)
    variants = by_variant(rows)
    return page_of("orca.compare.reports", *words).render(
        rows=rows,
        noun=compared(rows),
        decisions=decision.decide(rows),
        decision_headers=decision.HEADERS,
        links=links,
        total=tally(rows),
        variants=variants,
        tasks=by_task(rows),
        task_count=len({row["task"] for row in rows}),
        headers=HEADERS,
        plot=plot(variants),
        frame={"LEFT": LEFT, "RIGHT": RIGHT, "TOP": TOP, "BOTTOM": BOTTOM},
    )
