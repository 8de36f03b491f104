"""A small program on each real framework is recorded unchanged, and reproduced without the origin."""

import json
import re
import shutil
from pathlib import Path

import pytest

from orca.trace.commands import shell_commands
from orca.trace.events import ErrorEvent, FsChange, ModelRequest, NetRequest
from tests.support.origin import call, say

pytestmark = [pytest.mark.agents, pytest.mark.docker]

PROGRAMS = Path(__file__).with_name("programs")
FIX = "sed -i 's/a - b/a + b/' calc.py && python3 check.py"
NOTES = {
    "input/ferry.txt": "Harlingen has a ferry that leaves at noon for Vlieland.",
    "input/dunes.txt": "Vlieland has dunes, and faces Terschelling.",
    "input/light.txt": "Terschelling has a lighthouse that is seen from Harlingen.",
}
ANSWER = "At noon."


@pytest.fixture
def run(calc, record):
    def run(framework, script, *flags, adapter="generic-openai"):
        shutil.copy(PROGRAMS / f"with_{framework.replace('-', '_')}.py", calc.dir / "main.py")
        return record(framework, script, adapter, *flags, "--", "python", "main.py")

    return run


def plain_calls(trace, ending):
    return [event for event in trace.of(NetRequest) if str(event.attrs.get("path")).endswith(ending)]


def check_replay(calc, trace, *flags):
    """Reproduced, with every exchange and every retrieval call answered from the recording."""
    result = calc.replayed(trace.run_id, *flags)
    assert (result["reused"], result["liveCalls"]) == (len(trace.exchanges()), 0)
    replay = calc.trace(result["traceRunId"])
    assert not [event.attrs for event in replay.of(ErrorEvent)]
    return replay


@pytest.mark.parametrize("framework", ["openai-agents", "langgraph", "crewai", "haystack"])
def test_a_tool_call(calc, run, framework):
    adapter = framework if framework == "openai-agents" else "generic-openai"
    trace = run(framework, [call("shell", {"command": FIX}), say("Fixed add().")], adapter=adapter)
    (command,) = (command for command in shell_commands(trace) if command.call)
    assert (command.text, command.result.attrs["exit_code"]) == (FIX, 0)
    assert [event.attrs["path"] for event in trace.of(FsChange)] == ["calc.py"]
    check_replay(calc, trace)


def test_openhands(calc, run):
    script = [call("terminal", {"command": FIX, "security_risk": "LOW"}), say("Fixed add().")]
    trace = run("openhands", script)
    assert "checking" in trace.body(trace.of(ModelRequest)[1])
    assert [event.attrs["path"] for event in trace.of(FsChange)] == ["calc.py"]
    shown = calc.orca("show").out
    assert "$ sed -i 's/a - b/a + b/' calc.py" in shown and "$ python3 check.py" in shown
    check_replay(calc, trace)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_browser_use(calc, run):
    def model(ask):
        seen = "leaves at noon" in ask.last_text
        if not seen:
            action = {"navigate": {"url": "http://127.0.0.1:8123/"}}
        elif "Switched to tab" not in ask.last_text:  # its id is another in the replay
            action = {"switch": {"tab_id": re.search(r"Current tab: (\w+)", ask.last_text)[1]}}
        else:
            action = {"done": {"text": ANSWER}}
        return say(
            json.dumps({"evaluation_previous_goal": "", "memory": "", "next_goal": "", "action": [action]})
        )

    calc.write({"site/index.html": "<title>Ferry</title><p>It leaves at noon. <a href=/book>Book</a>"})
    trace = run("browser-use", model)
    assert (calc.dir / "answer.txt").read_text() == ANSWER
    check_replay(calc, trace)


def test_llamaindex_in_another_order_and_other_batches(calc, run):
    calc.write(NOTES)
    trace = run("llamaindex", lambda ask: say(ANSWER if "at noon" in ask.last_text else "No idea."))
    assert (calc.dir / "answer.txt").read_text() == ANSWER
    assert len(plain_calls(trace, "/embeddings")) == 3
    check_replay(calc, trace, "--env", "ORDER=reversed")


def places(text):
    """The two places of the note that a prompt quotes."""
    note = next(note for note in NOTES.values() if note in text)
    return re.findall(r"[A-Z]\w+", note)


def test_lightrag_with_a_reranker(calc, run):
    def model(ask):
        if "high_level_keywords" in ask.last_text:
            return say(json.dumps({"high_level_keywords": ["ferry"], "low_level_keywords": ["Harlingen"]}))
        if "<|COMPLETE|>" not in ask.system:
            return say(ANSWER if "at noon" in ask.system else "No idea.")
        here, there = places(ask.texts[0])
        rows = [
            f"entity<|#|>{here}<|#|>location<|#|>A place.",
            f"relation<|#|>{here}<|#|>{there}<|#|>sea<|#|>Near.",
        ]
        return say("\n".join([*([] if ask.turn else rows), "<|COMPLETE|>"]))

    calc.write(NOTES | {".gitignore": "output/\n"})
    calc.env["ORCA_BASE_URL_VARS"] = "RERANK_URL=/v1/rerank"
    trace = run("lightrag", model)
    del calc.env["ORCA_BASE_URL_VARS"]
    assert (calc.dir / "answer.txt").read_text() == ANSWER
    assert plain_calls(trace, "/embeddings") and plain_calls(trace, "/rerank")
    assert plain_calls(check_replay(calc, trace), "/rerank")


def test_graphrag_indexes_and_answers(calc, record):
    def model(ask):
        if "response_format" in ask.json:
            findings = [{"summary": "Ferry", "explanation": "It leaves at noon."}]
            words = dict.fromkeys(("title", "summary", "rating_explanation"), "Islands")
            return say(json.dumps(words | {"findings": findings, "rating": 5}))
        if "<|COMPLETE|>" not in ask.texts[0]:
            return say(ANSWER if "at noon" in ask.system else "A place.")
        here, there = places(ask.texts[0])
        rows = f'("entity"<|>{here}<|>GEO<|>A place)##("relationship"<|>{here}<|>{there}<|>Near<|>5)'
        return say(f"{rows}<|COMPLETE|>")

    common = {"model_provider": "openai", "api_key": "${OPENAI_API_KEY}"}
    settings = {
        "completion_models": {"default_completion_model": common | {"model": "gpt-4o"}},
        "embedding_models": {"default_embedding_model": common | {"model": "text-embedding-3-small"}},
        "vector_store": {"vector_size": 8},
        "extract_graph": {"max_gleanings": 0},
    }
    calc.write(NOTES | {"settings.yaml": json.dumps(settings), ".gitignore": "output/\ncache/\nlogs/\n"})
    command = "graphrag index && graphrag query --method local 'When does the ferry leave?' > answer.txt"
    trace = record("graphrag", model, "generic-openai", "--", "sh", "-c", command)
    assert ANSWER in (calc.dir / "answer.txt").read_text()
    assert plain_calls(check_replay(calc, trace), "/embeddings")
