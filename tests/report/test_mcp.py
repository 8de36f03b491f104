"""`orca mcp`, driven by the official client over stdio."""

import json
import subprocess
import threading

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.report.story import Story
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import CALC, record_agent, sh

ARGUMENTS = {
    "orca_list_runs": {"agent", "since", "until", "path"},
    "orca_search": {"text", "kind", "limit", "agent", "since", "until", "path"},
    "orca_why": {"path", "line"},
    "orca_show_run": {"run", "kind", "turn", "path", "seq"},
    "orca_checkpoints": {"run"},
    "orca_graph": {"run", "to"},
    "orca_blame": {"run", "path"},
    "orca_replay": {"run", "worktree"},
    "orca_compare": {"run", "models", "from", "verify"},
}
GOOD, IDLE = "claude-sonnet-4-5", "claude-haiku-4-5"
FIX = [sh("sed -i 's/a - b/a + b/' calc.py", "THE AGENT PRINTS THIS"), say("Fixed.")]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("mcp"))
    project.write(CALC)
    project.run = record_agent(project, FIX).json["runId"]
    return project


def connect(project, *flags, **options):
    """A client, with a copy of the server's stdout kept in HOME."""
    args = ["-c", '"$@" | tee "$HOME/wire"', "sh", *project.program, "mcp", *flags]
    return Client(StdioServerParameters(command="sh", args=args, env=project.env, cwd=project.dir), **options)


async def answer(client, name, error=False, **arguments):
    result = await client.call_tool(name, arguments)
    (block,) = result.content
    assert result.is_error == error, block.text
    return json.loads(block.text)


@pytest.mark.docker
async def test_every_tool_answers_and_stdout_holds_only_the_protocol(recorded):
    run = recorded.run
    with ScriptedOrigin({GOOD: FIX, IDLE: say("No.")}) as origin:
        recorded.use(origin)
        async with connect(recorded) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name: set(tool.input_schema["properties"]) for tool in tools} == ARGUMENTS
            assert run in [row["runId"] for row in await answer(client, "orca_list_runs")]
            shown = await answer(client, "orca_show_run", run=run, kind=["file"])
            (change,) = shown["events"]
            assert (change["label"], shown["exitCode"]) == ("calc.py", 0)
            first, *_ = await answer(client, "orca_checkpoints", run=run)
            graph = await answer(client, "orca_graph", run=run, to=change["seq"])
            assert graph["edges"][-1]["to"] == change["seq"]
            blame = await answer(client, "orca_blame", run=run, path="calc.py")
            assert blame["changes"][0]["causes"][0]["summary"].startswith("sed -i")
            (hit,) = await answer(client, "orca_search", text="-i a + b", kind=["command"], path="calc.py")
            why = await answer(client, "orca_why", path="calc.py", line=2)
            assert (why["runId"], why["seq"], why["said"]) == (run, hit["seq"], "THE AGENT PRINTS THIS")
            assert (await answer(client, "orca_replay", run=run))["reproduced"] and not origin.requests
            fork = {"models": [GOOD, IDLE], "from": first["seq"]}
            rows = await answer(client, "orca_compare", run=run, verify="python3 check.py", **fork)
            assert {row["model"]: row["verdict"] for row in rows} == {
                GOOD: "pass",
                IDLE: "fail",
            }
    lines = (recorded.home / "wire").read_text().splitlines()
    assert len(lines) > len(ARGUMENTS) and all(json.loads(line)["jsonrpc"] == "2.0" for line in lines)


@pytest.mark.docker
@pytest.mark.parametrize(("flags", "calls"), [([], 2), (["--max-turns", "1"], 1)], ids=["cost", "turns"])
async def test_a_fork_of_the_users_own_run_is_capped(recorded, flags, calls):
    with ScriptedOrigin(sh("true", usage=(10, 200_000))) as origin:  # $3 a call, without end
        recorded.use(origin)
        async with connect(recorded, *flags) as client:
            await answer(client, "orca_compare", run=recorded.run, models=[GOOD])
        assert len(origin.requests) == calls


@pytest.mark.docker
async def test_cancelling_a_comparison_ends_its_run(recorded):
    asked, hold = threading.Event(), threading.Event()

    def script(ask):
        asked.set()
        hold.wait(120)
        return say("Too late.")

    with ScriptedOrigin(script) as origin:
        recorded.use(origin)
        async with connect(recorded) as client:
            async with anyio.create_task_group() as group:
                group.start_soon(client.call_tool, "orca_compare", {"run": recorded.run, "models": [IDLE]})
                assert await anyio.to_thread.run_sync(asked.wait, 120)
                group.cancel_scope.cancel()
            with anyio.fail_after(100):
                while recorded.trace().integrity() == "unsealed":
                    await anyio.sleep(0.1)
            assert recorded.trace().manifest.fork_model == IDLE and await answer(client, "orca_list_runs")
        hold.set()


async def test_no_argument_becomes_a_flag_a_file_or_another_type(project):
    story = Story(project.dir, {"--help": "a\n"})
    story.turn("rm ./--help")
    story.end()
    refused = [
        ("orca_replay", {"mount": ["/"]}, "mount"),
        ("orca_replay", {"run": "--no-sandbox"}, "run"),
        ("orca_replay", {"run": "last\n"}, "run"),
        ("orca_replay", {"worktree": "yes"}, "worktree"),
        ("orca_compare", {"run": "suite.toml", "models": ["a"]}, "run"),
        ("orca_compare", {"models": "a,b"}, "models"),
        ("orca_compare", {"models": ["a,b"]}, "models"),
        ("orca_compare", {"models": list("abcdefghi")}, "models"),
        ("orca_compare", {"models": ["a"], "max-cost": 100}, "max-cost"),
        ("orca_compare", {}, "models"),
        ("orca_graph", {"to": "3"}, "to"),
        ("orca_blame", {"path": "a\0"}, "path"),
        ("orca_show_run", {"run": "run_0123456789ab"}, "there is no run"),
    ]
    async with connect(project, mode="legacy") as client:
        for name, arguments, cause in refused:
            assert (await answer(client, name, error=True, **arguments))["error"]["message"].startswith(cause)
        project.write({"orca/__init__.py": "raise SystemExit('the project ran')"})
        assert (await answer(client, "orca_blame", path="--help"))["changes"][0]["status"] == "deleted"
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("orca_record", {})


def test_a_signal_ends_the_server_while_its_stdin_is_open(project):
    with project.start("mcp", stdin=subprocess.PIPE) as server:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.terminate()
        assert server.wait(60) == 130
