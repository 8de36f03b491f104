"""Adapters send a call to the right server, with the key that the host holds.

A probe takes the agent's name and calls the URL that the agent's documentation says it reads. That checks
orca's side alone, and says nothing of the real agent.
"""

import json

import pytest

from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY

pytestmark = pytest.mark.docker

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
PROBE = """#!/usr/bin/env python3
import json, urllib.request
from os import environ as env
overlay = json.loads(env.get("OPENCODE_CONFIG_CONTENT", "{{}}")).get("provider")
headers = {{"content-type": "application/json"}}
if "OPENCLAW_OFFLINE" in env:
    claw = json.load(open(env["HOME"] + "/.openclaw/openclaw.json"))["models"]["providers"]
    headers["authorization"] = "Bearer " + claw["named"]["apiKey"]
request = urllib.request.Request({url}, json.dumps({body}).encode(), headers)
print(urllib.request.urlopen(request).read())
"""


@pytest.mark.parametrize(
    ("agent", "url", "body"),
    [
        ("gemini", 'env["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/m:generateContent"', GEMINI),
        ("goose", 'env["OPENAI_HOST"] + "/v1/chat/completions"', CHAT),
        ("grok", 'env["GROK_BASE_URL"] + "/chat/completions"', CHAT),
        ("opencode", 'overlay["own"]["options"]["baseURL"] + "/chat/completions"', CHAT),
        ("opencode", 'overlay["named"]["options"]["baseURL"] + "/chat/completions"', CHAT),
        ("openclaw", 'claw["named"]["baseUrl"] + "/chat/completions"', CHAT),
    ],
    ids=["gemini", "goose", "grok", "opencode", "opencode, by a variable", "openclaw"],
)
def test_a_call_gets_the_hosts_key_and_replays_without_the_hosts_settings(
    project, tmp_path, agent, url, body
):
    (probe := tmp_path / "tools" / agent).parent.mkdir()
    probe.write_text(PROBE.format(url=url, body=body))
    probe.chmod(0o755)
    project.on_path(probe.parent)
    (config := project.home / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    (claw := project.home / ".openclaw/openclaw.json").parent.mkdir()
    bare = dict(project.env)
    with ScriptedOrigin([say("Hello.")], key=KEY) as origin:
        project.use(origin)
        project.env |= {"GEMINI_API_KEY": KEY, "GROK_API_KEY": KEY, "GROK_BASE_URL": f"{origin.url}/v1"}
        urls = {"own": f"{origin.url}/v1", "named": "{env:GROK_BASE_URL}", "unused": "{env:NOT_SET}"}
        config.write_text(json.dumps({"provider": {n: {"options": {"baseURL": u}} for n, u in urls.items()}}))
        claw.write_text(json.dumps({"models": {"providers": {"named": {"baseUrl": "${GROK_BASE_URL}"}}}}))
        assert "Hello." in project.orca("record", agent).out
    config.unlink()
    claw.unlink()
    project.env = bare
    assert project.replayed()["reused"] == 1
