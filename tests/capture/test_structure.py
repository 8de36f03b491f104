"""The real libraries and the real Claude Code, recorded and then replayed."""

from pathlib import Path

import pytest

from orca.trace.events import AgentStart, GraphNodeEnd, GraphNodeStart, ModelRequest, ToolCallEvent
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, calls, say
from tests.support.runs import CALC, record_claude
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.docker, pytest.mark.agents]

PROGRAMS = Path(__file__).with_name("programs")
RANDOM = ("run_id", "parent_run_id")


def outline(trace):
    """The structure events, and the model calls between them."""
    return [
        (event.type, {key: value for key, value in event.attrs.items() if key not in RANDOM})
        if event.type.startswith(("agent.", "graph."))
        else event.type
        for event in trace.events
        if event.type.startswith(("agent.", "graph.", "model.", "net."))
    ]


def record_and_replay(project, pins, program, script, *flags):
    """The recording's trace and output. Its replay must have the same outline."""
    project.on_path(agents.install(pins) / "bin")
    project.write({"main.py": (PROGRAMS / program).read_text()})
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("record", "generic", *flags, "--", "python", "main.py")
    trace = project.trace()
    check_trace(trace.dir)
    assert "private words" not in (trace.dir / "events.jsonl").read_text()
    assert outline(project.trace(project.replayed()["traceRunId"])) == outline(trace)
    return trace, done.out


EXCHANGE = ["model.request", "model.response"]


def test_agents_handoffs_and_guardrails_in_order_with_tracing_on_or_off(project):
    scripts = {
        "You triage.": call("transfer_to_billing", {}),
        "You do billing.": [None, call("ask_ledger", {"input": "Was it paid?"}), say("I promise a refund.")],
        "You keep the ledger.": say("It was."),
    }
    # Were the SDK to upload its traces, this list would have that refused, and the outline would show it.
    only = ["--allow-host", "none.test"]
    trace, out = record_and_replay(
        project, "openai-agents", "support_desk.py", lambda ask: scripts[ask.system], *only
    )
    assert out.split() == ["tripped", "exported", "tripped", "crashed"]

    def start(name, handoffs="", tools=0, **more):
        return (
            "agent.start",
            {"name": name, "handoffs": handoffs, "tools": tools, "output_type": "str", **more},
        )

    one_run = [
        ("agent.guardrail", {"name": "on_topic", "triggered": False}),
        *(start("Triage", "Billing"), *EXCHANGE),
        ("agent.handoff", {"from": "Triage", "to": "Billing"}),
        *(start("Billing", tools=1), *EXCHANGE),
        *(start("Ledger", parent="Billing"), *EXCHANGE),
        *EXCHANGE,
        ("agent.guardrail", {"name": "no_promises", "triggered": True}),
    ]
    crashed = ("agent.guardrail", {"name": "on_topic", "triggered": False, "undecided": True})
    assert outline(trace) == [*one_run, *one_run, crashed]


def test_graph_nodes_in_order_sync_and_async(project):
    trace, out = record_and_replay(project, "langgraph", "graph.py", say("Planned."))
    assert out.split() == ["Planned."] * 2

    def node(name, step, *inside, parent=None, **end):
        attrs = {"node": name, "step": step}
        start = attrs | ({"parent": parent} if parent else {})
        return [("graph.node.start", start), *inside, ("graph.node.end", attrs | end)]

    failed = node("search", 1, parent="research", error="ConnectionError")
    assert outline(trace) == 2 * [
        *node("plan", 1, *EXCHANGE),
        *node("research", 2, *failed, *node("search", 1, parent="research")),
        *node("approve", 3, interrupted=True),
    ]
    for end in trace.of(GraphNodeEnd):
        assert trace.event(end.causes[0]).attrs["run_id"] == end.attrs["run_id"]
    assert len({event.attrs["run_id"] for event in trace.of(GraphNodeStart)}) == 10


def spawn(prompt, kind=None):
    return ("Agent", {"description": "Look", "prompt": prompt, **({"subagent_type": kind} if kind else {})})


def test_claude_subagents_are_named_and_tied_to_their_calls(project):
    project.write(CALC)
    main = [calls(spawn("INSPECT calc.py", "Explore"), spawn("INSPECT check.py")), say("Done.")]
    helper = [call("Read", {"file_path": str(project.dir / "calc.py")}), say("It subtracts.")]
    record_claude(project, lambda ask: helper if "INSPECT" in ask.texts[0] else main)

    for trace in (project.trace(), project.trace(project.replayed()["traceRunId"])):
        check_trace(trace.dir)
        asked = {event.attrs["tool_use_id"]: event for event in trace.of(ToolCallEvent)}
        prompts = {}
        for start in trace.of(AgentStart):
            prompts[start.attrs["name"]] = asked[start.attrs["tool_use_id"]].attrs["input"]["prompt"]
            own = [e for e in trace.of(ModelRequest) if e.agent_id == start.attrs["agent_id"]]
            assert [e.attrs["agent"] for e in own] == [start.attrs["name"]] * 2
            assert own[0].seq == start.seq + 1
        assert prompts == {"Explore": "INSPECT calc.py", "general-purpose": "INSPECT check.py"}
        assert "agent" not in trace.of(ModelRequest)[0].attrs
