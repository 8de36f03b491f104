"""The HTML report: one page without scripts, with a plot of pass rate against cost on a log scale."""

from collections.abc import Mapping, Sequence
from math import log10
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from orca.base.text import printable
from orca.base.words import count, duration, money
from orca.compare.jobs import Row, remark
from orca.compare.tally import HEADERS, Tally, by_model, by_task, in_words, tally

LEFT, RIGHT, TOP, BOTTOM = 64, 936, 16, 336
_INSET = 40


class Point(NamedTuple):
    """One model's point and confidence interval. `number` is its position in the list of models, from 1."""

    number: int
    model: str
    x: float
    y: float
    low: float
    high: float


class Plot(NamedTuple):
    """The plot's points and axis ticks. `left_out` names the models with no judged fork or no cost."""

    points: list[Point]
    costs: list[tuple[float, str]]
    rates: list[tuple[float, str]]
    left_out: list[str]


def plot(models: Mapping[str, Tally]) -> Plot:
    costs = {model: cost for model, figures in models.items() if (cost := figures["costPerFork"])}
    ticks = _ticks(min(costs.values(), default=1), max(costs.values(), default=1))

    def x(cost: float) -> float:
        share = log10(cost / ticks[0]) / log10(ticks[-1] / ticks[0])
        return round(LEFT + _INSET + share * (RIGHT - LEFT - 2 * _INSET), 1)

    points = [
        Point(number, model, x(costs[model]), _y(figures["passRate"] or 0), *map(_y, interval))
        for number, (model, figures) in enumerate(models.items(), 1)
        if model in costs and (interval := figures["interval"])
    ]
    return Plot(
        points,
        [(x(tick), f"${tick:,.8f}".rstrip("0").rstrip(".")) for tick in ticks],
        [(_y(quarter / 4), f"{quarter * 25}%") for quarter in range(5)],
        [model for model in models if model not in costs],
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


def html_report(rows: Sequence[Row]) -> str:
    """Render the plot, followed by tables by model, by task and by fork."""
    environment = Environment(
        loader=PackageLoader("orca.compare.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"count": count, "duration": duration, "money": money}
    environment.filters |= {"in_words": in_words, "remark": remark}
    models = by_model(rows)
    return environment.get_template("page.html").render(
        rows=rows,
        total=tally(rows),
        models=models,
        tasks=by_task(rows),
        task_count=len({row["task"] for row in rows}),
        headers=HEADERS,
        plot=plot(models),
        frame={"LEFT": LEFT, "RIGHT": RIGHT, "TOP": TOP, "BOTTOM": BOTTOM},
    )
