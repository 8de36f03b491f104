"""Where the causal graph's nodes go: a lane for each kind of event, with time running down."""

from typing import TypedDict

from orca.report.graph import Graph

_LANES = {"model": "Model", "tool": "Tools", "shell": "Shell", "fs": "Files", "other": "Other"}


class Place(TypedDict):
    """A node's cell."""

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


def lay_out(graph: Graph, *, keep: int | None = None) -> Layout:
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
