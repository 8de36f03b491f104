"""Suites with variants, tasks that nobody recorded and hidden files, in real sandboxes."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.compare.models import final_files
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runners import Runners
from tests.support.runs import AGENT, CALC, record_claude, sh

pytestmark = pytest.mark.docker

MEND = "sed -i 's/a - b/a + b/' calc.py"
SMALL_AGENT = """generic-openai sh -c 'python3 -B agent.py "$(cat CLAUDE.md)" "$0"'"""
HIDDEN = {"secret/check.py": CALC["check.py"], "calc.py": CALC["calc.py"], "agent.py": AGENT.read_text()}
INSTRUCTIONS = """verify = "python3 -B check.py"
hidden = { "check.py" = "secret/check.py" }

[[variant]]
name = "timid"

[[variant]]
name = "bold"
with = { "CLAUDE.md" = "../bold.md" }
"""
AGENTS = """verify = "python3 -B check.py"
hidden = { "check.py" = "secret/check.py" }

[[variant]]
name = "claude"
agent = "claude"

[[variant]]
name = "codex"
agent = "codex"
model = "gpt-5-mini"

[[task]]
name = "add"
repo = "."
prompt = "Fix add() in calc.py"
"""


def shell(ask, command):
    """A call to the shell tool of whichever agent asks."""
    if "exec_command" in ask.tools:
        return call("exec_command", {"cmd": command})
    if any(tool.endswith("exec") for tool in ask.tools):  # Codex's newer models run their tools from code
        return call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
    return call("Bash", {"command": command}) if "Bash" in ask.tools else sh(command)


def obedient(ask):
    """A model that looks around, and mends the file only if its instructions allow it."""
    if ask.turn or not ask.tools:
        return say("Done.")
    allowed = "You may edit files" in json.dumps(ask.json)
    return shell(ask, f"find . -name '*.py'; {MEND if allowed else 'true'}")


@pytest.mark.parametrize(
    "agent", [SMALL_AGENT, pytest.param("claude", marks=[pytest.mark.slow])], ids=["small", "claude"]
)
def test_the_report_picks_the_better_claude_md(project, agent):
    if agent == "claude":
        project.on_path(agents.claude_bin())
    task = f'[[task]]\nrepo = "."\nagent = {json.dumps(agent)}\nprompt = "Fix add(), try %d"\n'
    suite = INSTRUCTIONS + "".join(task % number for number in range(4))
    project.write(
        {**HIDDEN, "CLAUDE.md": "Never edit.\n", "../bold.md": "You may edit files.\n", "s.toml": suite}
    )
    command = (
        "compare",
        "s.toml",
        "--jobs",
        2,
        "--report",
        "r.html",
        "--report",
        "r.json",
        "--report",
        "r.xml",
    )
    with ScriptedOrigin(obedient) as origin:
        project.use(origin)
        done = project.orca(*command)
    assert "bold is better than timid, by its pass rate on 4 tasks." in done.out, done
    seen = "".join(json.dumps(request.json) for request in origin.requests)
    assert "./calc.py" in seen and "check.py" not in seen

    report = json.loads((project.dir / "r.json").read_text())
    failed, passed = report["forks"][:2]
    assert (failed["variant"], passed["variant"], report["decisions"][0]["verdict"]) == (
        "timid",
        "bold",
        "better",
    )
    assert "add(2, 3) is wrong" in failed["cause"] and "cause" not in passed
    assert "add(2, 3) is wrong" in done.out and f"orca ui {failed['forkRunId']}" in done.out
    assert "add(2, 3) is wrong" in ElementTree.parse(project.dir / "r.xml").find(".//failure").text
    viewer = f"r.runs/{failed['forkRunId']}.html"
    assert f'href="./{viewer}"' in (project.dir / "r.html").read_text() and (project.dir / viewer).is_file()
    assert sorted(final_files(project, passed["forkRunId"])) == ["CLAUDE.md", "agent.py", "calc.py"]
    assert "a - b" in (project.dir / "calc.py").read_text()

    assert project.replayed(passed["forkRunId"])["reused"] == 2
    assert "8 of 8 forks are done" in project.orca(*command, "--resume").err


def test_variants_of_a_recording_and_an_agent_that_crashes(failure):
    project, token = failure.project, "ghp_" + "Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1Ag7Ue"
    suite = f"""verify = "python3 -B check.py"
        task = [{{ run = "{failure.run}" }}]
        variant = [
            {{ name = "told", prompt = "You may edit files" }},
            {{ name = "other", agent = "generic-openai python3 agent.py You may edit files:" }},
            {{ name = "crash", agent = "generic-openai sh -c 'echo no module {token} >&2; exit 3'" }},
        ]"""
    project.write({"../s.toml": suite})
    done, origin = failure.against(obedient, "compare", "../s.toml", "--json")
    told, other, crash = done.json
    assert [row["verdict"] for row in done.json] == ["pass", "pass", "error"], done
    assert origin.requests[2].json["messages"][0]["content"] == "You may edit files: Fix add()"
    assert told["model"] == other["model"] == "claude-sonnet-4-5"
    assert "exited with 3" in crash["error"] and "no module" in crash["cause"] and token not in done.out


def mender(ask):
    """A model that mends the file for Codex, and only looks at it for any other agent."""
    if ask.turn or not ask.tools:
        return say("Done.")
    return shell(ask, MEND if "exec_command" in ask.tools else "cat calc.py")


@pytest.mark.slow
def test_claude_code_against_codex_with_no_recording_here_and_on_two_workers(project, tmp_path):
    project.write({**HIDDEN, "s.toml": AGENTS})
    project.on_path(agents.claude_bin())
    project.on_path(agents.codex_bin())
    with ScriptedOrigin(mender) as origin:
        project.use(origin)
        local = project.orca("compare", "s.toml", "--json")
        with Runners(tmp_path / "runners") as runners:
            env = {name: value for name, value in project.env.items() if name != "HOME"}
            workers = {worker.name for worker in [runners.worker("--jobs", 1, env=env) for _ in range(2)]}
            caller = Project.under(tmp_path / "caller")
            shutil.copytree(project.dir, caller.dir, dirs_exist_ok=True, ignore=lambda *_: [".orca"])
            remote = caller.orca("compare", "s.toml", "--json", *runners.flags)
    assert not origin.rejections
    caller.env["PATH"] = project.env["PATH"]  # the caller needed no agent until now
    assert {row["worker"] for row in remote.json} == workers, remote
    for place, done in ((project, local), (caller, remote)):
        claude, codex = done.json
        assert (claude["verdict"], codex["verdict"], codex["model"]) == ("fail", "pass", "gpt-5-mini"), done
        assert "add(2, 3) is wrong" in claude["cause"] and claude["model"].startswith("claude")
        assert [place.trace(row["forkRunId"]).manifest.argv[0] for row in done.json] == ["claude", "codex"]
        assert all(place.replayed(row["forkRunId"])["reused"] == 2 for row in done.json)


@pytest.mark.slow
def test_other_agents_take_the_task_of_a_claude_code_recording(project):
    suite = """verify = "python3 -B check.py"
        task = [{ run = "last" }]
        variant = [
            { name = "codex", agent = "codex" },
            { name = "small", agent = "generic-openai python3 agent.py" },
        ]"""
    project.write({**CALC, "agent.py": AGENT.read_text(), "../s.toml": suite})
    project.on_path(agents.codex_bin())
    record_claude(project, [say("I cannot see it.")], task="Fix add(). You may edit files.")
    with ScriptedOrigin(obedient) as origin:
        project.use(origin)
        done = project.orca("compare", "../s.toml", "--json")
    assert [row["verdict"] for row in done.json] == ["pass", "pass"], done
    assert all(project.replayed(row["forkRunId"])["reused"] == 2 for row in done.json)
