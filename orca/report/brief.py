"""A run in short: what was asked, changed and answered, and which events only repeat another."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import TypedDict

from orca.base.errors import OrcaError
from orca.base.words import excerpt
from orca.report import content
from orca.report.files import FileChange, Snapshots, file_change, paths_of
from orca.report.suspects import Step, steps_of
from orca.trace.events import FsChange, FsSnapshot, ModelRequest, ModelResponse, RouteDecision, ToolCallEvent
from orca.trace.notes import TypedInput
from orca.trace.reader import Trace

_WORDS = 1000


class Brief(TypedDict):
    """The first prompt, the model's last words, and the files that end changed: None without snapshots."""

    asked: str
    answered: str
    files: list[FileChange] | None


def brief(trace: Trace) -> Brief:
    """What to read if there is no time for the timeline."""
    main = content.main_exchanges(trace)
    last = max((reply for _, reply in main if reply), key=lambda reply: reply.seq, default=None)
    return Brief(
        asked=excerpt(content.asked(trace, main[0].request), _WORDS) if main else "",
        answered=excerpt(content.said(trace, last), _WORDS) if last else "",
        files=_net_changes(Snapshots(trace)),
    )


def repeats(trace: Trace) -> set[int]:
    """The events that add nothing to the story which the rows around them tell."""
    found = {event.seq for event in trace.of(FsSnapshot) if not event.corrected}
    asking = (trace.cause(call, ModelResponse) for call in trace.of(ToolCallEvent))
    found.update(reply.seq for reply in filter(None, asking) if not content.said(trace, reply))
    routes = pairwise(trace.of(RouteDecision))
    found.update(later.seq for earlier, later in routes if later.stored_fields() == earlier.stored_fields())
    if typed := {note.line.strip() for note in trace.of(TypedInput)}:
        prompts = (request for request in trace.of(ModelRequest) if not request.causes)
        found.update(request.seq for request in prompts if content.asked(trace, request) in typed)
    steps = steps_of(trace)
    shells = [e for step in steps for c in step.commands for e in (c.exec, c.result) if e]
    order = sorted({event.seq for event in (*trace.of(ToolCallEvent), *shells)})
    following = dict(pairwise(order))
    for step in steps:
        if isinstance(step.event, ToolCallEvent):
            found.update(_repeats_in(step, following))
    return found


def _repeats_in(step: Step, following: dict[int, int]) -> Iterator[int]:
    ends = [command.result for command in step.commands if command.result]
    if step.result and (not step.failed or any(end.exit_code for end in ends)):
        yield step.result.seq
    if len(step.commands) == len(ends) == 1:
        (command,) = step.commands
        # An exit code can stand alone only directly under its call.
        under = following.get(step.event.seq) == command.exec.seq == ends[0].seq - 1
        if under and command.text.strip() == content.call_field(step.event, content.COMMAND_KEYS).strip():
            yield command.exec.seq


def _net_changes(snapshots: Snapshots) -> list[FileChange] | None:
    if not snapshots.events:
        return None
    first, last = snapshots.events[0], snapshots.events[-1]
    with suppress(OrcaError):
        return snapshots.between(first, last)
    latest: dict[str, FileChange] = {}  # without the files, each path's last change is the best there is
    for change in map(file_change, snapshots.trace.of(FsChange)):
        latest.pop(paths_of(change)[-1], None)
        latest[change["path"]] = change
    return list(latest.values())
