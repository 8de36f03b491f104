"""`quickstart` and `doctor`."""

import pytest


def check_demo(project, sandbox):
    del project.env["ANTHROPIC_API_KEY"]
    done = project.orca("quickstart", "--json")
    assert (done.json["before"], done.json["after"]) == (
        {"passed": 2, "failed": 2},
        {"passed": 4, "failed": 0},
    )
    assert (done.json["replay"]["reused"], done.json["replay"]["sandbox"]) == (5, sandbox)
    assert "scripted" in done.err
    return done


@pytest.mark.docker
def test_quickstart_in_a_sandbox(project):
    check_demo(project, "docker")
    assert "is not empty" in project.orca("quickstart", code=1).err


def test_quickstart_falls_back_aloud_without_an_engine(project):
    project.env["DOCKER_HOST"] = f"unix://{project.home}/none.sock"
    assert "--no-sandbox" in check_demo(project, "none").err


@pytest.mark.docker
def test_doctor_starts_a_sandbox(project):
    checks = {check["name"]: check["status"] for check in project.orca("doctor", "--json").json["checks"]}
    assert checks["engine"] == checks["sandbox"] == checks["keys"] == "ok"


def test_doctor_fails_without_an_engine(project):
    project.env["DOCKER_HOST"] = f"unix://{project.home}/none.sock"
    assert "--no-sandbox" in project.orca("doctor", code=1).out
