"""Reads `events.jsonl` line by line. A bad line is skipped and listed, and costs no other line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter, ValidationError

from orca.base.errors import OrcaError
from orca.trace import files, jsonio
from orca.trace.event import Event
from orca.trace.layout import EVENTS, MAX_EVENTS, MAX_LINE, MAX_LOG, MAX_PROBLEMS, MAX_VALUES, MIB
from orca.trace.models import Envelope


@cache
def _envelopes() -> TypeAdapter[Envelope]:
    """Built at the first use, since a recording loads this module and reads no log."""
    return TypeAdapter(Envelope)


@dataclass(frozen=True, slots=True)
class Problem:
    """A line that is not an event. Lines count from 1."""

    line: int
    message: str

    def __str__(self) -> str:
        return f"{EVENTS} line {self.line}: {self.message}"


@dataclass(frozen=True, slots=True)
class EventLog:
    """The events by `seq`, in order, and the SHA-256 of the bytes that they were read from."""

    events: dict[int, Event]
    problems: list[Problem]
    sha256: str


def read_log(folder: Path) -> EventLog:
    events: dict[int, Event] = {}
    problems = []
    digest = sha256()
    with files.open_inside(folder, EVENTS) as file:
        for number, line in enumerate(lines(file), 1):
            digest.update(line)
            if line.isspace():
                continue
            try:
                event = parse_event(line)
                if events.setdefault(event.seq, event) is not event:
                    raise ValueError(f"seq {event.seq} is used twice")
            except ValueError as error:
                problems.append(
                    Problem(number, explain(error) if line.endswith(b"\n") else "it is cut short")
                )
                if len(problems) > MAX_PROBLEMS:
                    raise _past_limit(f"{MAX_PROBLEMS:,} bad lines") from None
    return EventLog(dict(sorted(events.items())), problems, digest.hexdigest())


def lines(file: BinaryIO) -> Iterator[bytes]:
    """The lines of an event log, within the format's limits."""
    values = 0
    for _ in range(MAX_EVENTS + 1):
        line = file.readline(MAX_LINE + 1)
        if not line:
            return
        if len(line) > MAX_LINE:
            raise _past_limit(f"{MAX_LINE // MIB} MiB in one line")
        if file.tell() > MAX_LOG:
            raise _past_limit(f"{MAX_LOG // MIB} MiB")
        values += jsonio.count_values(line)
        if values > MAX_VALUES:
            raise _past_limit(f"{MAX_VALUES:,} JSON values")
        yield line
    raise _past_limit(f"{MAX_EVENTS:,} lines")


def parse_event(line: bytes) -> Event:
    """One line as an event. Raises ValueError."""
    event = Event.from_envelope(_envelopes().validator.validate_python(jsonio.loads(line)))
    if any(cause >= event.seq for cause in event.causes):
        raise ValueError("causes: an event can only be caused by earlier ones")
    return event


def explain(error: ValueError) -> str:
    """Why a document was refused, in one short line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors(include_url=False, include_input=False)[0]
    field = ascii(".".join(map(str, first["loc"]))[:60])[1:-1]
    reason = "not a known value" if first["type"] == "literal_error" else first["msg"]
    return f"{field}: {reason}" if field else "it is not a JSON object"


def _past_limit(limit: str) -> OrcaError:
    return OrcaError(f"{EVENTS} has more than {limit}", "docs/format.md lists what a trace may hold")
