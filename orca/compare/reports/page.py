"""The HTML report: one self-contained page without scripts."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from orca.base.text import printable
from orca.base.words import count, duration, money
from orca.compare.jobs import Row, remark
from orca.compare.reports import plot
from orca.compare.tally import HEADERS, by_model, by_task, in_words, tally


def page(rows: Sequence[Row]) -> str:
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
        plot=plot.plot(models),
        frame=plot,
    )
