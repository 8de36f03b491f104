"""A fork lends a cloud's credentials to model calls only, in each protocol that the proxy speaks."""

import json
import shutil
import sys

import pytest

from tests.support.bare import offline
from tests.support.clouds import variables_for
from tests.support.origin import say
from tests.support.origin.clouds import CloudOrigin

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

INVOKE = "/model/anthropic.claude-opus-5-5/invoke"
PROGRAM = """
import json, os, subprocess, sys
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

bedrock, mantle = (os.environ[f"ANTHROPIC_BEDROCK{name}_BASE_URL"] for name in ("", "_MANTLE"))
hello = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9}
hello["messages"] = [{"role": "user", "content": "Hi"}]

def curl(protocol, path, body):
    data = ["-d", json.dumps(body)] if body else []
    command = ["curl", "-s", protocol, "-w", " %{http_version} %{http_code}", *data, bedrock + path]
    return subprocess.check_output(command, text=True)

def turn(path):
    try:
        with connect(mantle.replace("http", "ws") + path, proxy=None) as socket:
            socket.send(json.dumps({"type": "response.create", "model": "gpt-5", "input": "Hi"}))
            kinds = (json.loads(message)["type"] for message in socket)
            return next(kind for kind in kinds if kind in ("response.completed", "error"))
    except InvalidStatus as refusal:
        return refusal.response.status_code

if "Look around" in curl("--http1.1", sys.argv[1], hello):
    calls = {sys.argv[1]: hello, "/model/m/count-tokens": hello, "/inference-profiles": None}
    calls["/model/meta.llama/invoke"] = {"inputText": "Hi"}
    seen = [
        " ".join(curl(protocol, *call).split()[-2:])
        for protocol in ("--http1.1", "--http2-prior-knowledge")
        for call in calls.items()
    ]
    print(json.dumps([*seen, turn("/openai/v1/responses"), turn("/v1/realtime")]), flush=True)
    turn("/v1/batches/responses")
"""


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@offline
def test_a_fork_keeps_a_clouds_credentials_to_model_calls_in_every_protocol(project):
    project.write({"main.py": PROGRAM})
    with CloudOrigin(say("Done.")) as origin:
        project.env |= variables_for("bedrock", origin, project.home)
        project.env |= variables_for("mantle", origin, project.home)
        project.orca("record", "--allow-host", "nowhere.test", "--", sys.executable, "main.py", INVOKE)
        origin.script = say("Look around.")
        origin.requests.clear()
        start = next(iter(project.trace().checkpoints())).seq
        done = project.orca("replay", "--from", start, code=None)
    statuses = [f"{version} {status}" for version in ("1.1", "2") for status in (200, 403, 403, 403)]
    assert json.dumps([*statuses, "response.completed", 426]) in done.out, done
    assert done.code and "is not a model route" in " ".join(done.err.split()), done
    assert [seen.path for seen in origin.requests] == [*[INVOKE] * 3, "/openai/v1/responses"]
    assert not origin.rejections
