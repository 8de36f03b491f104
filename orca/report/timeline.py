"""Describe each event as one row of the timeline."""

import re
import shlex
from contextlib import suppress
from typing import NamedTuple, TypedDict

from orca.base.errors import OrcaError
from orca.base.text import printable_block
from orca.base.words import count, duration, excerpt, joined, lines, size, some
from orca.match.http import is_retrieval
from orca.report import content
from orca.trace import events, jsonio, notes
from orca.trace.jsonio import dig
from orca.trace.reader import Event, Trace

_KINDS = {
    "fs.snapshot": "SNAP", "fs.change": "FILE", "session.snapshot": "SNAP", "divergence": "DIVERGE",
    "checkpoint": "CKPT", "graph.node.start": "AGENT", "graph.node.end": "AGENT", "retrieval.context": "NOTE",
}  # fmt: skip
KINDS = (
    "RUN", "SNAP", "MODEL", "TOOL", "FILE", "SHELL", "MCP", "NET", "AGENT", "USER",
    "ERROR", "DIVERGE", "NOTE", "ROUTE", "FORK", "CKPT",
)  # fmt: skip
_MCP_WORK = ("tools/call", "resources/read", "prompts/get", "sampling/createMessage", "elicitation/create")
_ROUTINE_NOTES = (
    notes.GitDates,
    notes.SecretInSnapshot,
    notes.TerminalSize,
    notes.FetchHook,
    notes.SessionFile,
)


class EventRow(TypedDict):
    """One event in a few words. `meta` holds its figures. A `routine` row is hidden by default."""

    seq: int
    turn: int
    kind: str
    label: str
    detail: str
    meta: str
    failed: bool
    routine: bool


class _Text(NamedTuple):
    label: str
    detail: str = ""
    meta: str = ""
    failed: bool = False
    routine: bool = False


