"""The cards of one run: its outcome with the steps that led there, and its causal graph."""

from orca.base.words import UNKNOWN, count, duration, money
from orca.report.attention import attention
from orca.report.cards.canvas import ACCENT, BAD, GOOD, INK, MARGIN, MUTED, WARN, WIDTH, Canvas
from orca.report.files import event_at
from orca.report.graph import CausalGraph, Node, family_of, graph, lay_out
from orca.report.summary import Summary, summarize
from orca.report.timeline import EventRow, row_of
from orca.trace.events import FsChange
from orca.trace.reader import Trace

MAX_STEPS = 8
MAX_NODES = 16
_MAX_FINDINGS = 3
_HUES = {"model": "#b69cff", "tool": ACCENT, "shell": WARN, "fs": "#45d6c8", "other": MUTED}
_INNER = WIDTH - 2 * MARGIN
_HEIGHT, _DOWN, _GAP = 50, 70, 44  # a node's height, a row's, and the space between lanes
_Point = tuple[float, float]


def run_card(trace: Trace, to: int | None = None) -> str:
    """Figures, findings, and the last steps of the chain that ends at `to`, or at what went wrong."""
    run, chain = summarize(trace), _chain(trace, to)
    card = _start(run)
    y = _draw_figures(card, run, Canvas.TOP - 10)
    for item in attention(trace)[:_MAX_FINDINGS]:
        card.draw("circle", cx=MARGIN + 6, cy=y + 14, r=5, fill=BAD if item["level"] == "error" else WARN)
        card.text(MARGIN + 24, y + 20, item["message"], width=_INNER - 24)
        y += 32
    rows = {node["seq"]: row_of(trace, event_at(trace, node["seq"])) for node in chain["nodes"]}
    steps = [node for node in chain["nodes"][:-1] if _tells(node, rows[node["seq"]])] + chain["nodes"][-1:]
    for node in steps[-MAX_STEPS:]:
        _draw_step(card, rows[node["seq"]], _HUES[family_of(node["type"])], y + 14)
        y += 50
    return card.finish(y + 6, _ending(chain, len(steps) - MAX_STEPS))


def graph_card(trace: Trace, to: int | None = None) -> str:
    """The end of the same chain, as a graph. Inferred edges are dashed."""
    chain, card = _chain(trace, to), _start(summarize(trace))
    nodes = {node["seq"]: node for node in chain["nodes"][-MAX_NODES:]}
    edges = [edge for edge in chain["edges"] if edge["from"] in nodes and edge["to"] in nodes]
    layout = lay_out(CausalGraph(nodes=list(nodes.values()), edges=edges), keep=max(nodes, default=None))
    across = (_INNER + _GAP) / max(len(layout["lanes"]), 2)
    top, width = Canvas.TOP + 22, across - _GAP
    for lane, name in enumerate(layout["lanes"]):
        card.text(MARGIN + lane * across, top - 16, name.upper(), size=13, fill=MUTED)
    corners = {p["seq"]: (MARGIN + p["lane"] * across, top + p["row"] * _DOWN) for p in layout["places"]}
    for edge in edges:
        path = _edge_path(corners[edge["from"]], corners[edge["to"]], width)
        dashes = "6 5" if edge["kind"] == "inferred" else "none"
        card.draw("path", d=path, fill="none", stroke=ACCENT, stroke_width=1.8, stroke_dasharray=dashes)
    for seq, corner in corners.items():
        _draw_node(
            card, row_of(trace, event_at(trace, seq)), _HUES[family_of(nodes[seq]["type"])], corner, width
        )
    bottom = max((y + _HEIGHT for _, y in corners.values()), default=top)
    legend = "Solid edges are recorded, dashed ones inferred."
    return card.finish(bottom, f"{_ending(chain, len(chain['nodes']) - MAX_NODES)} {legend}")


