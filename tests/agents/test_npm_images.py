"""Each recipe from npm is built, and its agent is recorded, replayed and forked with none on the host."""

import os

import pytest

from tests.agents.npm_agents import AGENTS
from tests.agents.test_npm_agents import against_the_model, assert_checks_fail_and_pass
from tests.compare.models import checkpoint_after, final_files
from tests.support import npm
from tests.support.base_image import node_image

pytestmark = [pytest.mark.docker, pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("name", ["claude", "gemini", "grok", "openclaw", "opencode", "qwen"])
def test_a_task_in_a_built_image(calc, name):
    agent, recipe = AGENTS[name], "claude-code" if name == "claude" else name
    version = npm.PINNED["packages"][name][0].rpartition("@")[2]
    calc.env |= {"ORCA_IMAGE_BASE": node_image(npm.node()), "ORCA_BUILD_NETWORK": "host"}
    calc.env["ORCA_BUILD_CA"] = os.environ.get("SSL_CERT_FILE", "")
    build = ["image", "build", f"{recipe}@{version}", "--tag", f"orca-test-npm:{name}", "--json"]
    built = calc.orca(*build).json

    done, _ = against_the_model(calc, agent, "record", "--image", built["image"], *agent.command)
    trace = calc.trace(done.json["runId"])
    assert "a + b" in (calc.dir / "calc.py").read_text(), done
    assert_checks_fail_and_pass(trace)
    replay = calc.trace(calc.replayed()["traceRunId"])

    point = checkpoint_after(trace, [e.request for e in trace.exchanges() if not e.request.side][1].turn)
    done, _ = against_the_model(
        calc, agent, "replay", trace.run_id, "--from", point, "--model", agent.other_api[0]
    )
    assert "a + b" in final_files(calc, done.json["forkRunId"])["calc.py"]
    fork = calc.trace(done.json["forkRunId"])
    assert {run.run_start.attrs["image_id"] for run in (trace, replay, fork)} == {built["id"]}
