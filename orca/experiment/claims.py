"""Check a trace against itself. Its tool events repeat what its requests and replies hold.

A reader sees the events, and a replay runs the replies. To edit only one of the two leaves them at odds.
"""

import json
from collections.abc import Container, Iterator
from typing import NamedTuple

from orca.match.results import excerpts
from orca.redact.placeholder import PLACEHOLDER
from orca.replay.stored_run import recorded_request
from orca.trace.events import ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import Json
from orca.trace.reader import Trace
from orca.wire.dialect import dialect_named
from orca.wire.model import ToolCall, ToolResult
from orca.wire.requests import RequestReader


class Contradiction(NamedTuple):
    """A tool call of which the events say one thing, and the bodies another."""

    call_id: str
    said: str


def contradictions(trace: Trace, doubted: Container[str]) -> Iterator[Contradiction]:
    """Check every call, and the results of the `doubted` calls. Each of those costs a request's parsing."""
    calls = {(*event.causes, event.tool_use_id): event for event in trace.of(ToolCallEvent)}
    reader = RequestReader()
    for exchange in trace.exchanges():
        request, response = exchange
        dialect = dialect_named(request.dialect or "anthropic")
        if response and dialect:
            for block in dialect.parse_reply(response.status or 200, trace.body(response) or "").blocks:
                if isinstance(block, ToolCall):
                    event = calls.get((response.seq, block.id))
                    shown = [event.name, event.arguments] if event else ""
                    yield from _compare(block.id, "call", shown, [block.name, block.input], "model asked for")
        results = (event for event in map(trace.event, request.causes) if isinstance(event, ToolResultEvent))
        if events := {event.tool_use_id: event for event in results if event.tool_use_id in doubted}:
            messages = recorded_request(trace, exchange, reader).messages
            blocks = (block for each in messages for block in each.blocks)
            sent = {block.id: block.text for block in blocks if isinstance(block, ToolResult)}
            for call_id, result in events.items():
                yield from _compare(
                    call_id, "result", trace.payload(result) or "", sent.get(call_id, ""), "model got"
                )


def _compare(call_id: str, what: str, shown: Json, real: Json, verb: str) -> Iterator[Contradiction]:
    texts = (each if isinstance(each, str) else json.dumps(each, sort_keys=True) for each in (shown, real))
    ours, theirs = (PLACEHOLDER.sub("<secret>", text) for text in texts)
    if ours != theirs:
        ours, theirs = (f"`{text}`" if text else "nothing" for text in excerpts(ours, theirs))
        yield Contradiction(call_id, f"as this {what} the trace shows {ours}, but the {verb} {theirs}")
