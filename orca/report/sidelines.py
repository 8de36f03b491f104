"""The rows for what goes on beside the conversation: MCP, the agent's structure, and notes."""

from collections.abc import Callable
from contextlib import suppress

from orca.base.errors import OrcaError
from orca.base.words import Words, count, duration, joined, size, some
from orca.report import content
from orca.trace import jsonio
from orca.trace.reader import Event, Trace
from orca.wire.model import Json

Describe = Callable[[Trace, Event], Words]
_MCP_WORK = ("tools/call", "resources/read", "prompts/get", "sampling/createMessage", "elicitation/create")
_ROUTINE_NOTES = ("secret_in_snapshot", "terminal", "fetch_hook", "session")


def facts(event: Event, *shown: str) -> str:
    """The attributes that a row does not show otherwise."""
    pairs = ((key, value) for key, value in event.attrs.items() if key not in ("rule", *shown))
    return " ".join(f"{key}={content.as_text(value)}" for key, value in pairs)


def _mcp(trace: Trace, event: Event) -> Words:
    """The handshake and the listings are routine. A client expects some of them to fail, as it probes."""
    method, failed, message = event.text("method"), event.flag("is_error"), _message(trace, event)
    name = f"{event.text('server', 'mcp')} {event.text('tool') or method}".strip()
    routine = bool(method) and method not in _MCP_WORK and not (failed and method == "initialize")
    if event.text("kind") != "response":
        arguments = _at(message, "params", "arguments")
        return Words(name, content.as_text(arguments) if arguments else "", routine=routine)
    answer = _at(message, "error", "message") or _at(message, "result", "content") or _at(message, "result")
    if isinstance(answer, list):
        answer = " ".join(content.as_text(_at(part, "text") or _at(part, "type")) for part in answer)
    meta = "replayed" if event.text("source") == "trace" else duration(event.optional_number("duration_ms"))
    label = f"{name} {'failed' if failed else 'result'}"
    return Words(label, content.as_text(answer) if answer else "", meta, failed, routine)


def _message(trace: Trace, event: Event) -> Json:
    with suppress(OrcaError, ValueError):
        return jsonio.loads((trace.body(event) or "null").encode(errors="replace"))
    return None


def _at(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _agent(trace: Trace, event: Event) -> Words:
    parent, handoffs, tools = event.text("parent"), event.text("handoffs"), event.optional_number("tools")
    detail = joined(
        f"starts inside {parent}" if parent else "starts", handoffs and f"may hand off to {handoffs}"
    )
    return Words(event.text("name", "agent"), detail, "" if tools is None else count(tools, "tool"))


def _handoff(trace: Trace, event: Event) -> Words:
    return Words(event.text("from", "agent"), f"hands off to {event.text('to', 'another')}")


def _guardrail(trace: Trace, event: Event) -> Words:
    tripped = event.flag("triggered")
    verdict = "tripped" if tripped else "gave no verdict" if event.flag("undecided") else "passed"
    return Words(f"guardrail {event.text('name')}", verdict, failed=tripped)


def _node_start(trace: Trace, event: Event) -> Words:
    parent, step = event.text("parent"), event.optional_number("step")
    detail = f"starts inside {parent}" if parent else "starts"
    return Words(f"node {event.text('node')}", detail, "" if step is None else f"step {step}")


def _node_end(trace: Trace, event: Event) -> Words:
    name = f"node {event.text('node')}"
    if event.flag("interrupted"):
        return Words(name, "is interrupted")
    error = event.text("error")
    return Words(name, f"raises {error}", failed=True) if error else Words(name, "ends", routine=True)


def _note(trace: Trace, event: Event) -> Words:
    if (rule := event.text("rule", "note")) in _NOTES:
        return _NOTES[rule](trace, event)
    return Words(rule, facts(event), routine=rule in _ROUTINE_NOTES)


def _typed(trace: Trace, event: Event) -> Words:
    kind = event.text("kind")
    text = "(hidden, as a password is)" if kind == "hidden" else event.text("text")
    return Words("answered" if kind == "answer" else "typed", text)


def _stdin(trace: Trace, event: Event) -> Words:
    number = event.number("bytes")
    return Words("piped in", content.output(trace, event), size(number), routine=not number)


def _verify(trace: Trace, event: Event) -> Words:
    verdict, took = event.text("verdict"), duration(event.optional_number("duration_ms"))
    return Words(f"verify: {verdict}", event.text("command"), took, failed=verdict != "pass")


def _servers(trace: Trace, event: Event) -> Words:
    return Words("MCP servers", some(event.texts("servers"), 10))


def _server_ended(trace: Trace, event: Event) -> Words:
    code = event.optional_number("exit_code")
    detail = joined("the MCP server ended early", "" if code is None else f"exit {code}")
    return Words(event.text("server"), detail, failed=True)


def _server_live(trace: Trace, event: Event) -> Words:
    skipped = event.number("calls_skipped")
    without = f", without {count(skipped, 'earlier call')}" if skipped else ""
    return Words(event.text("server"), f"the real MCP server from here on{without}")


def _commits(trace: Trace, event: Event) -> Words:
    return Words("git commits", f"kept as {event.text('ref')}")


_NOTES: dict[str, Describe] = {
    "typed": _typed,
    "stdin": _stdin,
    "verify": _verify,
    "git_commits": _commits,
    "mcp_instrumented": _servers,
    "mcp_exited": _server_ended,
    "mcp_live": _server_live,
}
SIDELINES: dict[str, Describe] = {
    "mcp.request": _mcp,
    "mcp.response": _mcp,
    "agent.start": _agent,
    "agent.handoff": _handoff,
    "agent.guardrail": _guardrail,
    "graph.node.start": _node_start,
    "graph.node.end": _node_end,
    "note": _note,
}
