"""Each agent from npm mends a bug in the sandbox. The run is reproduced, and forks onto another API."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from orca.trace.commands import shell_commands
from orca.trace.events import FsChange
from orca.trace.processes import process_tree
from tests.agents.npm_agents import AGENTS, FAILS
from tests.compare.models import checkpoint_after, final_files
from tests.support import npm
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.agents, pytest.mark.docker]

SDK_AGENT = Path(__file__).with_name("programs") / "with_ai_sdk.mjs"
ONLY_TO_BUILD = shutil.ignore_patterns("include", "*.a")
IN_CI = {"grok"}
NAMES = [pytest.param(name, marks=() if name in IN_CI else pytest.mark.npm) for name in AGENTS]


def against_the_model(project, agent, command, *arguments):
    """Run orca with the agent's model as the only host. The origin is gone when this returns."""
    with ScriptedOrigin(agent.model(project.dir), key=KEY) as origin:
        project.use(origin)
        project.env |= {"GEMINI_API_KEY": KEY, "GROK_API_KEY": KEY, "GROK_BASE_URL": f"{origin.url}/v1"}
        done = project.orca(command, "--json", "--allow-host", f"{origin.host}:{origin.port}", *arguments)
    assert not origin.rejections, done
    return done, origin


def record(project, name):
    agent = AGENTS[name]
    done, _ = against_the_model(project, agent, "record", *agent.command)
    trace = project.trace(done.json["runId"])
    check_trace(trace.dir)
    assert "net.blocked" not in done.json["warnings"], done
    assert "a + b" in (project.dir / "calc.py").read_text(), done
    assert_checks_fail_and_pass(trace)
    return trace


def assert_checks_fail_and_pass(trace):
    checks = [command for command in shell_commands(trace) if "check.py" in command.text]
    assert [command.result.attrs["exit_code"] for command in checks] == [1, 0]
    assert checks[0].text == FAILS and re.fullmatch(r"test -f \S+ && python3 check.py", checks[1].text)


def install(project, name):
    project.on_path(npm.node() / "bin")
    if name.startswith("ai-sdk"):  # a library, which the project depends on
        shutil.copytree(
            npm.install("ai-sdk") / "lib/node_modules", project.dir / "node_modules", symlinks=True
        )
        project.write({"agent.mjs": SDK_AGENT.read_text(), ".gitignore": "__pycache__/\nnode_modules/\n"})
    else:
        project.on_path(npm.install(name) / "bin")


@pytest.mark.parametrize("name", NAMES)
def test_a_task_is_recorded_replayed_and_forked(calc, name):
    install(calc, name)
    trace, agent = record(calc, name), AGENTS[name]
    assert "calc.py" in {event.path for event in trace.of(FsChange)}

    replay = calc.replayed(trace.run_id)
    assert (replay["reused"], replay["blocked"]) == (5, [])
    assert_checks_fail_and_pass(calc.trace(replay["traceRunId"]))

    model, path = agent.other_api
    point = checkpoint_after(trace, [e.request for e in trace.exchanges() if not e.request.side][1].turn)
    done, origin = against_the_model(calc, agent, "replay", trace.run_id, "--from", point, "--model", model)
    assert [seen.path for seen in origin.requests] == [path] * 3
    assert "a + b" in final_files(calc, done.json["forkRunId"])["calc.py"]
    assert_checks_fail_and_pass(calc.trace(done.json["forkRunId"]))


@pytest.mark.npm
@pytest.mark.parametrize(
    ("setting", "sent"), [("from-project", "from-project"), ("{env:ANTHROPIC_API_KEY}", KEY)]
)
def test_opencode_sends_a_key_that_the_project_holds_and_orca_warns(project, setting, sent):
    install(project, "opencode")
    config = {"provider": {"anthropic": {"options": {"apiKey": setting}}}}
    project.write({"opencode.json": json.dumps(config)})
    with ScriptedOrigin(lambda ask: say("Done.")) as origin:
        project.use(origin)
        done = project.orca("record", "--allow-host", "nowhere.test", *AGENTS["opencode"].command)
    assert {seen.headers["x-api-key"] for seen in origin.requests} == {sent}
    assert ("apiKey in opencode.json" in done.err) == (sent != KEY)


def copy_with_node(name, prefix):
    """Lay out what `npm install --global` leaves under a Node that a version manager installed."""
    for source in (npm.node(), npm.install(name)):
        shutil.copytree(source, prefix, symlinks=True, dirs_exist_ok=True, ignore=ONLY_TO_BUILD)


def under_nvm(project, name):
    copy_with_node(name, prefix := project.home / ".nvm/versions/node" / f"v{npm.PINNED['node']}")
    project.on_path(prefix / "bin")


def under_mise(project, name):
    """The real mise, with only its shims on PATH."""
    version, data = npm.PINNED["node"], project.home / ".local/share/mise"
    copy_with_node(name, data / "installs/node" / version)
    (config := project.home / ".config/mise/config.toml").parent.mkdir(parents=True)
    config.write_text(f'[tools]\nnode = "{version}"\n')
    project.env["MISE_OFFLINE"] = "1"
    mise = npm.from_conda("mise", npm.PINNED["mise"]) / "bin/mise"
    subprocess.run([mise, "reshim"], cwd=project.home, env=project.env, check=True)
    project.on_path(data / "shims")


@pytest.mark.npm
@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize("manager", [under_nvm, under_mise])
def test_an_agent_under_a_version_manager(calc, name, manager):
    manager(calc, name)
    trace = record(calc, name)
    nodes = {process.program for process in process_tree(trace) if process.program.endswith("/node")}
    assert [node.startswith(str(calc.home)) for node in nodes] == [True] * (name == "codex")
    assert calc.replayed()["reused"] == 5


@pytest.mark.parametrize("name", [mark for mark in NAMES if not mark.values[0].startswith("ai-sdk")])
def test_its_adapter_passes_the_check(project, name):
    install(project, name)
    done = project.orca("adapter", "check", name, "--json")
    assert {layer["status"] for layer in done.json["layers"]} == {"ok"}, done
    assert all(drifted["cause"] for drifted in done.json["drift"]), done


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", AGENTS)
def test_ten_replays_of_ten_are_reproduced(calc, name):
    install(calc, name)
    run = record(calc, name).run_id
    assert [calc.replayed(run)["reused"] for _ in range(10)] == [5] * 10
