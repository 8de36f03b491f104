"""The official SDK's client and servers, over every transport, in a real container."""

import json
from types import SimpleNamespace

import pytest

from orca.trace.events import Divergence, McpResponse, ShellExec
from orca.trace.notes import McpExited
from tests.capture.mcp.servers import TOKEN, calls, holds, http_server, sdk_project
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.docker, pytest.mark.heavy]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    project, marks, config = sdk_project(folder), folder / "marks", folder / "servers.json"
    marks.mkdir()
    project.env["MY_TOKEN"] = TOKEN
    env = {"NOTES_TOKEN": "${MY_TOKEN}", "NOTES_MARKS": str(marks)}
    local = {"command": "python", "args": ["notes.py"], "env": env}
    with http_server() as host:
        remote = {"type": "http", "headers": {"Authorization": f"Bearer {TOKEN}"}}
        servers = {
            "stdio": local | {"mode": "legacy", "asks": True, "crashes": True},
            "modern": local | {"mode": "2026-07-28", "listens": True},
            "http": remote | {"url": f"http://{host}/stream/mcp", "mode": "legacy", "asks": True},
            "stateless": remote
            | {"url": f"http://{host}/stream/mcp/", "mode": "2026-07-28", "listens": True},
            "json": remote | {"url": f"http://{host}/json/mcp", "mode": "legacy"},
            "sse": remote | {"type": "sse", "url": f"http://{host}/old/sse", "mode": "legacy", "asks": True},
            "locked": {"url": f"http://{host}/stream/mcp"},
            "missing": {"command": "no-such-server", "mode": "legacy"},
        }
        config.write_text(json.dumps({"mcpServers": servers}))
        flags = ["--mcp-config", config, "--allow-host", host, "--mount", f"{marks}:rw"]
        done = project.orca("record", "exec", *flags, "--", "python", "client.py", config)
    assert json.loads(config.read_text()) == {"mcpServers": servers}
    config.unlink()
    return SimpleNamespace(project=project, done=done, trace=project.trace(), marks=marks)


def test_the_client_gets_all_that_each_server_sends(recorded):
    lines = recorded.done.out.splitlines()
    for name in ("stdio", "http", "json", "sse"):
        assert {f"{name} note 1: milk", f"{name} note 2: milk", f"{name} signed in with {TOKEN}"} <= set(
            lines
        )
    for name in ("stdio", "http", "sse"):
        assert {f"{name} progress halfway", f"{name} the user said yes"} <= set(lines)
    assert {"modern ToolsListChanged", "stateless ToolsListChanged"} <= set(lines)
    assert [line.split()[0] for line in lines if "failed:" in line] == ["stdio", "locked", "missing"]


def test_the_user_hears_why_a_server_did_not_work(recorded):
    assert "the MCP server locked: it answered 401" in recorded.done.err
    assert "the MCP server missing exited with 127 before it answered" in recorded.done.err


def test_the_trace_pairs_each_call_and_holds_no_secret(recorded):
    trace = recorded.trace
    check_trace(trace.dir)
    assert not holds(trace, TOKEN) and holds(trace, "signed in with <secret:env:")
    for response in (event for event in trace.of(McpResponse) if event.kind == "response"):
        request = trace.event(response.causes[0])
        assert all(request.attrs[key] == response.attrs[key] for key in ("server", "method", "id"))
    assert [note.attrs["exit_code"] for note in trace.of(McpExited)] == [3, 127]
    assert not trace.of(ShellExec)


def test_a_replay_gives_the_same_answers_and_starts_no_server(recorded):
    project, marks = recorded.project, recorded.marks
    started = sorted(marks.iterdir())
    done = project.orca("replay", "--mount", f"{marks}:rw")
    *printed, verdict = done.out.splitlines()
    assert verdict.startswith("replay.done reproduced")
    then = [line for line in recorded.done.out.splitlines() if "signed in" not in line]
    assert sorted(line for line in printed if "signed in" not in line) == sorted(then)
    assert len(started) == 2 and sorted(marks.iterdir()) == started
    replay = project.trace(verdict.rpartition("trace=")[2])
    assert calls(replay, "trace") == calls(recorded.trace, "live")
    details = [event.detail for event in replay.of(Divergence)]
    assert details[-1] == "restored what changed while an MCP server worked: notes.txt"
    assert all("whoami" in detail and "not known here" in detail for detail in details[:-1])


@pytest.mark.parametrize(
    ("change", "reason", "then", "now"),
    [
        (
            "NOTE=bread",
            "tools/call add to stdio has no recording: the recording has other arguments",
            "milk",
            "bread",
        ),
        ("ANSWER=no", "answer to stdio has no recording: the recording has other answers", "yes", '"no"'),
    ],
)
def test_another_argument_or_answer_ends_the_run_and_says_why(recorded, change, reason, then, now):
    done = recorded.project.orca("replay", "--json", "--env", change, code=1)
    assert reason in done.json["reasons"][0] and done.json["unmatched"] == 1
    assert then in done.err.splitlines()[-1] and now in done.err.splitlines()[-1]
    assert "modern" not in done.err


def test_a_call_that_is_left_out_fails_the_replay_and_loose_takes_a_miss_to_the_server(tmp_path):
    project = sdk_project(tmp_path)
    local = {"command": "python", "args": ["notes.py"], "mode": "legacy"}
    project.write({"mcp.json": json.dumps({"mcpServers": {"notes": local}})})
    project.orca("record", "exec", "--mcp-config", "mcp.json", "--", "python", "client.py", "mcp.json")
    run = project.trace().run_id

    (reason,) = project.orca("replay", run, "--json", "--env", "SKIP=picture", code=1).json["reasons"]
    assert reason.startswith("the agent never made the MCP tools/call picture to notes at seq ")

    done = project.orca("replay", run, "--json", "--loose", "--env", "NOTE=bread", code=None)
    assert "notes note 1: bread" in done.err and done.json["reasons"] == ["it went live after a miss"], done
    replay = project.trace(done.json["traceRunId"])
    assert calls(replay, "live") == calls(project.trace(run), "live")
