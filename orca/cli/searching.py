"""`list`, `search` and `why`. They do without `views/`, whose imports would take longer than their work."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.text import printable
from orca.base.words import UNKNOWN, excerpt, money
from orca.cli.app import command
from orca.cli.console import Console

if TYPE_CHECKING:
    from orca.search.queries import Hit
    from orca.search.rows import RunRow
    from orca.search.why import Why

_Agent = Annotated[str | None, Option(metavar="NAME", help="Only runs of this agent.")]
_Since = Annotated[str | None, Option(metavar="WHEN", help="Only runs from this date on, or as young as 7d.")]
_Until = Annotated[str | None, Option(metavar="WHEN", help="Only runs up to this date or age.")]
_Path = Annotated[
    str | None, Option("--path", metavar="PATH", help="Only runs that changed this file, folder or glob.")
]
_PLACE = re.compile(r"(.+?)(?::|#L)([0-9]{1,9})(?::[0-9]+)?:?", re.DOTALL)  # as grep and compilers print it
_HEADERS = ("RUN", "WHEN", "AGENT", "FILES", "OUTCOME", "COST", "PROMPT")
_DEEPEST = 4
_CAVEATS = {
    ("evidence", "command"): "No call spells this line out. It appeared while this step ran.",
    ("kind", "fork"): "A fork works on a copy. It wrote this line only if you took over its changes.",
}


@command("list")
def list_runs(
    console: Console, agent: _Agent = None, since: _Since = None, until: _Until = None, path: _Path = None
) -> None:
    """List this project's runs, newest first, with forks under their parent."""
    runs = console.orca.list(agent=agent, since=since, until=until, path=path)
    if runs or console.json:
        console.result(runs, _table(console, runs))
    elif agent or since or until or path:
        console.log(Log("info", "list.empty", "no run passes these filters"))
    else:
        hint = "try `orca import --all`, `orca quickstart` or `orca record`"
        console.log(Log("info", "list.empty", "no runs here yet", hint))


@command("search")
def search(
    console: Console,
    words: Annotated[list[str], Argument(metavar="TEXT", help="The words to find, in any case.")],
    kind: Annotated[
        list[str] | None, Option(metavar="LIST", help="Only these kinds: prompt,reply,command,path")
    ] = None,
    agent: _Agent = None,
    since: _Since = None,
    until: _Until = None,
    path: _Path = None,
    limit: Annotated[int, Option(metavar="N", help="Show this many matches at most.")] = 50,
) -> None:
    """Find prompts, replies, commands and paths in all runs."""
    kinds = [name for names in kind or () for name in names.split(",")]
    hits = console.orca.search(
        " ".join(words), kinds=kinds, agent=agent, since=since, until=until, path=path, limit=limit
    )
    if not hits:
        console.log(Log("info", "search.empty", "nothing found"))
    console.result(hits, _hits(console, hits))


@command("why")
def why(
    console: Console, place: Annotated[str, Argument(metavar="FILE:LINE", help="A line of today's code.")]
) -> None:
    """Find the run, the prompt and the step that wrote a line."""
    if not (found := _PLACE.fullmatch(place.strip())):
        raise UsageError(f"{place} names no line", "write it as FILE:LINE, such as src/app.py:42")
    result = console.orca.why(found[1], int(found[2]))
    console.result(result, _explained(console, result))


def _table(console: Console, runs: list["RunRow"]) -> Iterator[str]:
    rows = [
        (
            "  " * (min(depth, _DEEPEST) - 1) + "└ " * (depth > 0) + run["runId"],
            _when(run["createdAt"]),
            excerpt(run["agent"], 20) or UNKNOWN,
            run["filesChanged"],
            run["outcome"],
            money(run["cost"]),
            _title(run, is_nested=depth > 0),
        )
        for depth, run in _nested(runs)
    ]
    head, *lines = console.table(_HEADERS, rows)
    yield from (head, *_cut(lines))


def _nested(runs: list["RunRow"]) -> Iterator[tuple[int, "RunRow"]]:
    """Each run with its depth, followed by those made from it, oldest first."""
    ids, children = {run["runId"] for run in runs}, dict[str, list["RunRow"]]()
    for run in runs:
        children.setdefault(_source(run), []).append(run)
    # A run whose source is listed comes up by itself only if forged runs name each other in a circle.
    waiting = [(0, run) for run in sorted(runs, key=lambda run: _source(run) in ids)][::-1]
    while waiting:
        depth, run = waiting.pop()
        if run["runId"] in ids:
            ids.remove(run["runId"])
            waiting += [(depth + 1, child) for child in children.get(run["runId"], ())]
            yield depth, run


def _source(run: "RunRow") -> str:
    return run.get("parentRun") or run.get("logRun", "")


def _title(run: "RunRow", *, is_nested: bool) -> str:
    origin = "" if is_nested or not _source(run) else f" of {_source(run)}"
    label = {
        "replay": f"[replay{origin}] ",
        "fork": f"[fork{origin} at {run.get('forkPoint')}, {excerpt(run['model'], 40) or UNKNOWN}] ",
        "revived": f"[revival{origin}] ",
        "imported": "[log] ",
    }
    return label.get(run["kind"], "") + excerpt(run["prompt"], 100)


def _hits(console: Console, hits: list["Hit"]) -> Iterator[str]:
    for run, group in groupby(hits, lambda hit: hit["runId"]):
        own = list(group)
        about = f"{run}  {_when(own[0]['createdAt'])}  {own[0]['agent']}  {excerpt(own[0]['prompt'], 100)}"
        yield from (console.paint(line, "bold") for line in _cut([printable(about)]))
        yield from _cut(
            printable(f"  turn {hit['turn']:<3} seq {hit['seq']:<4} {hit['kind']:<7}  {hit['text']}")
            for hit in own
        )


def _explained(console: Console, why: "Why") -> Iterator[str]:
    place = console.paint(printable(f"{why['path']}:{why['line']}"), "bold")
    yield from (f"{place}  {printable(excerpt(why['text']))}", "")
    if not why["runId"]:
        yield f"No run wrote this line: {why['reason']}."
        return
    facts = {
        "Run": f"{why['runId']}, {why['agent']}, {_when(why['writtenAt'])}",
        "Prompt": why["prompt"],
        "Said": why["said"],
        f"Turn {why['turn']}": "  ".join(filter(None, (why["tool"], why["summary"]))),
        "File then": why["writtenTo"] * (why["writtenTo"] != why["path"]),
        "Commit": (why["commit"] or "none yet")[:12],
        "Note": " ".join(text for (name, value), text in _CAVEATS.items() if why.get(name) == value),
        "More": f"orca show {why['runId']} --seq {why['seq']}",
    }
    width = max(min(shutil.get_terminal_size((100, 0)).columns, 100) - 11, 30)
    for name, text in facts.items():
        for number, line in enumerate(textwrap.wrap(printable(text), width, break_on_hyphens=False)):
            yield console.paint(f"{'' if number else name:<11}", "dim") + line


def _when(time: str) -> str:
    try:
        return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"
    except (OverflowError, ValueError):  # a forged time at the calendar's edge
        return UNKNOWN


def _cut(lines: Iterable[str]) -> Iterator[str]:
    """Lines cut to the terminal's width. In a pipe they are whole, unless COLUMNS is set."""
    width = shutil.get_terminal_size((0, 0)).columns
    return (f"{line[: width - 1]}…" if 0 < width < len(line) else line for line in lines)
