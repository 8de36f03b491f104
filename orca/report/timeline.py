"""One row for each event: what it was, in a few words."""

import re
from typing import TypedDict

from orca.base.text import printable_block
from orca.base.words import Words, count, duration, excerpt, joined, lines, size
from orca.match.http import is_retrieval
from orca.report import content
from orca.report.sidelines import SIDELINES, Describe, facts
from orca.trace.commands import command_text
from orca.trace.reader import Event, Trace

_KINDS = {
    "fs.snapshot": "SNAP", "fs.change": "FILE", "session.snapshot": "SNAP", "divergence": "DIVERGE",
    "checkpoint": "CKPT", "graph.node.start": "AGENT", "graph.node.end": "AGENT", "retrieval.context": "NOTE",
}  # fmt: skip
KINDS = (
    "RUN", "SNAP", "MODEL", "TOOL", "FILE", "SHELL", "MCP", "NET", "AGENT", "USER",
    "ERROR", "DIVERGE", "NOTE", "ROUTE", "FORK", "CKPT",
)  # fmt: skip


class Row(TypedDict):
    """`meta` holds the figures. A `routine` row is housekeeping, which a reader can do without."""

    seq: int
    turn: int
    kind: str
    label: str
    detail: str
    meta: str
    failed: bool
    routine: bool


def timeline(trace: Trace) -> list[Row]:
    """Every event, in order. Each text is one short line."""
    return [row_of(trace, event) for event in trace.events]


def row_of(trace: Trace, event: Event) -> Row:
    """The row of one event."""
    words = _DESCRIBE.get(event.type, _other)(trace, event)
    return Row(
        seq=event.seq,
        turn=event.turn,
        kind=kind_of(event),
        label=excerpt(words.label),
        detail=excerpt(words.detail),
        meta=excerpt(words.meta),
        failed=words.failed,
        routine=words.routine,
    )


def kind_of(event: Event) -> str:
    """One of `KINDS`."""
    if event.type == "note" and event.text("rule") in ("typed", "stdin"):
        return "USER"
    return _KINDS.get(event.type) or event.type.partition(".")[0].upper()


def ending(event: Event) -> str:
    """How the process of a `shell.result` or a `run.end` ended."""
    code = event.optional_number("exit_code")
    if event.text("signal"):
        return f"killed by {event.text('signal')}"
    return "no exit code" if code is None else f"exit {code}"


def _start(trace: Trace, event: Event) -> Words:
    return Words(event.text("mode", "start"), joined(event.text("adapter"), event.text("cwd")))


def _end(trace: Trace, event: Event) -> Words:
    if event.optional_number("exit_code") is None:
        return Words("cut off", event.text("error"), failed=True)
    return Words(ending(event), event.text("cause"), failed=event.number("exit_code") != 0)


def _request(trace: Trace, event: Event) -> Words:
    meta = joined(count(event.number("messages"), "message"), count(event.number("tools"), "tool"))
    # One that only carries tools' results says nothing that their own rows have not.
    prompt = "" if event.causes or event.flag("side") else content.asked(trace, event)
    if prompt:
        return Words(_by(trace, event, "prompt"), prompt, meta)
    label = "side request" if event.flag("side") else "request"
    return Words(label, event.text("model"), meta, routine=bool(event.causes) or event.flag("side"))


def _response(trace: Trace, event: Event) -> Words:
    request = content.cause_of(trace, event, "model.request")
    model, status = content.model_of(request, event) or "reply", event.number("status", 200)
    side = request is not None and request.flag("side")
    if broke := next((how for how in ("aborted", "abandoned") if event.flag(how)), ""):
        return Words(model, joined(broke, event.text("error")), failed=broke == "aborted", routine=side)
    if status >= 400 or event.text("error"):
        return Words(model, joined(f"status {status}", event.text("error")), failed=True, routine=side)
    read = sum(event.number(f"{kind}_tokens") for kind in ("input", "cache_read", "cache_write"))
    tokens = f"{read:,} in, {event.number('output_tokens'):,} out" if "input_tokens" in event.attrs else ""
    meta = joined(tokens, "replayed" if event.text("source") == "trace" else "")
    stop = event.text("stop_reason").replace("_", " ")
    return Words(
        _by(trace, event, model), content.said(trace, event) or (stop and f"({stop})"), meta, routine=side
    )


def _call(trace: Trace, event: Event) -> Words:
    return Words(_by(trace, event, event.text("name", "tool")), content.call_summary(trace, event))


def _by(trace: Trace, event: Event, label: str) -> str:
    """A subagent's rows are marked, since they come between those of the agent that started it."""
    return f"↳ {label}" if content.subagent_of(trace, event) else label


