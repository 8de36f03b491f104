"""`orca export --format atif`, checked by Harbor's own validator."""

import json
import subprocess

import pytest

from tests.support import agents
from tests.support.origin import say
from tests.support.runs import CALC, claude_fix, record_agent, record_claude, sh


def exported(project, run):
    path = project.home / "trajectory.json"
    project.orca("export", run, "--format", "atif", "-o", path)
    return json.loads(path.read_text())


def complaints(project, trajectory):
    (path := project.home / "checked.json").write_text(json.dumps(trajectory))
    command = [agents.install("harbor") / "bin/python", "-m", "harbor.utils.trajectory_validator", path]
    done = subprocess.run(command, capture_output=True, text=True, env=project.env)
    return done.stdout + done.stderr if done.returncode else ""


def said(trajectory, source):
    return [step["message"] for step in trajectory["steps"] if step["source"] == source]


def test_a_trajectory_has_the_prompts_the_calls_and_the_subagent(story_of):
    project = (story := story_of("claude")).project
    trajectory = exported(project, project.orca("import", story.log, "--json").json["runId"])
    assert (said(trajectory, "user")[0], said(trajectory, "user")[-1]) == ("Fix add()", "Note it")
    first, *_ = steps = [step for step in trajectory["steps"] if "tool_calls" in step]
    assert first["reasoning_content"] == "Look first."
    assert ["a - b" in result["content"] for result in first["observation"]["results"]] == [True, False]
    (subagent,) = trajectory["subagent_trajectories"]
    refs = [
        result.get("subagent_trajectory_ref") for step in steps for result in step["observation"]["results"]
    ]
    assert list(filter(None, refs)) == [[{"trajectory_id": subagent["trajectory_id"]}]]
    assert (said(subagent, "user"), said(subagent, "agent")[-1]) == (["INSPECT calc.py"], "It adds.")


@pytest.mark.agents
def test_harbor_accepts_an_imported_log(story):
    project = story.project
    trajectory = exported(project, project.orca("import", story.log, "--json").json["runId"])
    assert complaints(project, trajectory) == ""
    assert "step_id" in complaints(project, trajectory | {"steps": trajectory["steps"][1:]})


@pytest.mark.agents
@pytest.mark.docker
@pytest.mark.slow
def test_harbor_accepts_recordings(project):
    project.write(CALC)
    claude = exported(project, record_claude(project, claude_fix(project)).json["runId"])
    small = exported(project, record_agent(project, [sh("ls"), say("Done.")]).json["runId"])
    assert complaints(project, claude) == complaints(project, small) == ""
    assert said(claude, "user") == ["Fix add() in calc.py"] and said(small, "user") == ["Fix add()"]
    assert "Bash" in [tool["function"]["name"] for tool in claude["agent"]["tool_definitions"]]
    assert claude["final_metrics"]["total_prompt_tokens"] > 10_000
