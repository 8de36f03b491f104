"""A run in the plain v0 form, for readers other than orca."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from orca.share.draft import Draft
from orca.trace.events import RunEnd
from orca.trace.reader import Event, Trace


def write_plain(trace: Trace, folder: Path) -> None:
    """Write the events, blobs and manifest of `trace` with nothing in them that v0 lacks."""
    order = list(_in_pairing_order(trace))
    places = {event.seq: place for place, event in enumerate(order)}
    with Draft(trace, folder, plain=True) as draft:
        for event in order:
            envelope = event.raw() | {"seq": places[event.seq]}
            if event.causes:
                envelope["causes"] = [places[cause] for cause in event.causes if cause in places]
            draft.add(envelope, trace.payload(event))
        draft.finish(trace.manifest.model_dump(exclude_unset=True))


def _in_pairing_order(trace: Trace) -> Iterator[Event]:
    """v0 pairs the nth response with the nth request, but our exchanges overlap.

    A response that overtook another waits for it, along with all that it caused. A request that was
    never answered waits until the end. A run without overlaps keeps its order.
    """
    answers = {request.seq: response for request, response in trace.exchanges()}
    paired = {response.seq for response in answers.values() if response}
    due: deque[int] = deque()
    waiting: dict[int, Event] = {}

    def is_ready(event: Event) -> bool:
        if any(cause in waiting for cause in event.causes):
            return False
        if event.seq in answers:
            return answers[event.seq] is not None
        return event.seq not in paired or (bool(due) and due[0] == event.seq)

    for event in trace.events:
        if isinstance(event, RunEnd):
            continue
        waiting[event.seq] = event
        while ready := next(filter(is_ready, waiting.values()), None):
            yield waiting.pop(ready.seq)
            if answer := answers.get(ready.seq):
                due.append(answer.seq)
            elif ready.seq in paired:
                due.popleft()
    yield from waiting.values()
    yield from trace.of(RunEnd)