def _result(trace: Trace, event: Event) -> Words:
    failed = event.flag("is_error")
    label = f"{event.text('name', 'tool')} {'failed' if failed else 'result'}"
    text = printable_block(content.output(trace, event)[:4000].partition("<system-reminder>")[0])
    return Words(label, re.sub(r"([-=_*])\1{3,}", " ", text), size(event.optional_number("bytes")), failed)


def _snapshot(trace: Trace, event: Event) -> Words:
    following = trace.event(event.seq + 1)
    changes = event.optional_number("changes")
    changed = bool(changes) or (following is not None and following.type == "fs.change")
    marks = [mark for mark in ("initial", "final", "corrected", "unsettled") if event.flag(mark)]
    detail = joined(f"{count(changes, 'file')} changed" if changes else "", *marks)
    return Words(f"tree {event.text('tree')[:12]}", detail, routine=not changed)


def _change(trace: Trace, event: Event) -> Words:
    source = f" from {event.text('old_path')}" if event.text("old_path") else ""
    detail = joined(event.text("status") + source, "line ends only" if event.flag("eol_only") else "")
    return Words(event.text("path"), detail, lines(event.number("insertions"), event.number("deletions")))


def _exec(trace: Trace, event: Event) -> Words:
    cwd, helper = event.text("cwd"), event.flag("helper")
    place = f"in {content.relative(trace, cwd)}" if cwd and cwd != trace.manifest.cwd else ""
    return Words(f"$ {command_text(event)}", place, "housekeeping" if helper else "", routine=helper)


def _exit(trace: Trace, event: Event) -> Words:
    start = content.cause_of(trace, event, "shell.exec")
    helper = start is not None and start.flag("helper")
    last_line = _last_line(trace, event)
    failed = event.number("exit_code") != 0 and not helper and not event.flag("outlived_agent")
    whose = f" (of {start.seq})" if start and start.seq != event.seq - 1 else ""  # commands can overlap
    return Words(
        ending(event) + whose, last_line, duration(event.optional_number("duration_ms")), failed, helper
    )


def _last_line(trace: Trace, event: Event) -> str:
    """Programs end with their verdict. Their colours would only be noise here."""
    return printable_block(content.output(trace, event)[-4000:]).rstrip().rpartition("\n")[2]


def _net_request(trace: Trace, event: Event) -> Words:
    call = f"{event.text('method')} {event.text('path')}".strip()
    if event.flag("blocked") or event.flag("failed"):
        outcome = "failed" if event.flag("failed") else "refused"
        return Words(content.destination(event), f"{outcome}: {event.text('reason')}", call, failed=True)
    if is_retrieval(event.text("path")):
        return Words(content.destination(event), f"{call} {content.output(trace, event)}")
    return Words(content.destination(event), call or "tunnelled unread", routine=not event.text("host"))


def _net_response(trace: Trace, event: Event) -> Words:
    request = content.cause_of(trace, event, "net.request") or event
    status, error = event.optional_number("status"), event.text("error")
    received = event.optional_number("bytes" if "bytes" in event.attrs else "bytes_to_client")
    failed = bool(error) or (status or 0) >= 400
    return Words(
        content.destination(request),
        joined("closed" if status is None else f"status {status}", error),
        joined(size(received), duration(event.optional_number("duration_ms"))),
        failed=failed,
        routine=not (request.text("host") or (failed and is_retrieval(request.text("path")))),
    )


def _divergence(trace: Trace, event: Event) -> Words:
    level = event.text("level", "divergence")
    return Words(level, event.text("detail"), failed=level == "major")


def _error(trace: Trace, event: Event) -> Words:
    label = event.text("rule") or event.text("kind", "error")
    return Words(label, event.text("reason") or event.text("message") or facts(event, "kind"), failed=True)


def _fork(trace: Trace, event: Event) -> Words:
    return Words(event.text("model", "fork"), f"from {event.text('parent_run')}@{event.number('fork_point')}")


def _route(trace: Trace, event: Event) -> Words:
    dropped = ", ".join(event.texts("dropped"))
    return Words(event.text("model", "route"), joined(event.text("reason"), dropped and f"dropped {dropped}"))


def _other(trace: Trace, event: Event) -> Words:
    return Words(event.type, facts(event))


_DESCRIBE: dict[str, Describe] = {
    **SIDELINES,
    "run.start": _start,
    "run.end": _end,
    "model.request": _request,
    "model.response": _response,
    "tool.call": _call,
    "tool.result": _result,
    "fs.snapshot": _snapshot,
    "fs.change": _change,
    "shell.exec": _exec,
    "shell.result": _exit,
    "net.request": _net_request,
    "net.response": _net_response,
    "divergence": _divergence,
    "error": _error,
    "fork": _fork,
    "route.decision": _route,
}
