"""What the host makes of reports, which anything inside can write."""

from types import SimpleNamespace

import pytest

from orca.adapters import adapter_named
from orca.capture import structure
from orca.capture.structure import StructureCapture
from orca.record.recorder import Recorder
from orca.redact.redactor import Redactor
from tests.support.origin import say
from tests.support.runs import record_agent, sh


class Written(list):
    """Takes a trace writer's place."""

    def append(self, type, actor, *, attrs, causes, **_):
        super().append((type, attrs, list(causes)))
        return len(self) - 1

    def write(self, event, *, causes, **_):
        return self.append(event.type, event.actor, attrs=event.stored_fields(), causes=causes)


def hear(*reports):
    events, logs = Written(), []
    heard = StructureCapture(
        SimpleNamespace(recorder=Recorder(events, Redactor(), adapter_named("generic"), logs.append))
    )
    for report in reports:
        heard.on_report(report)
    return events, [log.message for log in logs]


async def test_only_known_fields_of_the_right_type_and_size_are_kept():
    report = {"kind": "agent.start", "name": "A", "tools": True, "handoffs": "x" * 1001, "parent": ["B"]}
    huge = {"kind": "graph.node.start", "node": "n", "step": 1 << 40, "input": "a prompt"}
    assert hear(report, huge) == ([("agent.start", {"name": "A"}, []), (huge["kind"], {"node": "n"}, [])], [])


async def test_a_report_with_no_name_is_dropped_aloud_once():
    events, warnings = hear(*({"kind": "agent.guardrail", "name": name} for name in (None, 1, "x" * 1001)))
    assert not events and len(warnings) == 1


async def test_a_node_ends_once_under_the_name_that_it_started_with():
    start = {"kind": "graph.node.start", "node": "plan", "step": 1, "run_id": "a"}
    end = {"kind": "graph.node.end", "node": "other", "run_id": "a"}
    events, _ = hear(end, start, end, end)
    assert events[1:] == [("graph.node.end", {"node": "plan", "step": 1, "run_id": "a"}, [0])]


async def test_a_flood_is_cut_off_aloud(monkeypatch):
    monkeypatch.setattr(structure, "MAX_EVENTS", 3)
    events, warnings = hear(*[{"kind": "agent.handoff", "to": "B"}] * 9)
    assert events[3:] == [("note", {"rule": "structure_truncated", "limit": 3}, [])]
    assert len(warnings) == 1


@pytest.mark.docker
def test_the_users_pythonpath_holds_and_the_flag_removes_the_hook(project):
    project.write({"lib/sitecustomize.py": "MARK = 'mine'"})
    probe = "python3 -c 'import os, sitecustomize as s; print(s.MARK, os.environ[\"PYTHONPATH\"])' > seen"
    for flags, path in (([], "/opt/orca/sandbox/hooks/startup:lib"), (["--no-agent-spans"], "lib")):
        record_agent(project, [sh(probe), say("Done.")], "--env", "PYTHONPATH=lib", *flags)
        assert (project.dir / "seen").read_text() == f"mine {path}\n"
