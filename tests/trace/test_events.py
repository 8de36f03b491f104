"""The event classes: what they store, and what they make of a trace that holds anything."""

import ast
import json
from pathlib import Path
from typing import get_args

import pytest

import orca
from orca.trace import events, notes
from orca.trace.event import _CLASSES, Event
from orca.trace.models import EventType
from orca.trace.reader import Trace
from tests.trace import runs

ODD = [None, True, -1, 10**400, 1.5, "", "x", [], [[1], None, "x"], {}, {"a": 1, "b": "x"}]
CLASSES = list(_CLASSES.values())


def read(type, **attrs):
    return Event.from_envelope({"type": type, "attrs": attrs})


def test_every_event_type_has_a_class():
    assert {kind.type for kind in CLASSES} == set(get_args(EventType))


def test_a_field_is_stored_unless_it_has_its_default(tmp_path):
    writer = runs.start(tmp_path)
    written = [
        events.ShellResult(signal=None, exit_code=0, merged=False, outlived_agent=False),
        events.AgentHandoff(to="b", from_="a"),
        notes.TypedInput(kind="prompt", line=""),
    ]
    seqs = [writer.write(event, turn=1, causes=[0]) for event in written]
    writer.seal(0)
    lines = [json.loads(line) for line in (writer.dir / "events.jsonl").read_text().splitlines()]
    assert [(lines[seq]["type"], lines[seq]["actor"], lines[seq]["attrs"]) for seq in seqs] == [
        ("shell.result", "harness", {"signal": None, "exit_code": 0, "merged": False}),
        ("agent.handoff", "harness", {"to": "b", "from": "a"}),
        ("note", "user", {"rule": "typed", "kind": "prompt", "text": ""}),
    ]
    (handoff,) = Trace(writer.dir).of(events.AgentHandoff)
    assert (handoff.from_, handoff.seq, handoff.turn, handoff.causes) == ("a", seqs[1], 1, [0])


def test_a_value_of_the_wrong_type_reads_as_missing():
    reply = read("model.response", model=1, status="200", duration_ms=2.6, retries=True, aborted="yes", new=1)
    assert (reply.model, reply.status, reply.duration_ms, reply.retries, reply.aborted) == (
        "",
        0,
        3,
        0,
        False,
    )
    assert reply.stored_fields()["new"] == 1
    assert read("shell.result", exit_code=10**400).exit_code is None
    assert read("shell.exec", argv=["sh", 1, None]).argv == ["sh"]
    assert read("run.start", agent_env={"A": "1", "B": 2}).agent_env == {"A": "1"}


@pytest.mark.parametrize("rule", ["from_the_future", ["typed"], None])
def test_a_note_with_an_unknown_rule_is_a_plain_note(rule):
    assert type(read("note", rule=rule)) is notes.Note


def test_no_value_makes_a_field_raise():
    for kind in CLASSES:
        for value in ODD:
            event = read(kind.type, **dict.fromkeys(kind._fields, value) | {"rule": kind.RULE})
            assert type(event) is kind
            json.dumps([getattr(event, name) for name in kind._fields])


def test_only_the_trace_package_touches_attrs():
    root = Path(orca.__file__).parent
    uses = [
        f"{path.relative_to(root)}:{node.lineno}"
        for path in root.rglob("*.py")
        if path.parent != root / "trace"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr == "attrs"
    ]
    assert uses == [], "declare a field in orca/trace/events.py or notes.py, and use that"
