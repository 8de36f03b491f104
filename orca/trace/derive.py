"""Facts that are computed from the events and never stored: exchanges and checkpoints."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from orca.trace.event import Event
from orca.trace.events import FsSnapshot, ModelRequest, ModelResponse, NetRequest, NetResponse

_TREE = re.compile(r"[0-9a-f]{40}")
Request = TypeVar("Request", bound=Event)
Response = TypeVar("Response", bound=Event)


class Exchange(NamedTuple):
    """A model request, and its response if one was recorded."""

    request: ModelRequest
    response: ModelResponse | None


class NetExchange(NamedTuple):
    """Any other HTTP request or tunnel, and its response if one was recorded."""

    request: NetRequest
    response: NetResponse | None


class Checkpoint(NamedTuple):
    """An event at which the files are known, so that a fork can start there."""

    seq: int
    turn: int
    tree: str | None


def pair(requests: list[Request], answers: list[Response]) -> list[tuple[Request, Response | None]]:
    """Give each request its response: by `causes`, or by position where there are none."""
    known = {request.seq for request in requests}
    responses: dict[int, Response] = {}
    loose = []
    for response in answers:
        cause = next((seq for seq in response.causes if seq in known), None)
        if cause is not None:
            responses.setdefault(cause, response)
        elif not response.causes:  # one whose request was lost must not answer another
            loose.append(response)
    waiting = [request.seq for request in reversed(requests) if request.seq not in responses]
    for response in loose:
        if waiting and waiting[-1] < response.seq:
            responses[waiting.pop()] = response
    return [(request, responses.get(request.seq)) for request in requests]


def checkpoints(events: Sequence[Event], exchanges: Sequence[Exchange]) -> list[Checkpoint]:
    """List each snapshot and the later events of its turn, up to the first unanswered request."""
    end = next((request.seq for request, response in exchanges if response is None), None)
    found = []
    snapshot = None
    for event in events:
        if end is not None and event.seq > end:
            break
        if isinstance(event, FsSnapshot):
            snapshot = event
        if snapshot is not None and event.turn == snapshot.turn:
            found.append(Checkpoint(event.seq, event.turn, tree_of(snapshot)))
    return found


def tree_of(snapshot: Event) -> str | None:
    """The git tree that an `fs.snapshot` or a note names, if that is a tree id at all."""
    tree = snapshot.attrs.get("tree")
    return tree if isinstance(tree, str) and _TREE.fullmatch(tree) else None
