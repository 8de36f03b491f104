"""Holds a written run against the published JSON Schemas, and the rules that a schema cannot state."""

import functools
import json
import stat
from importlib import resources
from pathlib import Path

from jsonschema import Draft202012Validator

from orca.trace.events import RunEnd, RunStart
from orca.trace.reader import Trace


@functools.cache
def validator(name):
    schema = json.loads((resources.files("orca.trace") / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def check_trace(folder):
    """Check a run that orca wrote and sealed. Returns its `Trace`."""
    folder = Path(folder)
    for name in ("manifest", "redactions"):
        validator(name).validate(json.loads((folder / f"{name}.json").read_bytes()))
    for line in (folder / "events.jsonl").read_bytes().splitlines():
        validator("event").validate(json.loads(line))

    trace = Trace(folder)
    assert trace.problems == []
    assert trace.integrity() == "verified"
    assert [event.seq for event in trace.events] == list(range(trace.manifest.counts.events))
    assert [event.seq for event in trace.of(RunStart)] == [0]
    assert len(trace.of(RunEnd)) == 1
    for event in trace.events:
        trace.payload(event)

    for path in (folder, *folder.iterdir(), *folder.glob("blobs/**/*")):
        assert stat.S_IMODE(path.lstat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    return trace
