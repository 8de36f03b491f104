"""Real clients record and replay over a WebSocket and over HTTP/2."""

import json
import shutil
import sys

import pytest

from orca.trace.events import ModelRequest
from tests.adapters.test_servers import save
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import KEY

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

SDK = """
import openai
with openai.OpenAI().responses.connect() as socket:
    more = {}
    for text in ("One", "Two"):
        socket.response.create(model="gpt-5", store=False, input=text, **more)
        response = next(event for event in socket if event.type == "response.completed").response
        more = {"previous_response_id": response.id}
        print(response.output_text)
"""
NODE = """
const client = require("http2").connect("https://api.anthropic.com");
const ask = (content) => new Promise((done) => {
  const head = { ":method": "POST", ":path": "/v1/messages" };
  const stream = client.request({ ...head, "anthropic-version": "2023-06-01" });
  let reply = "";
  stream.on("data", (data) => (reply += data)).on("end", () => done(JSON.parse(reply).content[0].text));
  stream.end(JSON.stringify({ model: "claude-x", max_tokens: 9, messages: [{ role: "user", content }] }));
});
Promise.all([ask("One"), ask("Two")]).then((texts) => {
  console.log(client.alpnProtocol, ...texts);
  client.close();
});
"""


@pytest.mark.agents
def test_codex_records_replays_and_forks_over_a_websocket(project):
    project.on_path(agents.codex_bin())
    project.env["CORP_KEY"] = "corp-key"
    shell = call("exec", 'text(await tools.exec_command({cmd: "echo hi | tee -a out"}))', thinking="Greet.")
    with ScriptedOrigin([shell, shell, say("Done.")], key="corp-key") as origin:
        provider = f'base_url = "{origin.url}/v1"\nenv_key = "CORP_KEY"\nsupports_websockets = true'
        save(
            project.home / ".codex/config.toml",
            f'model_provider = "corp"\n[model_providers.corp]\n{provider}',
        )
        project.orca("record", "codex", "--", "exec", "--skip-git-repo-check", "Greet twice")
        trace = project.trace()
        # Only a socket's turns have this mark.
        assert [
            "x-codex-ws-stream-request-start-ms" in seen.json["client_metadata"] for seen in origin.requests
        ] == [True] * 3
        assert '"request_kind":"turn"' in origin.requests[-1].headers["x-codex-turn-metadata"]
        assert (project.dir / "out").read_text() == "hi\nhi\n" and not origin.rejections

        origin.key, origin.script = KEY, say("Forked.")
        middle = trace.of(ModelRequest)[-1].seq - 1
        done = project.orca(
            "replay", "--from", middle, "--model", "claude-sonnet-4-5", "--upstream-anthropic", origin.url
        )
        assert "Forked." in done.out and json.dumps(origin.requests[-1].json).count('"tool_result"') == 2
    assert project.replayed(trace.run_id)["reused"] == 3


@pytest.mark.slow
def test_the_openai_sdk_records_and_replays_over_a_websocket(project):
    with ScriptedOrigin([say("First.", thinking="Hm."), say("Second.")], key=KEY) as origin:
        project.use(origin)
        assert "First.\nSecond.\n" in project.orca("record", "--", sys.executable, "-c", SDK).out
    assert project.replayed()["reused"] == 2


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_http2_client_records_and_replays_under_interception(project):
    project.on_path(shutil.which("node").rpartition("/")[0])
    with ScriptedOrigin(lambda ask: say(f"Re:{ask.last_text}"), key=KEY) as origin:
        project.use(origin)
        only = ("--allow-host", "nowhere.test")
        done = project.orca("record", "exec", "--tls-intercept", *only, "--", "node", "-e", NODE)
    assert "h2 Re:One Re:Two" in done.out
    assert project.replayed()["reused"] == 2
