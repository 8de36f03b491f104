"""After SIGKILL, a held lock or a full disk, the next orca command brings back the agent's git work."""

import errno
import os
import random
import time

import pytest

from orca import Orca
from orca.workspace import nofollow
from orca.workspace.repo.land.locks import LockedFile, Locks
from orca.workspace.scratch import scratch_folder, sweep
from orca.workspace.stage import stage_in_place
from tests.support.watch import eventually
from tests.workspace.land.twins import PRELUDE, START, record, shell, state

ROUNDS = 6
WORK = f"""
for n in $(seq {ROUNDS}); do
    git switch -qc branch$n; c a $n; echo $(git rev-parse HEAD) >> written
    echo stashed $n >> b; git stash -q; echo $(git rev-parse stash) >> written
done
"""


def killed(project, script, when):
    """Record a script, and kill orca once `when` returns. The container is not waited for."""
    with project.start("record", "--", "sh", "-c", f"{PRELUDE}\n{script}") as process:
        try:
            when()
        finally:
            process.kill()


@pytest.mark.docker
@pytest.mark.parametrize(
    "command",
    [["gc"], *(pytest.param(each, marks=pytest.mark.heavy) for each in (["list"], ["record", "--", "true"]))],
    ids=lambda command: command[0],
)
def test_the_next_command_recovers_commits_and_stashes(project, command):
    shell(project.dir, f"{START}; echo mine >> a")
    script = "git stash -q; c x; git switch -qc two; c y; touch .git/index.lock done; sleep 600"
    killed(project, script, lambda: eventually((project.dir / "done").exists))
    assert "recovered the work of run_" in project.orca(*command).err
    assert shell(project.dir, "git status -sb; git log -2 --format=%s%d --decorate-refs=refs/heads") == (
        "## two\n?? done\nChange y (two)\nChange x (main)\n"
    )
    assert "+mine" in shell(project.dir, "git stash show -p")
    assert project.orca("list").err == ""


@pytest.mark.docker
@pytest.mark.parametrize(
    "seed", [seed if seed in (2, 9, 17) else pytest.param(seed, marks=pytest.mark.slow) for seed in range(20)]
)
def test_a_kill_loses_nothing_that_the_agent_had_written(project, seed):
    """The kills are spread over the agent's work, and the last ones over orca's own bringing it back."""
    shell(project.dir, START)
    log, chance = project.dir / "written", random.Random(seed)

    def moment():
        eventually(lambda: log.exists() and len(log.read_text().split()) > min(seed, 2 * ROUNDS - 1))
        if seed >= 16:
            eventually(lambda: (project.dir / ".git/refs/orca").exists())
        time.sleep(chance.uniform(0, 0.3 if 12 <= seed < 16 else 0.02))

    killed(project, WORK, moment)
    assert "warning" not in project.orca("gc").err
    reachable = shell(project.dir, "git rev-list --branches; git stash list --format=%H").split()
    assert set(log.read_text().split()) <= set(reachable)
    assert shell(project.dir, "git fsck --no-dangling --no-progress; find .git -name '*.lock'") == ""


@pytest.mark.docker
def test_a_lock_of_the_users_is_respected(project):
    shell(project.dir, START)
    lock = project.dir / ".git/refs/heads/main.lock"
    done = record(project, "c x", meanwhile=lock.touch)
    assert "workspace.unrecovered" in done.json["warnings"] and str(lock) in done.err
    assert project.orca("gc", "--json").json["scratch"] == []
    assert shell(project.dir, "git log -1 --format=%s") == "Change b\n"
    lock.unlink()
    project.orca("list")
    assert shell(project.dir, "git log -1 --format=%s; git status --short") == "Change x\n"


def test_a_lock_is_removed_even_if_the_kill_came_just_as_it_was_made(tmp_path, monkeypatch):
    create, journal = nofollow.create_file, tmp_path / "journal"

    def create_and_die(*args):
        os.close(create(*args))
        raise SystemExit

    monkeypatch.setattr(nofollow, "create_file", create_and_die)
    with pytest.raises(SystemExit):
        Locks(journal).write(tmp_path, b"index", b"new")
    assert (tmp_path / "index.lock").exists()
    Locks(journal)
    assert list(tmp_path.iterdir()) == []


def test_landing_can_stop_at_any_write_and_be_repeated(tmp_path, monkeypatch):
    """Each attempt meets a full disk one write later than the last."""
    before, agent = (
        f"{START}; git branch old; echo 1 >> a; git stash -q",
        (
            "git stash pop -q; git commit -qam One; git branch -qD old; git switch -qc two; git tag t;"
            "echo 2 >> b; git stash -q; c a 3; git revert HEAD~1"
        ),
    )
    bare, work = tmp_path / "bare/p", tmp_path / "orca/p"
    for folder in (bare, work):
        folder.mkdir(parents=True)
        shell(folder, before)
    shell(bare, agent)
    with scratch_folder("run_1") as scratch:
        stage = stage_in_place(work, scratch, "run_1")
        private = stage.repositories.private[0].private
        (private / "objects/info/alternates").write_text(f"{work}/.git/objects\n")
        shell(work, f"export GIT_DIR={private}; {agent}")
        stage.close()
    (work / ".orca").rmdir()
    replace, attempts, logs = LockedFile.replace, 0, []

    def failing(*args):
        if next(writes) == attempts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(*args)

    monkeypatch.setattr(LockedFile, "replace", failing)
    monkeypatch.setattr("orca.run.recovery.sweep_containers", lambda: None)
    while scratch.exists():
        writes = iter(range(1000))
        assert sweep() == []
        Orca(work, on_log=logs.append).recover()
        attempts += 1
    assert attempts > 3 and "No space left" in logs[0].message
    assert {log.event for log in logs if log.level == "warn"} == {"workspace.unrecovered"}
    assert state(work, work.parent) == state(bare, bare.parent)
