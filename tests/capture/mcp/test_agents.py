"""The real Claude Code and Codex, each with servers from every place that it looks in."""

import json
from types import SimpleNamespace

import pytest
import tomli_w

from orca.trace.events import Divergence, McpResponse, ToolResultEvent
from tests.capture.mcp.servers import TOKEN, calls, holds, http_server, sdk_project
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project

pytestmark = [pytest.mark.docker, pytest.mark.agents]

INLINE_TOKEN = "shibboleth"
LOCAL = {"command": "python", "args": ["notes.py"]}
PATIENCE = [
    f"--env={name}=300000"
    for name in ("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS")
]
SCRIPT = [
    call("mcp__project__add", {"text": "milk"}),
    call("mcp__project__save", {"path": "notes.txt"}),
    call("mcp__user__add", {"text": "eggs"}),
    call("mcp__flag__whoami", {}),
    call("Bash", {"command": "cat notes.txt"}),
    say("Noted."),
]


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    project = sdk_project(tmp_path_factory.mktemp("claude"))
    project.on_path(agents.claude_bin())
    project.write(
        {".mcp.json": json.dumps({"mcpServers": {"project": LOCAL, "broken": {"command": "false"}}})}
    )
    project.commit()
    inline = json.dumps({"mcpServers": {"flag": LOCAL | {"env": {"NOTES_TOKEN": INLINE_TOKEN}}}})
    allowed = "Bash,mcp__project,mcp__user,mcp__flag"
    with http_server() as host:
        remote = {
            "type": "http",
            "url": f"http://{host}/stream/mcp",
            "headers": {"Authorization": f"Bearer {TOKEN}"},
        }
        (project.home / ".claude.json").write_text(
            json.dumps({"mcpServers": {"user": remote, "locked": remote | {"headers": {}}}})
        )
        before = project.contents()
        with ScriptedOrigin(SCRIPT) as origin:
            project.use(origin)
            arguments = ["-p", "Take notes", "--mcp-config", inline, "--allowedTools", allowed]
            run = project.orca(
                "record", "claude", "--json", *PATIENCE, "--allow-host", host, "--", *arguments
            ).json["runId"]
        assert project.contents() == before | {"notes.txt": b"milk"}
        yield SimpleNamespace(project=project, run=run, trace=project.trace(run), host=host)


def test_claude_s_calls_lie_between_the_model_s_call_and_its_result(claude):
    trace = claude.trace
    assert calls(trace, "live") == [
        ("project", "add"),
        ("project", "save"),
        ("user", "add"),
        ("flag", "whoami"),
    ]
    results = trace.of(ToolResultEvent)
    answers = [event for event in trace.of(McpResponse) if event.tool]
    for answer, result in zip(answers, results, strict=False):
        assert answer.seq < result.seq and answer.turn == trace.event(result.causes[0]).turn
    assert "note 1: eggs" in trace.payload(results[2])
    assert not holds(trace, TOKEN) and not holds(trace, INLINE_TOKEN)


def test_a_stranger_replays_it_with_no_project_no_config_and_no_sdk(claude, tmp_path):
    bundle = tmp_path / "run.orca"
    claude.project.orca("export", claude.run, "--format", "bundle", "-o", bundle)
    stranger = Project.under(tmp_path, "elsewhere")
    stranger.on_path(agents.claude_bin())
    result = stranger.replayed(bundle)
    assert result["reused"] == len(SCRIPT)
    assert "127.0.0.1" not in str([e.attrs for e in stranger.trace(result["traceRunId"]).of(Divergence)])
    assert calls(stranger.trace(result["traceRunId"]), "trace") == calls(claude.trace, "live")


def test_a_fork_uses_the_trace_and_then_the_real_servers(claude):
    project = claude.project
    script = [
        *SCRIPT[:2],
        call("mcp__project__add", {"text": "tea"}),
        call("mcp__user__add", {"text": "jam"}),
        say("Ok."),
    ]
    point = next(point.seq for point in claude.trace.checkpoints() if point.turn == 2)
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("replay", claude.run, "--json", "--from", point, "--allow-host", claude.host)
    fork = project.trace(done.json["forkRunId"])
    assert calls(fork, "trace") == [("project", "add"), ("project", "save")]
    assert calls(fork, "live") == [("project", "add"), ("user", "add")]
    assert holds(fork, "note 1: tea") and holds(fork, "note 2: jam")
    assert "the MCP server project starts afresh" in done.err
    assert project.replayed(fork.run_id)["reused"] == len(script)


def test_a_fork_reaches_no_remote_server_unless_it_is_allowed(claude):
    project = claude.project
    script = [call("mcp__user__add", {"text": "eggs"}), call("mcp__user__add", {"text": "ham"}), say("Ok.")]
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("replay", claude.run, "--json", "--model", "claude-haiku-4-5")
    fork = project.trace(done.json["forkRunId"])
    assert (calls(fork, "trace"), calls(fork, "orca")) == ([("user", "add")], [("user", "add")])
    assert f"--allow-host {claude.host} grants it" in done.err


def test_codex_is_recorded_and_replayed(tmp_path):
    project = sdk_project(tmp_path)
    project.on_path(agents.codex_bin())
    project.env["MY_TOKEN"] = TOKEN
    approved = 'default_tools_approval_mode = "approve"\nrequired = true\nstartup_timeout_sec = 120\n'
    project.write({".codex/config.toml": f"[mcp_servers.project]\n{tomli_w.dumps(LOCAL)}{approved}"})
    project.commit()
    script = [
        call("exec", 'text(await tools.mcp__project__add({text: "milk"}))'),
        call("exec", 'text(await tools.mcp__user__add({text: "eggs"}))'),
        say("Noted."),
    ]
    with http_server() as host, ScriptedOrigin(script) as origin:
        project.use(origin)
        (project.home / ".codex").mkdir()
        (project.home / ".codex/config.toml").write_text(
            f'[mcp_servers.user]\nurl = "http://{host}/no"\nbearer_token_env_var = "MY_TOKEN"\n{approved}'
        )
        flags = ["-c", f"mcp_servers.user.url=http://{host}/stream/mcp", "-c", "hide_agent_reasoning=true"]
        done = project.orca("record", "codex", "--allow-host", host, "--", "exec", *flags, "Take notes")
    trace = project.trace()
    assert calls(trace, "live") == [("project", "add"), ("user", "add")], done
    assert not holds(trace, TOKEN)
    assert calls(project.trace(project.replayed()["traceRunId"]), "trace") == calls(trace, "live")
