"""Bad input gets one clear line and a hint, and loses nothing."""

import shutil

import pytest


def one_error(done, *parts):
    error, hint = done.err.splitlines()
    assert error.startswith("error: ") and hint.startswith("hint: ")
    assert all(part in done.err for part in parts), done


def test_no_engine(project):
    project.env["DOCKER_HOST"] = f"unix://{project.home}/none.sock"
    one_error(project.orca("record", "exec", "--", "true", code=125), "--no-sandbox")
    assert project.orca("list", "--json").json == []


def test_no_such_adapter(project):
    one_error(project.orca("record", "claud", code=2), "did you mean claude")


@pytest.mark.docker
def test_no_such_program(project):
    one_error(project.orca("record", "exec", "--", "no-such-agent", code=1), "no-such-agent is not on PATH")
    assert project.orca("list", "--json").json == []


@pytest.mark.parametrize("folder", ["home", "/"])
def test_a_workdir_that_is_home_or_the_root(project, folder):
    cwd = project.home if folder == "home" else "/"
    done = project.orca("record", "exec", "--", "true", code=None, cwd=cwd)
    assert done.code in (1, 2)
    one_error(done)
    assert not (project.home / ".orca").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["record", "exec"], "needs a command"),
        (["record", "exec", "true"], "go after --"),
        (["record", "--memory", "lots", "--", "true"], "--memory lots"),
        (["record", "--env", "NOT_SET_ANYWHERE", "--", "true"], "not set"),
        (["record", "--mount", "absent", "--", "true"], "no such file"),
        (["record", "--upstream-openai", "localhost:1", "--", "true"], "not an http(s) URL"),
        (["record", "--no-sandbox", "--pids", "9", "--", "true"], "no meaning"),
        (["replay", "--in-place", "--worktree"], "exclude each other"),
        (["replay", "--lose"], "--loose"),
        (["events"], "--json"),
    ],
)
def test_bad_usage(project, arguments, cause):
    one_error(project.orca(*arguments, code=2), cause)


def test_an_unknown_run_is_an_error_in_json_too(project):
    done = project.orca("replay", "run_0123456789ab", "--json", code=1)
    one_error(done, "orca list")
    assert "run_0123456789ab" in done.json["error"]["message"]


def test_a_damaged_manifest(project):
    project.write(
        {".orca/runs/run_0123456789ab/manifest.json": "{", ".orca/runs/run_0123456789ab/events.jsonl": ""}
    )
    one_error(project.orca("replay", code=1), "manifest.json")


def test_the_reference_sample_cannot_be_replayed(project, shared):
    shutil.copytree(shared / "traces", project.dir / ".orca/runs")
    one_error(project.orca("replay", "run_9f2c14a03b71", code=1), "no request and reply bodies")
    checkpoints = project.orca("checkpoints", "run_9f2c14a03b71", "--json").json
    assert [point["seq"] for point in checkpoints][:3] == [1, 13, 14]


@pytest.mark.docker
def test_a_recording_with_no_call_warns_and_gives_the_agents_code(project):
    done = project.orca("record", "exec", "--json", "--", "sh", "-c", "kill -TERM $$", code=143)
    assert done.json["warnings"] == ["capture.empty"]


@pytest.mark.docker
def test_a_time_out_keeps_the_trace(project):
    done = project.orca("record", "exec", "--timeout", "0.5", "--", "sleep", "600", code=124)
    one_error(done, project.trace().run_id)
    assert project.trace().integrity() == "verified"
