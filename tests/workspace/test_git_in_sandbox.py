"""Real git, in a real container, over the mounts of a stage."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from orca.runtime.container import open_container
from orca.runtime.spec import Spec
from tests.workspace.helpers import PLAIN_GIT, commit, contents, git, repository, write

pytestmark = pytest.mark.docker

LOOK = (
    "git status; git diff; git diff --cached; git log --decorate --stat; git stash list; git submodule status"
)
COMMIT = "echo agent > made; git add made; git commit -qm 'By the agent'"


@pytest.fixture
def inside(runs, tmp_path_factory):
    async def run(stage, script):
        scratch = tmp_path_factory.mktemp("runtime")
        spec = Spec(
            f"run_{os.urandom(6).hex()}",
            stage.folder,
            runs.workdir,
            scratch,
            mounts=stage.mounts,
            user_programs=True,
            may_drop_guards=True,
        )
        host = SimpleNamespace(connected=None, reported=lambda report: None, warned=lambda message: None)
        output = bytearray()
        async with open_container(spec, host) as sandbox:
            process = await sandbox.spawn(
                ["sh", "-c", f"exec 2>&1; {script}"],
                env=sandbox.env,
                cwd=runs.workdir,
                output=lambda stream, data: output.extend(data),
                shims=False,
            )
            await process.wait()
        return output.decode()

    return run


def on_host(folder, script):
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"} | PLAIN_GIT
    return subprocess.run(
        f"exec 2>&1; {script}", shell=True, cwd=folder, env=env, stdout=-1, text=True
    ).stdout


def dirty(work):
    repository(work, {"a": "1\n", "b": "1\n", ".env.example": "A=1\n"})
    git(work, "tag", "-am", "First", "v1")
    git(work, "remote", "add", "origin", "https://example.com/a.git")
    git(work, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(work, "branch", "-u", "origin/main")
    commit(work, {"c": "1\n"})
    git(write(work, {"c": "stashed\n"}), "stash")
    git(write(work, {"a": "staged\n"}), "add", "a")
    return write(work, {"b": "edited\n", "new": "", "x.tmp": "", ".git/info/exclude": "*.tmp"})


def no_commits(work):
    git(write(repository(work), {"a": "1\n"}), "add", "a")
    return work


def worktree(work):
    git(repository(work.parent / "main", {"a": "1\n"}), "worktree", "add", "-qb", "topic", work)
    return write(work, {"a": "2\n"})


def subfolder(work):
    repository(work, {"apps/web/a": "1\n", "apps/api/b": "1\n", "top": "1\n", ".gitignore": "*.log\n"})
    git(work, "update-index", "--index-version=4")
    return write(work / "apps/web", {"a": "2\n", "new": "", "x.log": ""})


def submodule(work):
    library = repository(work.parent / "library", {"l": "1\n"})
    git(repository(work, {"a": "1\n"}), "submodule", "add", "-q", library, "lib")
    git(work, "commit", "-qm", "Add the library")
    return write(work, {"lib/l": "2\n"})


@pytest.mark.parametrize("arrange", [dirty, no_commits, worktree, subfolder, submodule])
async def test_git_reads_the_same_on_the_host_recorded_and_replayed(work, runs, inside, arrange):
    folder = arrange(work)
    script = f"{LOOK}; {COMMIT}; git log -1 --format='%an <%ae>'"
    expected = on_host(folder, LOOK) + "Test User <user@example.com>\n"

    recording = runs.record(folder)
    assert await inside(recording, script) == expected
    assert not [notice for notice in recording.finish() if notice.warning]
    recording.close()
    assert recording.warnings == []
    assert git(folder, "rev-parse", "HEAD") == git(folder, "rev-parse", "refs/orca/run_1")
    assert "S " not in git(folder, "ls-files", "-v", ":/")
    assert git(folder, "log", "-1", "--format=%s") == "By the agent\n"
    assert git(folder, "status", "-s", "made") == ""
    assert git(folder, "show", "--format=", "--diff-filter=D") == ""
    git(folder, "fsck", "--strict")

    commit(folder, {"a": "moved on\n"})
    git(folder, "gc", "-q", "--prune=now")
    replay = runs.replay(folder)
    assert replay.warnings == []
    assert await inside(replay, script) == expected


async def test_the_agent_cannot_reach_the_projects_git_or_runs(work, runs, inside):
    repository(repository(work, {"a": "1\n"}) / "nested", {"b": "1\n"})
    write(work, {".orca/runs/old": "canary", "nested/.orca/runs/old": "canary", "node_modules/m/i": ""})
    before = contents(work)
    stage = runs.record(work)
    script = """
        for dir in .git nested/.git; do
            mkdir $dir/hooks; echo x > $dir/hooks/pre-commit; echo >> $dir/config
        done
        touch .orca/x "$(cat .git/objects/info/alternates)/x"; mv .git moved; grep -rs canary .
        git init -q node_modules/m
    """
    assert "canary" not in await inside(stage, script)
    assert {path: data for path, data in contents(work).items() if "m/.git" not in path} == before
    assert [notice.rule for notice in stage.finish()] == ["nested_git", *["git_commits_refused"] * 2]


@pytest.mark.parametrize("arrange", [dirty, worktree, subfolder])
async def test_a_worktree_of_the_agents_works_on_the_host_and_in_later_runs(work, runs, inside, arrange):
    folder = arrange(work)
    first = runs.record(folder)
    await inside(first, f"git worktree add -b fix trees/fix && cd trees/fix && {COMMIT}")
    assert not [notice for notice in first.finish() if notice.warning]
    first.close()
    assert git(folder / "trees/fix", "status", "-sb") == "## fix\n"

    script = "cd trees/fix; git commit -q --allow-empty -m Again; git log -2 --format=%s; git status -sb"
    second = runs.record(folder)
    assert await inside(second, script) == "Again\nBy the agent\n## fix\n"
    assert not [notice for notice in second.finish() if notice.warning]
    assert git(folder, "log", "-1", "--format=%s", "fix") == "Again\n"
    assert await inside(runs.replay(folder), script) == "Again\nBy the agent\n## fix\n"


async def test_staged_content_that_the_project_pruned_comes_from_the_snapshot(work, runs, inside):
    git(write(repository(work, {"a": "1\n"}), {"a": "staged\n"}), "add", "a")
    runs.record(work).close()
    git(work, "reset", "-q", "--hard")
    git(work, "gc", "-q", "--prune=now")
    assert "+staged" in await inside(runs.replay(work), "git diff --cached")
