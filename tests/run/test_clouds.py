"""Real Claude Code and AWS's own client on each cloud. orca and the origin have no network but loopback."""

import json
import sys

import pytest

from orca.trace.events import ModelRequest, ModelResponse, RouteDecision
from tests.support import agents
from tests.support.bare import offline
from tests.support.clouds import variables_for
from tests.support.origin import call, say
from tests.support.origin.clouds import PROJECT, CloudOrigin
from tests.support.project import KEY
from tests.support.runs import CALC, CLAUDE_FLAGS, claude_fix, record_claude
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.docker, pytest.mark.heavy]
slow = pytest.mark.slow

ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"
LOOK_AROUND = "env | grep -v -e _PID= -e _SOCKET=; cat ~/.claude/settings.json ~/.orca-settings.json"
BOTO = """
import json, botocore.session
bedrock = botocore.session.Session().create_client("bedrock-runtime")
tools = {"tools": [{"toolSpec": {"name": "add", "inputSchema": {"json": {"type": "object"}}}}]}
messages = [{"role": "user", "content": [{"text": "Add 2 and 3"}]}]
asking = {"modelId": "amazon.nova-pro-v1:0", "messages": messages, "toolConfig": tools}
reply = bedrock.converse(**asking)["output"]["message"]
use = reply["content"][-1]["toolUse"]
result = {"toolUseId": use["toolUseId"], "content": [{"json": {"sum": sum(use["input"].values())}}]}
messages += [reply, {"role": "user", "content": [{"toolResult": result}]}]
stream = bedrock.converse_stream(**asking)["stream"]
said = "".join(e["contentBlockDelta"]["delta"].get("text", "") for e in stream if "contentBlockDelta" in e)
vector = bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": "four"}))
open("out.txt", "w").write(f"{said} {json.load(vector['body'])}")
print(said)
"""
SDKS = """
import anthropic
from google import genai
asking = {"model": "claude-opus-5-5", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
bedrock = anthropic.AnthropicBedrock(api_key="orca-recorded")
vertex = anthropic.AnthropicVertex(access_token="orca-recorded")
for client in (bedrock, vertex, anthropic.AnthropicFoundry()):
    with client.messages.stream(**asking) as stream:
        print(stream.get_final_text())
client = genai.Client()
print(client.models.generate_content(model="gemini-3-pro", contents="Hi").text)
"""


@pytest.fixture
def claude(project):
    project.write(CALC)
    project.on_path(agents.claude_bin())
    project.on_path(project.home / "bin")
    return project


def record(project, *flags, code=0):
    return project.orca(
        "record", "claude", "--json", "--", "-p", "Fix add()", *CLAUDE_FLAGS, *flags, code=code
    )


def stored(project):
    """All that the runs hold, with their bodies unpacked."""
    files = [path.read_bytes() for path in (project.dir / ".orca").rglob("*") if path.is_file()]
    bodies = [project.trace().body_bytes(event) or b"" for event in project.trace().events]
    return b"".join(files + bodies).decode(errors="replace")


@pytest.mark.parametrize(
    "cloud", ["bedrock", *(pytest.param(name, marks=slow) for name in ("vertex", "foundry", "mantle"))]
)
@offline
def test_claude_code_records_and_replays_on_a_cloud_and_sees_no_credential(claude, cloud):
    script = [call("Bash", {"command": LOOK_AROUND}), *claude_fix(claude)]
    with CloudOrigin(script) as origin:
        variables = variables_for(cloud, origin, claude.home) | {f"CLAUDE_CODE_USE_{cloud.upper()}": "1"}
        variables["ANTHROPIC_CUSTOM_HEADERS"] = "X-Amzn-Bedrock-GuardrailVersion: 7"
        own = {
            name: variables.pop(name)
            for name in list(variables)
            if not name.startswith(("AZURE", "NO_", "AWS_EC2"))
        }
        (claude.home / ".claude").mkdir()
        (claude.home / ".claude/settings.json").write_text(json.dumps({"env": own}))
        claude.env |= variables
        record(claude)
    assert not origin.rejections and "a + b" in (claude.dir / "calc.py").read_text()
    assert {seen.headers["x-amzn-bedrock-guardrailversion"] for seen in origin.requests} == {"7"}
    shown = "".join(seen.body.decode() for seen in origin.requests)
    assert f"CLAUDE_CODE_USE_{cloud.upper()}=1" in shown and KEY not in str(origin.requests)
    assert not [secret for secret in origin.secrets if secret in shown + stored(claude)]
    trace = claude.trace()
    check_trace(trace.dir)
    assert all(reply.output_tokens for reply in trace.of(ModelResponse))

    (claude.home / ".claude/settings.json").unlink()
    result = claude.replayed()
    assert (result["reused"] >= 5, result["liveCalls"]) == (True, 0)


