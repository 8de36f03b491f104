"""A program with a slow server, and one that never uses its servers."""

import json

import pytest

from orca.trace.events import McpResponse
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import AGENT

SERVER = """
import os, sys, time
sys.stdin.readline()
while not os.path.exists("asked"):
    time.sleep(0.05)
print("Starting...", '{"jsonrpc": "2.0", "id": 1, "result": {}}', sep="\\n", flush=True)
sys.stdin.read()
"""
IMPATIENT = """
import json, os, select, subprocess, agent
entry = json.load(open(os.environ["MCP_CONFIG_PATH"]))["mcpServers"]["slow"]
server = subprocess.Popen([entry["command"], *entry["args"]], stdin=-1, stdout=-1, bufsize=0)
server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\\n')
server.stdin.write(b" " * (1 << 17))  # more than a pipe holds: the shim is up when this returns
ready = bool(select.select([server.stdout], [], [], 1)[0])
agent.anthropic([{"role": "user", "content": f"The server is ready: {ready}"}])
open("asked", "w").close()
assert json.loads(server.stdout.readline())["id"] == 1
server.stdin.close()
raise SystemExit(server.wait())
"""


@pytest.mark.parametrize("sandbox", [pytest.param("--sandbox", marks=pytest.mark.docker), "--no-sandbox"])
def test_a_server_that_the_agent_did_not_wait_for_is_late_again(project, sandbox):
    config = {"mcpServers": {"slow": {"command": "python3", "args": ["-c", SERVER]}}}
    project.write({"mcp.json": json.dumps(config), "agent.py": AGENT.read_text(), "main.py": IMPATIENT})
    with ScriptedOrigin([say("Hello.")]) as origin:
        project.use(origin)
        project.orca("record", sandbox, "--mcp-config", "mcp.json", "--", "python3", "-B", "main.py")
    flags = ["--no-sandbox", "--in-place"] if sandbox == "--no-sandbox" else []
    replay = project.trace(project.replayed("last", "--strict", *flags)["traceRunId"])
    assert [event.turn for event in replay.of(McpResponse)] == [1]


def test_an_unused_config_and_a_secret_in_a_snapshot_are_pointed_out(project):
    project.write(
        {"mcp.json": json.dumps({"mcpServers": {"a": {"command": "x", "env": {"TOKEN": "in-the-clear"}}}})}
    )
    record = ["record", "--no-sandbox", "--mcp-config", "mcp.json", "--", "true"]
    said = project.orca(*record).err
    assert "none of its MCP servers" in said and "mcp.json holds a secret" in said
    project.write({".gitignore": "mcp.json\n"})
    assert "holds a secret" not in project.orca(*record).err
