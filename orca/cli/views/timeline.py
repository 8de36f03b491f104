"""What `orca show` prints."""

import shlex
from collections.abc import Iterator, Sequence

from orca.base.words import count, duration, excerpt, joined, money, some
from orca.cli.views.changes import status
from orca.cli.views.page import Page, Piece, heading, pad
from orca.report.content import as_text
from orca.report.show import Brief, Detail, Shown
from orca.report.timeline import EventRow
from orca.report.usage import RunUsage, Totals

_WHAT = 24
_ATTENTION = 12
_FILES = 8
_PASTED = 200
_COLOURS = {
    "TOOL": "cyan",
    "SHELL": "cyan",
    "FILE": "green",
    "NET": "yellow",
    "DIVERGE": "yellow",
    "SNAP": "dim",
    "MCP": "cyan",
    "USER": "bold",
}


def run(page: Page, shown: Shown, filtered: bool, everything: bool) -> Iterator[str]:
    """Print the header, the findings, the timeline and the cost. With a filter, only the header and rows."""
    rows = shown["events"]
    visible = rows if everything else [row for row in rows if not row["routine"]] or rows
    yield from _header(page, shown)
    if not filtered:
        yield from (*_attention(page, shown), *_brief(page, shown["brief"]))
    yield ""
    yield from (
        _rows(page, visible) if visible else [page.line("No event matches." if filtered else "No events.")]
    )
    if not filtered:
        yield ""
        yield from _usage(page, shown["usage"])
    if hidden := len(rows) - len(visible):
        tips = "--all shows them, and --seq N one event in full"
        yield ""
        yield from page.prose(f"{count(hidden, 'routine event')} left out; {tips}.", style="dim")


def costs(page: Page, shown: Shown) -> Iterator[str]:
    rows = [heading("TURN", "MODEL", "IN", "CACHED", "OUT", "COST", "FROM")]
    for turn in shown["usage"]["turns"]:
        figures = (f"{n:,}" for n in (turn["input"], turn["cacheRead"] + turn["cacheWrite"], turn["output"]))
        source = "live" if turn["live"] else "trace"
        rows.append([str(turn["turn"]), turn["model"], *figures, money(turn["cost"]), source])
    yield from (*_header(page, shown), "", *page.table(rows), "", *_usage(page, shown["usage"]))


def event(page: Page, detail: Detail) -> Iterator[str]:
    """One event: its attributes, its neighbours, and then its content."""
    raw, row = detail["event"], detail["row"]
    title = f"seq {row['seq']}  {raw['type']}"
    yield page.line((title, "bold"), f"  turn {row['turn']}, by {raw['actor']}, {raw['ts']}")
    attrs = raw.get("attrs", {})
    attrs = {key: value for key, value in attrs.items() if (raw["type"], key) != ("tool.call", "input")}
    width = min(max(map(len, attrs), default=0), _WHAT)
    for key, value in attrs.items():
        yield from page.prose(as_text(value), (f"  {pad(key, width)}  ", "dim"))
    for name, links in (("Caused by", detail["causes"]), ("Led to", detail["effects"])):
        yield from page.section(name) if links else ()
        for link in links:
            why = (f"  (inferred: {link['rule']})" if link["inferred"] else "", "dim")
            yield page.line(f"  {link['seq']} {link['kind']}  {link['label']}", why, f"  {link['detail']}")
    for section in detail["sections"]:
        yield from page.section(section["title"])
        yield from (
            page.patch(section["text"], "  ") if raw["type"] == "fs.change" else page.block(section["text"])
        )


def _tokens(totals: Totals) -> str:
    return joined(
        f"{totals['input']:,} in",
        f"{totals['cacheRead']:,} cache read" if totals["cacheRead"] else "",
        f"{totals['cacheWrite']:,} cache write" if totals["cacheWrite"] else "",
        f"{totals['output']:,} out",
    )


