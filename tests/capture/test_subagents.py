"""Which tool call a subagent is tied to, in the cases that a real run cannot be made to hit on demand."""

import json
from types import SimpleNamespace

import pytest

from orca.adapters import adapter_named
from orca.capture.subagents import HEADER, SubagentCapture
from orca.net.http import HttpRequest
from orca.record.flow import ModelFlow
from orca.record.recorder import Recorder
from orca.redact.redactor import Redactor
from orca.wire.dialect import dialect_named
from tests.capture.test_structure_reports import Written


@pytest.fixture
async def recorder():
    recorder = Recorder(Written(), Redactor(), adapter_named("generic"), print)
    recorder.hooks.append(SubagentCapture(SimpleNamespace(recorder=recorder)))
    return recorder


async def ask(recorder, prompt, agent_id=None, *, spawns=(), close=True):
    """One exchange, whose reply asks for a subagent for each (call id, type, prompt)."""
    dialect, document = (
        dialect_named("anthropic"),
        {"model": "m", "messages": [{"role": "user", "content": prompt}]},
    )
    call = HttpRequest("POST", None, "/v1/messages", {HEADER: agent_id} if agent_id else {}, b"{}")
    request = dialect.parse_request(call.path, document)
    flow = ModelFlow(http=call, responder=None, dialect=dialect, document=document, request=request)
    await recorder.open(flow)
    blocks = [
        {"type": "tool_use", "id": id, "name": "Agent", "input": {"subagent_type": kind, "prompt": text}}
        for id, kind, text in spawns
    ]
    flow.status, flow.body = 200, json.dumps({"role": "assistant", "content": blocks}).encode()
    if close:
        recorder.close(flow)
        recorder.close_complete()


def starts(recorder):
    events = recorder.writer
    return [
        (attrs["name"], attrs.get("parent"), attrs.get("tool_use_id"), [events[seq][0] for seq in causes])
        for type, attrs, causes in events
        if type == "agent.start"
    ]


async def test_a_subagent_of_a_subagent_names_its_parent(recorder):
    await ask(recorder, "Go", spawns=[("t1", "Plan", "Plan it")])
    await ask(recorder, "Plan it", "a", spawns=[("t2", "Explore", "Look")])
    await ask(recorder, "Look", "b")
    assert starts(recorder) == [("Plan", None, "t1", ["tool.call"]), ("Explore", "Plan", "t2", ["tool.call"])]


async def test_one_that_starts_before_its_call_is_written_is_still_named(recorder):
    await ask(recorder, "Go", spawns=[("t1", "Plan", "Plan it")], close=False)
    await ask(recorder, "Plan it", "a")
    await recorder.settle()
    await ask(recorder, "Plan it", "b")
    assert starts(recorder) == [("Plan", None, "t1", []), ("subagent", None, None, [])]


async def test_twins_get_a_call_each(recorder):
    await ask(recorder, "Go", spawns=[("t1", "Plan", "Same"), ("t2", "Plan", "Same")])
    await ask(recorder, "Same", "a")
    await ask(recorder, "Same", "b")
    assert [start[2] for start in starts(recorder)] == ["t1", "t2"]


async def test_a_prompt_given_to_two_kinds_of_agent_is_not_guessed(recorder):
    await ask(recorder, "Go", spawns=[("t1", "Plan", "Same"), ("t2", "Explore", "Same"), ("t3", [1], "Same")])
    await ask(recorder, "Same", "a")
    assert starts(recorder) == [("subagent", None, None, [])]