def _chain(trace: Trace, to: int | None) -> CausalGraph:
    """All that led to `to`, and the files that those steps had changed by then.

    By default `to` is the gravest finding that has a cause, or else the last event that has.
    """
    whole = graph(trace)
    if to is None:
        caused = {edge["to"] for edge in whole["edges"]}
        findings = (item["seq"] for item in attention(trace) if item["seq"] in caused)
        to = next(findings, max(caused, default=None))
    if to is None:
        return CausalGraph(nodes=[], edges=[])
    kept = {node["seq"] for node in graph(trace, to)["nodes"]}
    changes = {change.seq for change in trace.of(FsChange) if change.seq < to}
    kept |= {edge["to"] for edge in whole["edges"] if edge["from"] in kept and edge["to"] in changes}
    return CausalGraph(
        nodes=[node for node in whole["nodes"] if node["seq"] in kept],
        edges=[edge for edge in whole["edges"] if edge["from"] in kept and edge["to"] in kept],
    )


def _tells(node: Node, row: EventRow) -> bool:
    """Whether a step's row adds anything to the rows around it."""
    wordless = node["type"] == "model.response" and row["detail"] == "(tool use)"
    return row["failed"] or not (row["routine"] or wordless or node["type"] in ("tool.result", "shell.exec"))


def _ending(chain: CausalGraph, left_out: int) -> str:
    if not chain["nodes"]:
        return "No event of this run names a cause."
    earlier = f", after {count(left_out, 'earlier step')}" if left_out > 0 else ""
    return f"What led to event {chain['nodes'][-1]['seq']}{earlier}."


def _start(run: Summary) -> Canvas:
    return Canvas(" · ".join(filter(None, (run["id"], run["agent"], run["model"]))), run["title"])


def _draw_figures(card: Canvas, run: Summary, top: int) -> int:
    used = run["usage"]
    figures = {
        "Exit": UNKNOWN if run["exit"] is None else str(run["exit"]),
        "Time": duration(run["ms"]),
        "Turns": f"{run['turns']:,}",
        "Tokens": f"{used['input'] + used['cacheRead'] + used['cacheWrite'] + used['output']:,}",
        "Live cost" if used["replayed"]["calls"] else "Cost": money(used["live"]["cost"]),
    }
    card.box(MARGIN, top, _INNER, 88)
    for number, (name, value) in enumerate(figures.items()):
        x = MARGIN + 24 + number * _INNER / len(figures)
        colour = INK if name != "Exit" else GOOD if run["exit"] == 0 else BAD
        card.text(x, top + 32, name, size=14, fill=MUTED)
        card.text(x, top + 66, value, size=26, fill=colour, bold=True, width=210)
    return top + 106


def _draw_step(card: Canvas, row: EventRow, hue: str, top: int) -> None:
    card.box(MARGIN, top, _INNER, 42, failed=row["failed"])
    card.text(MARGIN + 52, top + 26, str(row["seq"]), size=14, fill=MUTED, mono=True, anchor="end")
    card.text(MARGIN + 72, top + 26, row["kind"], size=14, fill=hue, bold=True, mono=True)
    card.text(MARGIN + 150, top + 27, row["label"], size=16, fill=BAD if row["failed"] else INK, width=280)
    card.text(MARGIN + 440, top + 27, row["detail"], size=16, fill=MUTED, width=650)


def _draw_node(card: Canvas, row: EventRow, hue: str, corner: _Point, width: float) -> None:
    x, y = corner
    card.box(x, y, width, _HEIGHT, failed=row["failed"])
    card.text(x + 12, y + 21, row["label"], size=14, fill=hue, bold=True, width=width - 56)
    card.text(x + width - 10, y + 20, str(row["seq"]), size=12, fill=MUTED, mono=True, anchor="end")
    card.text(x + 12, y + 39, row["detail"], size=13, fill=BAD if row["failed"] else MUTED, width=width - 16)


def _edge_path(source: _Point, target: _Point, width: float) -> str:
    (x1, y1), (x2, y2) = source, target
    if x1 == x2 and y2 - y1 == _DOWN:
        return f"M{x1 + width / 2},{y1 + _HEIGHT} V{y2}"
    a, b = y1 + _HEIGHT / 2, y2 + _HEIGHT / 2
    start, end = x1 + width * (x1 < x2), x2 + width * (x1 > x2)
    return f"M{start},{a} H{start + _GAP / (3 if x1 < x2 else -3)} V{b} H{end}"