@slow
@offline
def test_a_run_on_a_bedrock_profile_is_forked_there_and_onto_other_clouds(claude):
    with CloudOrigin(claude_fix(claude)) as origin:
        claude.env |= variables_for("bedrock", origin, claude.home) | {"CLAUDE_CODE_USE_BEDROCK": "1"}
        claude.env |= variables_for("vertex", origin, claude.home)
        run = record(claude, "--model", ARN).json["runId"]
        middle = list(claude.trace(run).checkpoints())[2].seq
        for model, target in [
            (None, None),
            ("vertex/claude-opus-5-6", "anthropic"),
            ("bedrock/amazon.nova-pro-v1:0", "bedrock-converse"),
            ("vertex/gemini-3-pro", "gemini"),
        ]:
            flags = ["--model", model] if model else []
            fork = claude.orca("replay", run, "--json", "--from", middle, *flags).json["forkRunId"]
            trace = claude.trace(fork)
            assert {decision.target for decision in trace.of(RouteDecision)} == ({target} - {None})
            assert [reply.source for reply in trace.of(ModelResponse) if reply.stop_reason == "end_turn"][
                -1
            ] == "live"
    assert not origin.rejections
    assert ARN in {request.model for request in claude.trace(run).of(ModelRequest)}
    claude.replayed(fork)


@slow
@offline
def test_a_run_on_anthropics_api_is_forked_onto_bedrock(claude):
    run = record_claude(claude, claude_fix(claude)).json["runId"]
    with CloudOrigin(claude_fix(claude)) as origin:
        claude.env |= variables_for("bedrock", origin, claude.home)
        middle = list(claude.trace(run).checkpoints())[2].seq
        flags = ["--from", middle, "--model", "bedrock/eu.anthropic.claude-opus-5-5"]
        fork = claude.orca("replay", run, "--json", *flags).json["forkRunId"]
    assert origin.rejections == ["invalid beta flag"] and "thinking" in origin.requests[-1].json
    claude.replayed(fork)


@offline
def test_a_program_on_converse_records_replays_and_forks(project):
    project.write({"main.py": BOTO})
    adding = [
        call("add", {"a": 2, "b": 3}, thinking="A sum."),
        lambda ask: say(f"{ask.model}: {ask.tool_results[0]}"),
    ]
    with CloudOrigin(adding) as origin:
        project.env |= variables_for("bedrock", origin, project.home)
        run = project.orca(
            "record", "--json", "--allow-host", "nowhere.test", "--", sys.executable, "main.py"
        ).json
        assert (project.dir / "out.txt").read_text() == "amazon.nova-pro-v1:0: {'sum': 5} {'embedding': [4]}"
        model = "bedrock/eu.anthropic.claude-opus-5-5"
        assert "claude-opus-5-5: {'sum': 5}" in project.orca("replay", run["runId"], "--model", model).out
    assert not origin.rejections
    assert project.replayed(run["runId"])["reused"] == 2


@slow
@offline
def test_anthropics_and_googles_clients_record_and_replay_on_clouds_that_were_saved(project):
    project.write({"main.py": SDKS})
    project.on_path(project.home / "bin")
    with CloudOrigin(lambda ask: say(f"Hello from {ask.model}.")) as origin:
        for cloud, url in [
            ("bedrock", origin.url),
            ("vertex", f"{origin.url}/v1/projects/{PROJECT}/locations/global"),
            ("foundry", f"{origin.url}/foundry/anthropic"),
        ]:
            variables = variables_for(cloud, origin, project.home)
            project.env |= {name: value for name, value in variables.items() if "ANTHROPIC" not in name}
            assert "warning" not in project.orca("setup", cloud, "--api", cloud, "--url", url).err
        project.env["GOOGLE_GENAI_USE_VERTEXAI"] = "true"
        done = project.orca("record", "--allow-host", "nowhere.test", "--", sys.executable, "main.py")
    assert done.out.count("Hello from") == len(origin.requests) == 4 and not origin.rejections
    assert project.replayed()["reused"] == 4


@pytest.mark.parametrize(
    ("exported", "committed", "message"),
    [
        ({"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, {}, "CLAUDE_CODE_USE_ANTHROPIC_AWS"),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, {}, "needs ANTHROPIC_FOUNDRY_RESOURCE"),
        ({}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "export CLAUDE_CODE_USE_BEDROCK=1"),
        (
            {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "AWS_REGION": "eu-west-1",
                "AWS_BEARER_TOKEN_BEDROCK": "made-up",
            },
            {"ANTHROPIC_BEDROCK_BASE_URL": "https://gate.test"},
            "export ANTHROPIC_BEDROCK_BASE_URL=https://gate.test",
        ),
    ],
)
@offline
def test_a_cloud_that_cannot_be_followed_stops_the_recording(claude, exported, committed, message):
    claude.write({".claude/settings.json": json.dumps({"env": committed})})
    claude.env |= exported
    done = claude.orca("record", "claude", "--", "-p", "Hi", code=1)
    assert message in " ".join(done.err.split()) and not (claude.dir / ".orca/runs").exists()
