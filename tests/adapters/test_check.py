"""`orca adapter check`, on a small agent and an adapter for it from another package."""

import shutil
from pathlib import Path

import pytest

from tests.adapters.test_registry import install
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import AGENT

ADAPTER = """
from orca.adapters import Adapter, Drift, Rules
ACME = Adapter(
    id="acme",
    program="acme",
    env={"ANTHROPIC_API_KEY": "{key}"},
    prepare=lambda launch: launch.env.update(ANTHROPIC_BASE_URL=%s),
    rules=Rules(drifts=%s),
)
"""
TICKET = '(Drift("ticket", r"ticket (\\w+)"),)'


def check(project, *, url="launch.proxy", drifts=TICKET, code=0):
    """Check an agent that puts a new word in each prompt. Returns the result, and each layer's status."""
    install(site := project.home / "site", ADAPTER % (url, drifts))
    prelude = "import sys, secrets\nsys.argv[-1] += ' ticket ' + secrets.token_hex(3)\n"
    (program := project.home / "bin/acme").parent.mkdir()
    program.write_text(f"#!/usr/bin/env python3\n{prelude}{AGENT.read_text()}")
    program.chmod(0o755)
    project.on_path(program.parent)
    (temp := project.home.parent / "temp").mkdir()
    project.env |= {"PYTHONPATH": str(site), "TMPDIR": str(temp)}
    result = project.orca("adapter", "check", "acme", "--json", "--", "--task", code=code).json
    return result, {layer["name"]: layer["status"] for layer in result["layers"]}


@pytest.mark.docker
def test_a_sound_adapter_passes_without_the_server_that_it_names_and_leaves_nothing(project):
    with ScriptedOrigin([say("Hello.")]) as own:
        project.use(own)
        result, layers = check(project, url=f"launch.forward({own.url!r}, 'its server')")
    assert not own.requests
    names = ("agent", "model", "network", "tools", "shells", "processes", "files", "replay")
    assert layers == dict.fromkeys(names, "ok")
    assert [drifted["cause"] for drifted in result["drift"]] == ["ticket"]
    assert not list(Path(project.env["TMPDIR"]).glob("orca-adapter-*"))
    assert not list(project.home.rglob("run_*")) and not list(project.dir.iterdir())


@pytest.mark.docker
def test_drift_with_no_rule_fails_the_replay_and_the_runs_are_kept(project):
    result, layers = check(project, drifts="()", code=1)
    assert [name for name, status in layers.items() if status != "ok"] == ["replay"]
    assert [(drifted["cause"], "ticket" in drifted["example"]) for drifted in result["drift"]] == [
        (None, True)
    ]
    assert len(list(Path(result["dir"], ".orca/runs").iterdir())) == 2
    shutil.rmtree(result["dir"])


@pytest.mark.docker
def test_an_agent_that_is_not_redirected_fails(project):
    _, layers = check(project, url="'http://nowhere.test'", code=1)
    assert [layers[name] for name in ("agent", "model", "network", "shells")] == [
        "fail",
        "fail",
        "warn",
        "unchecked",
    ]


@pytest.mark.docker
def test_an_agent_that_hangs_fails(project):
    project.env["TMPDIR"] = str(project.dir)
    command = ("exec", "--timeout", "1", "--", "sh", "-c", "sleep 600")
    assert "did not end by itself" in project.orca("adapter", "check", *command, code=1).out


@pytest.mark.parametrize(
    ("words", "problem"), [(["goose"], "how to give goose a task"), (["goose", "run"], "name one agent")]
)
def test_a_command_that_cannot_work_is_refused(project, words, problem):
    assert problem in project.orca("adapter", "check", *words, code=2).err