def row_of(trace: Trace, event: Event) -> EventRow:
    words = _note(trace, event) if isinstance(event, notes.Note) else _describe(trace, event)
    return EventRow(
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
    """The event's label in the KIND column: one of `KINDS`."""
    if isinstance(event, notes.TypedInput | notes.PipedInput | notes.FollowUp):
        return "USER"
    if isinstance(event, notes.ShellInput | notes.ProcessBatch):
        return "SHELL"
    return _KINDS.get(event.type) or event.type.partition(".")[0].upper()


def ending(event: events.ShellResult | events.RunEnd | notes.ShellInput) -> str:
    """How a command or the agent ended, as in `exit 1`."""
    if event.signal:
        return f"killed by {event.signal}"
    return "no exit code" if event.exit_code is None else f"exit {event.exit_code}"


def _describe(trace: Trace, event: Event) -> _Text:
    match event:
        case events.RunStart():
            return _Text(event.mode or "start", joined(event.adapter, event.cwd))
        case events.RunEnd(exit_code=None) if trace.of(notes.ImportedLog):
            return _Text("end of the log", "")
        case events.RunEnd(exit_code=None):
            return _Text("cut off", event.error, failed=True)
        case events.RunEnd():
            return _Text(ending(event), event.cause, failed=event.exit_code != 0)
        case events.ModelRequest():
            meta = joined(count(event.messages, "message"), count(event.tools, "tool"))
            # A request that only carries tool results adds nothing to their own rows.
            routine = bool(event.causes) or event.side
            if not routine and (prompt := content.asked(trace, event)):
                return _Text(_by(trace, event, "prompt"), prompt, meta)
            return _Text("side request" if event.side else "request", event.model, meta, routine=routine)
        case events.ModelResponse():
            return _response(trace, event)
        case events.ToolCallEvent():
            return _Text(_by(trace, event, event.name or "tool"), content.call_summary(trace, event))
        case events.ToolResultEvent():
            label = f"{event.name or 'tool'} {'failed' if event.is_error else 'result'}"
            text = printable_block(content.output(trace, event)[:4000].partition("<system-reminder>")[0])
            return _Text(label, re.sub(r"([-=_*])\1{3,}", " ", text), size(event.bytes), event.is_error)
        case events.FsSnapshot(changes=changes):
            changed = changes or isinstance(trace.event(event.seq + 1), events.FsChange)
            marks = [mark for mark in ("initial", "final", "corrected", "unsettled") if getattr(event, mark)]
            detail = joined(f"{count(changes, 'file')} changed" if changes else "", *marks)
            return _Text(f"tree {event.tree[:12]}", detail, routine=not changed)
        case events.FsChange():
            source = f" from {event.old_path}" if event.old_path else ""
            whose = " by the user" if event.by_user else ""
            detail = joined(event.status + source + whose, "line ends only" if event.eol_only else "")
            return _Text(event.path, detail, lines(event.insertions, event.deletions))
        case events.ShellExec(cwd=cwd, helper=helper):
            place = f"in {content.relative(trace, cwd)}" if cwd and cwd != trace.manifest.cwd else ""
            return _Text(f"$ {event.script}", place, "housekeeping" if helper else "", routine=helper)
        case events.ShellResult():
            return _shell_result(trace, event)
        case events.NetRequest():
            return _net_request(trace, event)
        case events.NetResponse():
            return _net_response(trace, event)
        case events.McpEvent():
            return _mcp(trace, event)
        case events.Divergence():
            return _Text(event.level or "divergence", event.detail, failed=event.level == "major")
        case events.ErrorEvent():
            detail = event.reason or event.message or _fields(event, "kind")
            return _Text(event.rule or event.kind or "error", detail, failed=True)
        case events.ForkEvent():
            return _Text(event.model or "fork", f"from {event.parent_run}@{event.fork_point}")
        case events.RouteDecision():
            dropped = ", ".join(event.dropped)
            return _Text(event.model or "route", joined(event.reason, dropped and f"dropped {dropped}"))
    return _structure(event) or _Text(event.type, _fields(event))


def _structure(event: Event) -> _Text | None:
    """The row of an event that an agent framework reported."""
    match event:
        case events.AgentStart(parent=parent, tools=tools):
            handoffs = f"may hand off to {event.handoffs}" if event.handoffs else ""
            detail = joined(f"starts inside {parent}" if parent else "starts", handoffs)
            return _Text(event.name or "agent", detail, "" if tools is None else count(tools, "tool"))
        case events.AgentHandoff():
            return _Text(event.from_ or "agent", f"hands off to {event.to or 'another'}")
        case events.AgentGuardrail():
            verdict = "tripped" if event.triggered else "gave no verdict" if event.undecided else "passed"
            return _Text(f"guardrail {event.name}", verdict, failed=bool(event.triggered))
        case events.GraphNodeStart(parent=parent, step=step):
            detail = f"starts inside {parent}" if parent else "starts"
            return _Text(f"node {event.node}", detail, "" if step is None else f"step {step}")
        case events.GraphNodeEnd(interrupted=True):
            return _Text(f"node {event.node}", "is interrupted")
        case events.GraphNodeEnd(error=error):
            detail = f"raises {error}" if error else "ends"
            return _Text(f"node {event.node}", detail, failed=bool(error), routine=not error)
    return None


def _note(trace: Trace, note: notes.Note) -> _Text:
    match note:
        case notes.TypedInput():
            text = "(hidden, as a password is)" if note.kind == "hidden" else note.line
            return _Text("answered" if note.kind == "answer" else "typed", text)
        case notes.PromptGiven():
            return _Text("new task" if note.replaces_task else "added prompt", note.line)
        case notes.ImportedLog():
            skipped = f"; {count(sum(note.skipped.values()), 'line')} could not be read" * bool(note.skipped)
            return _Text("imported", f"read from a log, which lacks {joined(*note.unknown)}{skipped}")
        case notes.RevivedLog():
            verdict = f"not faithful to the log: {note.reasons[0]}" if note.reasons else "faithful to the log"
            return _Text("revived", verdict, note.log_run, failed=bool(note.reasons))
        case notes.FollowUp():
            return _Text("next prompt", "".join(note.arguments[-1:]))
        case notes.LogDetails():
            facts = ("the user went back to an earlier prompt" * note.rewound, "compaction" * note.compacts)
            return _Text("log", joined(*facts), routine=not any(facts))
        case notes.FileGiven():
            return _Text("given file", note.path)
        case notes.PipedInput():
            return _Text("piped in", content.output(trace, note), size(note.bytes), routine=not note.bytes)
        case notes.Verified(verdict=verdict):
            return _Text(f"verify: {verdict}", note.command, duration(note.duration_ms), verdict != "pass")
        case notes.AgentOutput():
            return _Text(f"the agent's {note.stream}", content.output(trace, note), failed=True)
        case notes.ShellInput():
            return _Text(f"$ {shlex.join(note.argv)}", "", ending(note), failed=bool(note.exit_code))
        case notes.ShellEffects():
            return _Text("effects of a slow command", note.problem, routine=True)
        case notes.ShellAnswered():
            return _Text("answered from the trace", f"the command at seq {note.source_seq} of the parent")
        case notes.ShellRunAgain():
            return _Text("run again", note.reason)
        case notes.ProcessBatch():
            detail = joined(
                f"{note.execs:,} started", f"{note.exits:,} ended", count(note.connects, "connection")
            )
            return _Text("processes", detail, routine=True)
        case notes.ProcessTracingMissing():  # The user knows of one that they turned off.
            return _Text("processes are not traced", note.reason, routine="turned off" in note.reason)
        case notes.IgnoredChanged():
            return _Text("changed ignored files", some([*note.secret, *note.ignored, *note.dependencies]))
        case notes.PrivateChanged():
            return _Text("changed in HOME and .git", some([*note.home, *note.git]), routine=True)
        case notes.Decoys():
            return _Text("decoys", some([*note.files, *note.variables]))
        case notes.DecoySeen():
            detail = joined(f"reached the {note.reached}", note.where, *note.encodings)
            return _Text(f"decoy {note.decoy}", detail, failed=True)
        case notes.NameLookup():
            return _Text("looked up", note.name)
        case notes.GitCommits():
            return _Text("git commits", f"kept as {note.ref}")
        case notes.GitRemoteUse():
            return _Text(f"git {note.action}", note.description, failed=not note.ok)
        case notes.McpInstrumented():
            return _Text("MCP servers", some(note.servers, 10))
        case notes.McpExited():
            code = "" if note.exit_code is None else f"exit {note.exit_code}"
            return _Text(note.server, joined("the MCP server ended early", code), failed=True)
        case notes.McpLive(calls_skipped=skipped):
            without = f", without {count(skipped, 'earlier call')}" if skipped else ""
            return _Text(note.server, f"the real MCP server from here on{without}")
    return _Text(note.rule or "note", _fields(note), routine=isinstance(note, _ROUTINE_NOTES))


def _response(trace: Trace, event: events.ModelResponse) -> _Text:
    request = trace.cause(event, events.ModelRequest)
    model, side = content.model_of(request, event) or "reply", request is not None and request.side
    if broke := "aborted" if event.aborted else "abandoned" if event.abandoned else "":
        return _Text(model, joined(broke, event.error), failed=event.aborted, routine=side)
    if event.status >= 400 or event.error:
        return _Text(model, joined(f"status {event.status or 200}", event.error), failed=True, routine=side)
    read = sum(filter(None, (event.input_tokens, event.cache_read_tokens, event.cache_write_tokens)))
    tokens = "" if event.input_tokens is None else f"{read:,} in, {event.output_tokens or 0:,} out"
    meta = joined(tokens, "replayed" if event.source == "trace" else "")
    stop = event.stop_reason and f"({event.stop_reason.replace('_', ' ')})"
    return _Text(_by(trace, event, model), content.said(trace, event) or stop, meta, routine=side)


def _shell_result(trace: Trace, event: events.ShellResult) -> _Text:
    """Shows the last line of output, without colours, because programs end with their verdict."""
    start = trace.cause(event, events.ShellExec)
    helper = start is not None and start.helper
    last_line = printable_block(content.output(trace, event)[-4000:]).rstrip().rpartition("\n")[2]
    failed = bool(event.exit_code) and not helper and not event.outlived_agent
    whose = f" (of {start.seq})" if start and start.seq != event.seq - 1 else ""  # commands can overlap
    return _Text(ending(event) + whose, last_line, duration(event.duration_ms), failed, helper)


def _net_request(trace: Trace, event: events.NetRequest) -> _Text:
    call = f"{event.method} {event.path}".strip()
    if event.blocked or event.failed:
        outcome = "failed" if event.failed else "refused"
        return _Text(event.destination, f"{outcome}: {event.reason}", call, failed=True)
    if event.sunk:
        return _Text(event.destination, "taken by the sink", call)
    if is_retrieval(event.path):
        return _Text(event.destination, f"{call} {content.output(trace, event)}")
    return _Text(event.destination, call or "tunnelled unread", routine=not event.host)


def _net_response(trace: Trace, event: events.NetResponse) -> _Text:
    request = trace.cause(event, events.NetRequest)
    where, failed = request or event, bool(event.error) or (event.status or 0) >= 400
    detail = joined("closed" if event.status is None else f"status {event.status}", event.error)
    meta = joined(
        size(event.bytes_to_client if event.bytes is None else event.bytes), duration(event.duration_ms)
    )
    routine = not (where.host or (failed and request and is_retrieval(request.path)))
    return _Text(where.destination, detail, meta, failed, routine)


def _mcp(trace: Trace, event: events.McpEvent) -> _Text:
    """The handshake and the listings are routine even if they fail, since clients probe for features."""
    method, failed, message = event.method, event.is_error, None
    with suppress(OrcaError, ValueError):
        message = jsonio.loads((trace.body(event) or "null").encode(errors="replace"))
    name = f"{event.server or 'mcp'} {event.tool or method}".strip()
    routine = bool(method) and method not in _MCP_WORK and not (failed and method == "initialize")
    if event.kind != "response":
        return _Text(name, content.as_text(dig(message, "params", "arguments") or ""), routine=routine)
    answer = dig(message, "error", "message") or dig(message, "result", "content") or dig(message, "result")
    if isinstance(answer, list):
        answer = " ".join(content.as_text(dig(part, "text") or dig(part, "type")) for part in answer)
    meta = "replayed" if event.source == "trace" else duration(event.duration_ms)
    label = f"{name} {'failed' if failed else 'result'}"
    return _Text(label, content.as_text(answer or ""), meta, failed, routine)


def _by(trace: Trace, event: Event, label: str) -> str:
    """Mark a subagent's row, since it comes between the rows of the agent that started it."""
    return f"↳ {label}" if content.subagent_of(trace, event) else label


def _fields(event: Event, *shown: str) -> str:
    """The event's stored fields as `key=value`, without those that the row has already `shown`."""
    pairs = ((key, value) for key, value in event.stored_fields().items() if key not in ("rule", *shown))
    return " ".join(f"{key}={content.as_text(value)}" for key, value in pairs)
