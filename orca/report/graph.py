"""A run's causal graph and its layout. Recorded edges are in the trace; inferred ones are computed here."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from orca.report.files import event_at
from orca.report.suspects import suspects, windows
from orca.trace.commands import shell_commands
from orca.trace.reader import Trace

_RECORDED = {
    ("model.response", "tool.call"): "the reply asked for the tool",
    ("tool.call", "tool.result"): "the result answers the call",
    ("tool.result", "model.request"): "the request carries the result",
    ("shell.exec", "shell.result"): "the command ended",
    ("net.request", "net.response"): "the response answers the request",
}

Edge = TypedDict("Edge", {"from": int, "to": int, "kind": Literal["recorded", "inferred"], "rule": str})
_LANES = {"model": "Model", "tool": "Tools", "shell": "Shell", "fs": "Files", "other": "Other"}


class Node(TypedDict):
    seq: int
    turn: int
    type: str
    attrs: dict[str, Any]


class CausalGraph(TypedDict):
    """Edges are sorted by target, then by source."""

    nodes: list[Node]
    edges: list[Edge]


def graph(trace: Trace, to: int | None = None) -> CausalGraph:
    """The whole graph, or the event `to` with all that led to it."""
    edges = {(edge["to"], edge["from"]): edge for edge in (*_inferred(trace), *_recorded(trace))}
    events = trace.events
    if to is not None:
        kept = _ancestors(list(edges), event_at(trace, to).seq)
        events = [event for event in events if event.seq in kept]
        edges = {ends: edge for ends, edge in edges.items() if ends[0] in kept}
    return CausalGraph(
        nodes=[
            Node(seq=event.seq, turn=event.turn, type=event.type, attrs=event.stored_fields())
            for event in events
        ],
        edges=[edges[ends] for ends in sorted(edges)],
    )


def _recorded(trace: Trace) -> Iterator[Edge]:
    for event in trace.events:
        for cause in filter(None, map(trace.event, event.causes)):
            rule = _RECORDED.get((cause.type, event.type), "causes")
            yield {"from": cause.seq, "to": event.seq, "kind": "recorded", "rule": rule}


def _inferred(trace: Trace) -> Iterator[Edge]:
    for command in shell_commands(trace):
        if command.call:
            yield _guess(command.call.seq, command.exec.seq, "the call holds the command")
    for window in windows(trace):
        for change in window.changes:
            found = suspects(trace, window, *filter(None, (change.path, change.old_path)))
            likeliest = [suspect for suspect in found if suspect.evidence] or found
            if len(likeliest) == 1:  # between equals, no edge is better than a wrong one
                step, evidence = likeliest[0]
                yield _guess(step.event.seq, change.seq, evidence or "the only step that could write")


def _guess(source: int, target: int, rule: str) -> Edge:
    return {"from": source, "to": target, "kind": "inferred", "rule": rule}


def _ancestors(edges: list[tuple[int, int]], seq: int) -> set[int]:
    sources = defaultdict(list)
    for target, source in edges:
        sources[target].append(source)
    kept, waiting = set(), [seq]
    while waiting:
        if (current := waiting.pop()) not in kept:
            kept.add(current)
            waiting += sources[current]
    return kept


class Place(TypedDict):
    """A node's position: its lane (a column for each family of events) and its row."""

    seq: int
    lane: int
    row: int


class Layout(TypedDict):
    """The names of the lanes in use, and the places in the order of the events."""

    lanes: list[str]
    places: list[Place]


def family_of(type: str) -> str:
    """The lane of an event type, which also picks its colour."""
    family = type.partition(".")[0]
    return family if family in _LANES else "other"


def lay_out(graph: CausalGraph, *, keep: int | None = None) -> Layout:
    """Place the nodes that have an edge, and `keep`.

    A node shares a row only with its cause in the lane to its left, so edges can run along the rows.
    """
    linked = {keep, *(seq for edge in graph["edges"] for seq in (edge["from"], edge["to"]))}
    families = {node["seq"]: family_of(node["type"]) for node in graph["nodes"] if node["seq"] in linked}
    used = [family for family in _LANES if family in families.values()]
    joined = {(edge["from"], edge["to"]) for edge in graph["edges"]}
    places: list[Place] = []
    for seq, family in families.items():
        lane = used.index(family)
        last = places[-1] if places else Place(seq=-1, lane=0, row=-1)
        row = last["row"] + (lane != last["lane"] + 1 or (last["seq"], seq) not in joined)
        places.append(Place(seq=seq, lane=lane, row=row))
    return Layout(lanes=[_LANES[family] for family in used], places=places)
