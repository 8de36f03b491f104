"""The GitHub Action: actionlint checks it, and its steps run here as a runner would run them."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.conda import from_conda
from tests.support.installs import CHECKOUT, installer_settings
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, sh

ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())


def actionlint(repository, workflow):
    """What actionlint finds in a workflow of a repository that holds the action."""
    (repository / ".git").mkdir(exist_ok=True)
    (repository / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (repository / ".github/workflows/test.yml").write_text(workflow)
    (repository / "action.yml").write_text((CHECKOUT / "action.yml").read_text())
    command = [from_conda("actionlint", "1.7.12") / "bin/actionlint", "-oneline"]
    command += ["-shellcheck", from_conda("shellcheck", "0.11.0") / "bin/shellcheck"]
    done = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.heavy
def test_actionlint_accepts_the_manuals_workflow(tmp_path):
    manual = (CHECKOUT / "docs/replay.md").read_text()
    workflow = re.search(r"```yaml\n(.*?)```", manual, re.S)[1].replace("OWNER/orca@COMMIT", "./")
    assert actionlint(tmp_path, workflow) == ""
    assert 'input "rnus" is not defined' in actionlint(tmp_path, workflow.replace("runs:", "rnus:"))


@pytest.mark.heavy
def test_actionlint_accepts_the_steps(tmp_path):
    """It reads the steps of workflows only, so they are put in one that has the same inputs."""
    inputs = {name: entry | {"type": "string"} for name, entry in ACTION["inputs"].items()}
    outputs = {name: entry["value"] for name, entry in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    workflow = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}})
    assert actionlint(tmp_path, workflow) == ""
    assert '"rnus" is not defined' in actionlint(tmp_path, workflow.replace("inputs.runs", "inputs.rnus"))


def use_action(checkout, **given):
    """Run the steps. Returns the last one that ran, and the action's report."""
    inputs = {name: entry.get("default") for name, entry in ACTION["inputs"].items()} | given
    outputs = checkout.home / "outputs"
    outputs.write_text("")
    runner = {"RUNNER_TEMP": checkout.home, "GITHUB_ACTION_PATH": CHECKOUT, "GITHUB_OUTPUT": outputs}
    for step in ACTION["runs"]["steps"]:
        own = {name: inputs[re.search(r"inputs\.(\S+)", text)[1]] for name, text in step["env"].items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        env = checkout.env | runner | own
        done = subprocess.run(command, cwd=checkout.dir, env=env, capture_output=True, text=True)
        if done.returncode:
            break
    return done, Path(outputs.read_text().strip().removeprefix("report="))


@pytest.mark.docker
@pytest.mark.parametrize("installed", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_action_replays_and_audits_a_folder_of_bundles(project, tmp_path, installed):
    ci = Project.under(tmp_path / "ci", "checkout")
    ci.env |= installer_settings()
    ci.write({"my runs/notes.txt": "", "venv.py": "raise SystemExit('the checkout was imported')"})
    if installed:
        (ci.home / "orca").symlink_to(sys.prefix)
    plant = "printenv WORDS > said; echo 'echo hello' > .envrc"
    record_agent(project, [sh(plant), say("Done.")], "--env", "WORDS=two $words")
    project.orca("export", "--format", "bundle", "-o", ci.dir / "my runs/one.zip")

    done, report = use_action(ci, runs="my runs\r\n\n", args="  --env=WORDS=two $words \n")
    assert done.returncode == 0, done
    first, *_, last = done.stdout.splitlines()
    assert first.replace("::stop-commands", "") + "::" == last
    assert [case.find("failure") for case in ElementTree.parse(report).iter("testcase")] == [None]

    done, report = use_action(ci, runs="my runs", command="audit", **{"fail-on": "medium"})
    assert done.returncode == 1, done
    assert "persistence" in [
        result["ruleId"] for result in json.loads(report.read_text())["runs"][0]["results"]
    ]

    assert use_action(ci, runs=" \n")[0].returncode == 2
    assert use_action(ci, runs="my runs", command="gc")[0].returncode == 2
