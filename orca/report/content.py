"""Read an event's content as text. A payload that is missing or damaged reads as empty."""

import json
import shlex

from orca.base.errors import OrcaError
from orca.base.words import excerpt
from orca.trace.events import ModelRequest, ModelResponse, ShellResult, ToolCallEvent
from orca.trace.jsonio import strings
from orca.trace.processes import valid_rows
from orca.trace.reader import Event, Exchange, Trace
from orca.wire.dialect import Dialect, dialect_named
from orca.wire.model import Json, Reply, Request, Text, Thinking

PATH_KEYS = ("file_path", "filePath", "notebook_path", "absolute_path", "path")
COMMAND_KEYS = ("command", "cmd")
_SUMMARY_KEYS = (*COMMAND_KEYS, "pattern", "query", "url", *PATH_KEYS, "description", "prompt")


def subagent_of(trace: Trace, event: Event) -> str:
    """The id of the subagent whose request, reply or tool call this is. Empty for the main agent's."""
    reply = trace.cause(event, ModelResponse) if isinstance(event, ToolCallEvent) else event
    asking = trace.cause(reply, ModelRequest) if isinstance(reply, ModelResponse) else reply
    return asking.agent_id if isinstance(asking, ModelRequest) else ""


def call_field(call: Event, keys: tuple[str, ...]) -> str:
    """The first of these arguments that a call has, as text."""
    given = call.arguments if isinstance(call, ToolCallEvent) else None
    for value in map(given.get, keys) if isinstance(given, dict) else ():
        if value and isinstance(value, str | list):
            return " ".join(strings(value))
    return ""


def call_summary(trace: Trace, call: ToolCallEvent) -> str:
    """The argument that says most about a call: its command, its pattern or its path."""
    text = call_field(call, _SUMMARY_KEYS)
    if text and text == call_field(call, PATH_KEYS):
        return relative(trace, text)
    return text or (as_text(call.arguments) if call.arguments else "")


def relative(trace: Trace, path: str) -> str:
    """A path as snapshots name it, if it lies in the workdir."""
    return path.removeprefix(f"{trace.manifest.cwd.rstrip('/')}/").removeprefix("./")


def as_text(value: Json, indent: int | None = None) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def pretty(value: Json) -> str:
    """A string as it is, and anything else as indented JSON."""
    return as_text(value, indent=2)


def output(trace: Trace, event: Event) -> str:
    """The text of a tool's result, or a command's stdout and then its stderr."""
    try:
        payload = trace.payload(event)
    except OrcaError:
        return ""
    if isinstance(event, ShellResult) and isinstance(payload, dict):
        return "\n".join(text.rstrip("\n") for text in strings(payload) if text)
    return "" if payload is None else as_text(payload)


def reply(trace: Trace, response: ModelResponse) -> Reply | None:
    dialect = dialect_of(trace.cause(response, ModelRequest))
    try:
        body = trace.body(response)
    except OrcaError:
        return None
    return dialect.parse_reply(response.status or 200, body) if dialect and body else None


def said(trace: Trace, response: ModelResponse, kind: type[Text | Thinking] = Text) -> str:
    """The text of a model's reply, or with `Thinking` its reasoning."""
    parsed = reply(trace, response)
    return "\n".join(b.text for b in parsed.blocks if isinstance(b, kind)).strip() if parsed else ""


def request(trace: Trace, event: ModelRequest) -> Request | None:
    try:
        dialect, body = dialect_of(event), trace.body(event)
        return dialect.parse_request(event.path, json.loads(body)) if dialect and body else None
    except (OrcaError, ValueError, RecursionError):
        return None


def asked(trace: Trace, event: ModelRequest) -> str:
    """The user's last message in a request. Blocks that start with a tag are the agent's, and skipped."""
    messages = parsed.messages if (parsed := request(trace, event)) else ()
    last = next((message for message in reversed(messages) if message.role == "user"), None)
    texts = [block.text.strip() for block in last.blocks if isinstance(block, Text)] if last else []
    return next((text for text in reversed(texts) if not text.startswith("<")), texts[-1] if texts else "")


def model_of(request: ModelRequest | None, response: ModelResponse | None) -> str:
    """The model that answered, or else the one that was asked."""
    return (response and response.model) or (request and request.model) or ""


def model_of_run(trace: Trace) -> str:
    """A fork's own model, or else the one that the main agent asked last."""
    main = main_exchanges(trace)
    return trace.manifest.fork_model or (model_of(*main[-1]) if main else "")


def main_exchanges(trace: Trace) -> list[Exchange]:
    """The model calls of the main conversation: no side calls, and none of a subagent."""
    return [each for each in trace.exchanges() if not (each.request.side or each.request.agent_id)]


def dialect_of(request: ModelRequest | None) -> Dialect | None:
    """The API that a request spoke. Early traces name none, and knew only Anthropic's."""
    return dialect_named((request and request.dialect) or "anthropic")


def programs(trace: Trace, batch: Event, limit: int = 20) -> str:
    """The first command lines in a batch of processes. A build has too many to put them all on a page."""
    try:
        execs = [row for row in valid_rows(trace.payload(batch)) if row["kind"] == "exec"]
    except OrcaError:
        return ""
    more = [f"and {len(execs) - limit:,} more"] if execs[limit:] else []
    return "\n".join([*(excerpt(shlex.join(row["argv"])) for row in execs[:limit]), *more])
