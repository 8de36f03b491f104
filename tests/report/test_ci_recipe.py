"""The CI recipe of docs/replay.md: record an agent, then check a changed one in another checkout."""

import shutil

import pytest

from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import AGENT, CALC, sh

pytestmark = pytest.mark.docker


def agent_flags(checkout):
    return ["--mount", checkout / "src", "--env", f"PYTHONPATH={checkout / 'src'}"]


def test_a_bundle_passes_in_ci_until_the_agent_changes(project, tmp_path):
    project.write({"src/my_agent.py": AGENT.read_text()} | {f"task/{name}": CALC[name] for name in CALC})
    task = {"cwd": project.dir / "task"}
    with ScriptedOrigin([sh("sed -i 's/a - b/a + b/' calc.py"), say("Fixed.")]) as origin:
        project.use(origin)
        command = ["python3", "-m", "my_agent", "Fix add()"]
        project.orca("record", "generic-openai", *agent_flags(project.dir), "--", *command, **task)
    project.orca("export", "--format", "bundle", "-o", "../fix-add.zip", **task)

    ci = Project.under(tmp_path / "ci", "checkout")
    ci.env = {name: value for name, value in ci.env.items() if not name.endswith("_KEY")}
    shutil.copytree(project.dir, ci.dir, ignore=shutil.ignore_patterns(".orca"), dirs_exist_ok=True)
    shutil.rmtree(project.dir)
    check = ["replay", "fix-add.zip", "--json", *agent_flags(ci.dir)]
    done = ci.orca(*check)
    assert done.json["reproduced"] and "a stranger's run" in done.err

    ci.write({"src/my_agent.py": AGENT.read_text().replace("argv[1:])", 'argv[1:]) + " Be brief."')})
    done = ci.orca(*check, code=1)
    assert not done.json["reproduced"] and "Be brief" in done.err
    assert "replay_unmatched" in ci.orca("show", done.json["traceRunId"]).out
