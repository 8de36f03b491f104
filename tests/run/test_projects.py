"""Projects as people have them."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from orca.trace.commands import shell_commands
from orca.trace.events import ToolResultEvent
from orca.workspace.snapshot_store import SnapshotStore
from tests.support.installs import unprivileged_project
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY
from tests.support.runs import AGENT, CALC, record_agent, sh

pytestmark = [pytest.mark.docker, pytest.mark.heavy]


@pytest.fixture(params=["this user", "another user"])
def project(request, project):
    """Each test runs again as a user who is not root, from the built wheel."""
    if request.param == "this user":
        yield project
        return
    with unprivileged_project() as other:
        yield other


def round_trip(project, command, *flags):
    """Record a command that must succeed, replay it, and return what it printed each time."""
    record_agent(project, [sh(command), say("Done.")], *flags)
    printed = []
    for trace in (project.trace(), project.trace(project.replayed()["traceRunId"])):
        assert shell_commands(trace)[0].result.attrs["exit_code"] == 0, trace.payload(
            trace.of(ToolResultEvent)[0]
        )
        printed.append(trace.payload(trace.of(ToolResultEvent)[0]))
    return printed


def snapshot_paths(project):
    trace = project.trace()
    return {path for path, _, _ in SnapshotStore(trace.dir / "fs").files(trace.trees()[-1])}


def test_a_venv_whose_interpreter_is_under_home(project):
    prefix = project.home / ".pyenv/versions/3.x"
    (prefix / "bin").mkdir(parents=True)
    system = os.path.realpath("/usr/bin/python3")
    shutil.copy(system, prefix / "bin/python3")
    shutil.copytree(f"/usr/lib/{os.path.basename(system)}", prefix / "lib" / os.path.basename(system))
    subprocess.run([prefix / "bin/python3", "-m", "venv", "--without-pip", project.dir / ".venv"], check=True)
    next((project.dir / ".venv/lib").glob("*/site-packages")).joinpath("dependency.py").write_text("X = 41\n")
    then, now = round_trip(
        project, ".venv/bin/python -c 'import sys, dependency; print(dependency.X, sys.base_prefix)'"
    )
    assert then == now == f"exit 0\n41 {prefix}\n"
    assert not any(path.startswith(".venv") for path in snapshot_paths(project))


def test_a_venv_cannot_name_its_way_to_another_install(project):
    private = project.home / "private/bin/python3"
    private.parent.mkdir(parents=True)
    shutil.copy("/usr/bin/true", private)
    project.write({".venv/pyvenv.cfg": f"executable = {private}\n"})
    look = ("--", "test", "-e", private)
    assert f"a venv here needs {private}" in project.orca("record", "exec", *look, code=1).err
    project.replayed()
    project.orca("record", "exec", "--mount", private.parent, *look)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_modules_is_copied_and_never_written(project):
    project.on_path(os.path.dirname(shutil.which("node")))
    project.write({"node_modules/pad/index.js": "module.exports = 'padded'\n"})
    command = "node -p 'require(\"pad\")' && echo x >> node_modules/count"
    assert round_trip(project, command) == ["exit 0\npadded\n"] * 2
    assert (project.dir / "node_modules/count").read_text() == "x\n"


def test_dotenv_is_there_in_replay_and_never_in_the_trace(project):
    project.write({".env": "DB_PASSWORD=correct-horse-battery\n"})
    then, _ = round_trip(project, "cat .env && grep -q horse .env")
    assert "DB_PASSWORD=<secret:" in then
    assert ".env" not in snapshot_paths(project)


GIT = "git status --short && git log --format='%h %an %s' && git diff"


def test_a_git_worktree(project):
    project.write(CALC)
    project.commit()
    project.git("worktree", "add", "-q", "-b", "side", "../side tree")
    side = replace(project, dir=project.dir.with_name("side tree"))
    side.write({"calc.py": "changed\n"})
    then, now = round_trip(side, GIT)
    assert then == now and " M calc.py" in then and "Test User Start" in then


def test_a_subfolder_of_a_repository(project):
    project.write({"app/calc.py": "one\n", "other/private.txt": "elsewhere\n"})
    project.commit()
    app = replace(project, dir=project.dir / "app")
    app.write({"calc.py": "two\n"})
    then, now = round_trip(app, f"{GIT} && ! test -e ../other/private.txt")
    assert then == now and "+two" in then


def test_the_agents_commits_land_on_their_branch(project):
    project.write(CALC)
    project.commit()
    done = record_agent(project, [sh("echo x > x && git add x && git commit -qm 'Add x'"), say("Done.")])
    ref = f"refs/orca/{done.json['runId']}"
    assert ref in done.err
    assert project.git("log", "-1", "--format=%an %s", ref) == "Test User Add x\n"
    assert project.git("log", "-1", "--format=%s") == "Add x\n"
    project.git("reset", ref)  # the command that the first release printed
    assert project.git("log", "--format=%s") + project.git("status", "-suno") == "Add x\nStart\n"
    project.replayed()


def test_setup_runs_once_and_its_folders_are_there(project):
    project.write(CALC)
    setup = ["--setup", 'test -z "$ANTHROPIC_API_KEY" && mkdir node_modules && date +%N > node_modules/made']
    project.env["ORCA_SETUP_NETWORK"] = "host"
    then, now = round_trip(project, "cat node_modules/made", *setup)
    assert then == now
    assert not list((project.dir / "node_modules").glob("*"))
    assert "exited with 7" in project.orca("replay", "--setup", "exit 7", code=1).err


def test_a_new_setup_drops_the_caches_that_lie_unused(project):
    def cache_for(name):
        project.orca("record", "--setup", f"mkdir node_modules; touch node_modules/{name}", "--", "true")
        return next(project.home.glob(f".cache/orca/dependencies/*/node_modules/{name}")).parents[1]

    project.env["ORCA_SETUP_NETWORK"] = "host"
    unused, used = cache_for("unused"), cache_for("used")
    for cache in (unused, used):
        os.utime(cache, (0, 0))
    cache_for("used")
    cache_for("new")
    assert (unused.exists(), used.exists()) == (False, True)


def test_files_belong_to_the_user_and_the_store_is_hidden(project):
    then, _ = round_trip(project, "touch made && ls -A .orca && stat -c %u made")
    assert then == f"exit 0\n.gitignore\n{project.user or os.getuid()}\n"
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in project.trace().dir.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_the_key_stays_on_the_host(project):
    project.write({"agent.py": AGENT.read_text()})
    with ScriptedOrigin([sh("env; cat /proc/*/environ"), say("Done.")]) as origin:
        project.use(origin)
        project.orca("record", "--", "python3", "agent.py", "Look")
        assert [seen.headers["x-api-key"] for seen in origin.requests] == [KEY, KEY]
        told = json.dumps(origin.requests[-1].json)
    assert "ANTHROPIC_API_KEY=orca-recorded" in told and KEY not in told
