"""Scrub a run's events. An event that scrubbing would break is left as it was, and reported."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from orca.base.errors import OrcaError
from orca.share.eraser import Eraser
from orca.share.rewriter import is_wire
from orca.trace import files, jsonio
from orca.trace.events import ModelRequest, ModelResponse, NetResponse
from orca.trace.jsonio import Json
from orca.trace.layout import EVENTS
from orca.trace.log import lines, parse_event
from orca.trace.notes import PipedInput, TypedInput
from orca.trace.reader import Event, Trace
from orca.wire.dialect import Dialect, dialect_named
from orca.wire.shape import objects_in

# Attributes that orca itself acts on. With a placeholder in one, the event would mean something else.
_VOCABULARY = frozenset(
    {"adapter", "blob", "dialect", "level", "method", "mode", "placeholder", "rule", "status", "stop_reason"}
    | {"tree", "parent_run", "forked_from"}
)


@dataclass
class ScrubbedLine:
    """One line of the log after scrubbing: an event, or the bytes of a line that is none."""

    number: int
    event: Event | None = None
    envelope: dict[str, Json] = field(default_factory=dict)
    payload: Json = None
    line: bytes = b""
    removed: Counter[str] = field(default_factory=Counter)
    problem: str | None = None
    """Why the line may hold the text still."""
    unreadable: bool = False


def scrub_log(trace: Trace, eraser: Eraser) -> Iterator[ScrubbedLine]:
    """Each line of the log in turn, so that only one payload is in memory at a time."""
    damaged = {problem.line for problem in trace.problems}
    with files.open_inside(trace.dir, EVENTS) as log:
        for number, line in enumerate(lines(log), 1):
            if number in damaged:
                yield _scrub_damaged(number, line, eraser)
            elif not line.isspace():
                yield _scrub_event(number, parse_event(line), trace, eraser)


def _scrub_damaged(number: int, line: bytes, eraser: Eraser) -> ScrubbedLine:
    erased = eraser.lines(line)
    if eraser.misses(erased):
        return ScrubbedLine(number, line=erased, problem="the line is damaged")
    return ScrubbedLine(number, line=erased, removed=eraser.count(line, erased))


def _scrub_event(number: int, event: Event, trace: Trace, eraser: Eraser) -> ScrubbedLine:
    result = ScrubbedLine(number, event, event.raw())
    stored = event.stored_fields()
    attrs = eraser.fields(stored, _VOCABULARY)
    result.envelope |= {"attrs": attrs} if attrs else {}
    result.envelope |= {"redacted": eraser.redactor.json(event.redacted)} if event.redacted else {}
    try:
        payload = trace.payload(event)
        result.payload = _erase(event, payload, eraser)
    except (OrcaError, ValueError):
        result.problem, result.unreadable = "its payload cannot be read", True
        return result

    if result.payload != payload and not _means_the_same(trace, event, payload, result.payload):
        result.envelope, result.payload = event.raw(), payload
        result.problem = "the text is part of the model API's own syntax"
    elif isinstance(event, TypedInput) and _form_of_steps(payload) != _form_of_steps(result.payload):
        result.envelope, result.payload = event.raw(), payload
        result.problem = "the text is part of the event's own structure"
    elif eraser.misses(result.envelope | {"payload": None}):
        result.problem = "the text is part of the event's own structure"
    elif eraser.misses(result.payload):
        result.problem = "the text is a number, or part of its payload's syntax"
    elif eraser.misses(_as_given(event, result.payload)):
        result.problem = "the text was typed in pieces, or piped in as UTF-16"
    else:
        result.removed = eraser.count(stored, attrs) + eraser.count(payload, result.payload)
    return result


def _erase(event: Event, payload: Json, eraser: Eraser) -> Json:
    if is_wire(event.type, payload):
        return eraser.body(payload, verbatim=isinstance(event, NetResponse) and event.verbatim)
    if isinstance(event, PipedInput) and event.binary and isinstance(payload, str):
        payload = eraser.redactor.binary(payload.encode("latin-1")).decode("latin-1")
    return eraser.redactor.json(payload)


def _as_given(event: Event, payload: Json) -> Json:
    """Rebuild the user's input as the agent received it, which differs from how it is stored."""
    if isinstance(event, PipedInput) and isinstance(payload, str):
        return payload.encode("latin-1" if event.binary else "utf-8", "replace")
    if isinstance(event, TypedInput):
        return "".join(str(step.get("keys")) for step in objects_in(payload) if step.get("kind") != "key")
    return ""


def _form_of_steps(payload: Json) -> list[dict[str, Json]]:
    """The typed steps with their text blanked, to check that scrubbing changed nothing else."""
    return [step | {"keys": ""} for step in objects_in(payload)]


def _means_the_same(trace: Trace, event: Event, before: Json, after: Json) -> bool:
    """Whether a model body still parses into the same blocks. A literal such as `user` breaks it."""
    if not isinstance(event, ModelRequest | ModelResponse) or not isinstance(before, str):
        return True
    request = event if isinstance(event, ModelRequest) else trace.cause(event, ModelRequest)
    dialect = dialect_named((request and request.dialect) or "anthropic")
    return dialect is None or _shape(dialect, event, before) == _shape(dialect, event, after)


def _shape(dialect: Dialect, event: ModelRequest | ModelResponse, body: str) -> object:
    if isinstance(event, ModelResponse):
        reply = dialect.parse_reply(event.status or 200, body)
        return reply.stop_reason, reply.complete, [type(block) for block in reply.blocks]
    try:
        request = dialect.parse_request(event.path, jsonio.loads(body.encode(errors="replace")))
    except ValueError:
        return None
    blocks = [(message.role, [type(block) for block in message.blocks]) for message in request.messages]
    return blocks, len(request.tools), len(request.system), request.stream
