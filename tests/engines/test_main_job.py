"""What a user does, on the engine at DOCKER_HOST. `make test-engines` runs these on each other engine."""

import os

import pytest

from orca.base.errors import SandboxError
from orca.runtime.engine import open_engine
from orca.trace.commands import shell_commands
from tests.runtime.boxes import box, is_podman
from tests.support.base_image import TAG, saved_base
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import CALC, claude_fix, record_claude

pytestmark = [pytest.mark.docker, pytest.mark.slow]
FORKS = "for n in $(seq 80); do sleep 60 & done"


def checks_of(project):
    return {check["name"]: check for check in project.orca("doctor", "--json").json["checks"]}


def test_claude_code_is_recorded_replayed_and_forked_and_the_files_are_the_users(project):
    project.write(CALC)
    project.commit()
    *fix, end = claude_fix(project)
    commit = call(
        "Bash", {"command": "mkdir new && echo made > new/file && git add new && git commit -qm New"}
    )
    run = record_claude(project, [*fix, commit, end]).json["runId"]
    assert "a + b" in (project.dir / "calc.py").read_text()
    assert project.git("log", "-1", "--format=%s") == "New\n"
    assert "python3 check.py" in [command.text for command in shell_commands(project.trace())]
    assert project.replayed()["reused"] == 5
    with ScriptedOrigin(lambda ask: say("Enough.")) as origin:
        project.use(origin)
        assert project.orca("replay", run, "--model", "gpt-5-mini", "--json").json["liveCalls"] > 0
    owners = {(path.lstat().st_uid, path.lstat().st_gid) for path in project.dir.parent.rglob("*")}
    assert owners == {(os.getuid(), os.getgid())}
    assert not any(project.home.glob(".cache/orca/scratch/run_*"))


def test_doctor_names_the_limits_that_hold_and_a_strangers_run_needs_them(project, tmp_path):
    checks = checks_of(project)
    assert checks["engine"]["detail"].startswith("Podman" if is_podman() else "Docker")
    assert checks["layers"]["detail"] == "model calls, files, shells, processes"
    done = project.orca("record", "exec", "--pids", "60", "--", "sh", "-c", FORKS, code=None)
    limited = done.code != 0
    assert ("does not enforce the pids limit" in done.err) != limited, done
    assert checks["guards"]["status"] == ("ok" if limited else "warn")

    project.orca("record", "exec", "--", "grep", "-q", "^Seccomp:.2", "/proc/self/status")
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    done = Project.under(tmp_path / "other").orca("replay", tmp_path / "run.zip", code=0 if limited else 125)
    assert limited or "the run is not your own" in done.err


def test_an_image_is_built_and_a_run_in_it_is_replayed(project):
    with open_engine() as engine, open(saved_base(), "rb") as saved:
        if engine.has("rootless") and not engine.podman:
            pytest.skip("without subordinate ids, Docker cannot unpack files that have other owners")
        list(engine.api.load_image(saved))
    build = ["image", "build", "--base", TAG, "--tag", "orca-test-engines", "--network", "host", "--json"]
    built = project.orca(*build).json
    script = "test -e /opt/orca/build/install.sh && echo made > file"
    project.orca("record", "exec", "--image", built["image"], "--", "sh", "-c", script)
    assert (project.dir / "file").stat().st_uid == os.getuid()
    assert project.trace(project.replayed()["traceRunId"]).run_start.attrs["image_id"] == built["id"]


def test_the_engine_is_found_at_its_usual_socket(project):
    project.env["XDG_RUNTIME_DIR"] = os.environ.get("XDG_RUNTIME_DIR", "")
    project.env.pop("DOCKER_HOST", None)
    assert checks_of(project)["sandbox"]["status"] == "ok"


def test_a_runtime_that_would_not_be_used_is_refused(project):
    done = project.orca("record", "exec", "--runtime", "kata", "--", "true", code=125)
    assert "no runtime named 'kata'" in done.err


async def test_a_comma_in_a_recorded_path_starts_no_option(tmp_path):
    (tmp_path / "other").mkdir()
    workdir = f"/srv/a,source={tmp_path}/other"
    async with box(tmp_path, workdir=workdir) as inside:
        assert await inside.sh("pwd; touch made") == workdir
    assert (inside.spec.folder / "made").exists()
    if is_podman():
        with pytest.raises(SandboxError, match="because of its colon"):
            async with box(tmp_path, workdir="/srv/a,b:c"):
                pass
