"""Hold a run's files against the format's JSON Schemas, and against the rules that a schema cannot state.

The reader forgives what it can, and stops at what it cannot. This goes on, and names every violation.
"""

import json
from collections.abc import Generator, Iterator
from datetime import datetime
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from jsonschema import Draft202012Validator

from orca.base.errors import OrcaError
from orca.base.words import excerpt
from orca.trace import files, jsonio
from orca.trace.events import ModelRequest, ModelResponse, NetRequest, NetResponse, RunEnd, RunStart
from orca.trace.jsonio import Json
from orca.trace.layout import BLOBS, EVENTS, MANIFEST, MAX_LINE, MAX_MANIFEST, REDACTIONS, RUN_ID
from orca.trace.log import lines
from orca.trace.payloads import blob_name
from orca.trace.reader import Event, Trace

_ANSWERS: dict[type[Event], type[Event]] = {ModelResponse: ModelRequest, NetResponse: NetRequest}


class Violation(NamedTuple):
    """One breach of the format. `rule` is a name from docs/format.md, and `where` a file or a line of one."""

    rule: str
    where: str
    message: str


def violations(folder: Path) -> Generator[Violation, None, Trace | None]:
    """All that is wrong with the manifest, the events and their payloads. Returns the run if it opens."""
    malformed = False
    for violation in _document(folder, MANIFEST, MAX_MANIFEST):
        malformed = True
        yield violation
    if (folder / REDACTIONS).exists():
        yield from _document(folder, REDACTIONS, MAX_LINE)
    try:
        yield from _lines(folder)
        trace = Trace(folder)
    except OSError as error:
        yield Violation("readable", EVENTS, error.strerror or str(error))
    except OrcaError as error:
        if not malformed:
            yield Violation("readable", folder.name, error.message)
    else:
        yield from _events(trace)
        yield from _seal(trace)
        return trace
    return None


@cache
def validator(name: str) -> Draft202012Validator:
    """The validator of `event`, `manifest` or `redactions`."""
    schema = resources.files("orca.trace") / "schemas" / f"{name}.schema.json"
    return Draft202012Validator(json.loads(schema.read_bytes()))


def _document(folder: Path, name: str, limit: int) -> Iterator[Violation]:
    try:
        document = jsonio.loads(files.read_inside(folder, name, limit))
    except OSError as error:
        yield Violation("readable", name, error.strerror or str(error))
    except ValueError as error:
        yield Violation("json", name, str(error))
    else:
        yield from _against_schema(name.removesuffix(".json"), document, name)


def _against_schema(schema: str, value: Json, where: str) -> Iterator[Violation]:
    for error in validator(schema).iter_errors(value):
        yield Violation("schema", where, excerpt(f"{error.json_path}: {error.message}", 200))


def _lines(folder: Path) -> Iterator[Violation]:
    expected = 0
    with files.open_inside(folder, EVENTS) as file:
        for number, line in enumerate(lines(file), 1):
            if line.isspace():
                continue
            where = f"{EVENTS} line {number}"
            try:
                event = jsonio.loads(line)
            except ValueError as error:
                found = [Violation("json", where, str(error) if line.endswith(b"\n") else "it is cut short")]
            else:
                if not (found := list(_against_schema("event", event, where))):
                    found = [Violation(rule, where, message) for rule, message in _envelope(event, expected)]
                    expected = event["seq"]
            yield from found
            expected += 1


def _envelope(event: dict[str, Json], expected: int) -> Iterator[tuple[str, str]]:
    if event["seq"] != expected:
        yield "seq", f"its seq is {event['seq']}, where {expected} comes next"
    if later := [cause for cause in event.get("causes", ()) if cause >= event["seq"]]:
        yield "causes", f"its cause {later[0]} is not an earlier event"
    if event["type"] == "checkpoint":
        yield "reserved", "a checkpoint is derived, and never written"
    try:
        datetime.fromisoformat(event["ts"])
    except ValueError as error:
        yield "schema", f"$.ts: {error}"


def _events(trace: Trace) -> Iterator[Violation]:
    starts, ends = [event.seq for event in trace.of(RunStart)], len(trace.of(RunEnd))
    if starts != [0]:
        yield Violation("start", EVENTS, f"run.start must stand once, at seq 0, and stands at {starts[:5]}")
    if ends > 1 or (trace.manifest.integrity and not ends):
        yield Violation("end", EVENTS, f"run.end must stand once, and stands {ends} times")
    for event in trace.events:
        where, request = f"event {event.seq}", _ANSWERS.get(type(event))
        if request and event.causes and not trace.cause(event, request):
            yield Violation("causes", where, f"none of the causes of this {event.type} is a {request.type}")
        try:
            trace.payload(event)
        except OrcaError as error:
            yield Violation("payload", where, error.message.partition(": ")[2])


def _seal(trace: Trace) -> Iterator[Violation]:
    manifest = trace.manifest
    if RUN_ID.fullmatch(trace.dir.name) and manifest.run_id != trace.dir.name:
        yield Violation("id", MANIFEST, f"it is that of {manifest.run_id}, not of {trace.dir.name}")
    if trace.integrity() == "mismatch":
        yield Violation("seal", EVENTS, "it does not have the hash that the manifest gives")
    events = len(trace.events) + len(trace.problems)
    if manifest.counts and manifest.counts.events not in (None, events):
        yield Violation("counts", MANIFEST, f"it counts {manifest.counts.events} events, not {events}")
    named = {name for event in trace.events if (name := blob_name(event.payload))}
    if manifest.integrity and manifest.integrity.blob_count < len(named):
        message = f"it counts {manifest.integrity.blob_count} {BLOBS}, and the events name {len(named)}"
        yield Violation("counts", MANIFEST, message)