def _header(page: Page, shown: Shown) -> Iterator[str]:
    ending = "no exit code" if shown["exitCode"] is None else f"exit {shown['exitCode']}"
    facts = joined(shown["adapter"], count(shown["turns"], "turn"), duration(shown["durationMs"]), ending)
    yield page.line((shown["runId"], "bold"), f"  {facts}", aside=shown["createdAt"])
    yield page.line((shlex.join(shown["argv"]), "dim"))
    if "forkPoint" in shown:
        model = f" onto {shown['forkModel']}" if "forkModel" in shown else ""
        yield page.line(f"a fork of {shown.get('parentRun', 'a run')} at seq {shown['forkPoint']}{model}")
    elif "parentRun" in shown:
        yield page.line(f"a replay of {shown['parentRun']}")


def _attention(page: Page, shown: Shown) -> Iterator[str]:
    items = shown["attention"][:_ATTENTION]
    if items:
        yield from page.section("Needs attention")
    width = max((len(str(item["seq"])) for item in items), default=0)
    for item in items:
        mark, colour = ("✗", "red") if item["level"] == "error" else ("!", "yellow")
        yield from page.prose(item["message"], (f"  {mark} seq {item['seq']:<{width}}  ", colour))
        command = shlex.join(["orca", *item.get("next", ())])
        if "next" in item and command.isprintable() and len(command) < _PASTED:  # whole, or not at all
            yield " " * (width + 10) + page.paint(command, "dim")
    if more := len(shown["attention"]) - len(items):
        yield page.line((f"  and {more:,} more, which --json lists", "dim"))


def _brief(page: Page, brief: Brief) -> Iterator[str]:
    yield ""
    if brief["asked"]:
        yield from page.prose(excerpt(brief["asked"]), ("Asked     ", "bold"))
    files = brief["files"] or []
    rows: list[list[Piece]] = [["", file["path"], status(file)] for file in files[:_FILES]]
    if len(files) > _FILES:
        rows.append(["", (f"and {len(files) - _FILES:,} more", "dim"), ""])
    rows = rows or [["", "unknown: there are no snapshots" if brief["files"] is None else "nothing"]]
    rows[0][0] = ("Changed ", "bold")
    yield from page.table(rows)
    if brief["answered"]:
        yield from page.prose(excerpt(brief["answered"]), ("Answered  ", "bold"))


def _rows(page: Page, rows: Sequence[EventRow]) -> Iterator[str]:
    digits = max(len(str(rows[-1]["seq"])), len("SEQ"))
    kinds = max(len("KIND"), *(len(row["kind"]) for row in rows))
    labels = max(
        [len("WHAT"), *(len(row["label"]) for row in rows if row["detail"] and len(row["label"]) <= _WHAT)]
    )
    yield page.line((f"{'SEQ':>{digits}}  {'KIND':<{kinds}}  {'WHAT':<{labels}}  DETAIL", "bold"))
    turn = 0
    for row in rows:
        if row["turn"] > turn:
            turn = row["turn"]
            yield page.line((f"{'─' * digits}  turn {turn}", "dim"))
        colour = "red" if row["failed"] else _COLOURS.get(row["kind"], "")
        quiet = "dim" if row["routine"] or row["kind"] == "SNAP" else ""
        pieces: list[Piece] = [
            (f"{row['seq']:>{digits}}  ", "dim"),
            (f"{row['kind']:<{kinds}}  ", quiet or colour),
            (f"{pad(row['label'], labels)}  ", "red" if row["failed"] else quiet),
            (row["detail"], quiet),
        ]
        yield page.line(*pieces, aside=row["meta"])


def _usage(page: Page, used: RunUsage) -> Iterator[str]:
    def bill(totals: Totals) -> str:
        cost = "unknown" if totals["cost"] is None else money(totals["cost"])
        return f"{count(totals['calls'], 'call')}, {_tokens(totals)}, cost {cost}"

    if used["replayed"]["calls"]:
        yield from page.prose(
            bill(used["live"]) if used["live"]["calls"] else "no calls", ("Live      ", "bold")
        )
        yield from page.prose(f"{bill(used['replayed'])} when recorded", ("Replayed  ", "bold"))
    else:
        yield from page.prose(bill(used) if used["calls"] else "no model calls", ("Usage  ", "bold"))
    if used["unpriced"]:
        names = some([name or "an unnamed model" for name in used["unpriced"]])
        yield from page.prose(
            f"No price is known for {names}; add one under `prices` in the config.", style="dim"
        )
    if used["uncounted"]:
        yield from page.prose(f"{count(used['uncounted'], 'call')} came with no token counts.", style="dim")
