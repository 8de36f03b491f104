"""The user works in git during the run too. Neither side is lost, before or after the printed command."""

import re
import tarfile

import pytest

from tests.support.watch import eventually
from tests.workspace.land.twins import PRELUDE, START, Case, Twins, record, shell

pytestmark = pytest.mark.docker

ON_SIDE = "git switch -q side; c x agent; git switch -q main"
BOTH_COMMIT = {
    "same_branch": Case("c x agent; c a agent; echo later >> x", user="c y user; echo 1 > s; git add s"),
    "same_lines": Case("c a agent", user="git checkout -q a; c a user"),
    "second_worktree": Case(ON_SIDE, "git branch side", "git worktree add -q ../w side; cd ../w; c y user"),
    "other_branch": Case(ON_SIDE, "git branch side", "git switch -q side; c y user; git switch -q main"),
    "same_new_name": Case(
        "git branch side; " + ON_SIDE, "", "git switch -qc side; c y user; git switch -q main"
    ),
}
OTHERS = {
    "user_switched": Case("c x agent", user="git switch -qc mine; c y user"),
    "agent_switched": Case("git switch -qc fix; c x agent", user="c y user"),
    "both_stash": Case(
        "git stash drop; echo 1 >> a; git stash -m agent",
        "echo 0 >> b; git stash -m old",
        "echo 2 >> b; git stash -m user",
    ),
    "both_tag": Case("git tag v1 HEAD~1", user="git tag v1"),
    "deleted": Case(
        "git branch -D side; git reset -q --hard HEAD~1", "git switch -qc side; c s; git switch -q main"
    ),
    "deleted_but_moved": Case("git branch -D side", "git branch side HEAD~1", "git branch -f side main"),
}


@pytest.mark.parametrize("mode", ["branch", pytest.param("ref", marks=pytest.mark.heavy)])
def test_both_sides_are_kept(tmp_path, mode):
    cases = BOTH_COMMIT | OTHERS if mode == "branch" else BOTH_COMMIT
    twins = Twins.run(tmp_path, cases, "--commits", mode, bare=False)
    for name, case in BOTH_COMMIT.items():
        branch = "side" if "side" in case.agent else "main"
        assert twins.git(name, f"git log -1 --format=%s {branch}").endswith(" user\n")
        [command] = twins.commands("w" if name == "second_worktree" else name)
        said = shell(twins.project.dir, command)
        if name == "same_lines":
            said += twins.git(name, "git commit -qa --no-edit")
        log = twins.git(name, f"git log --format=%s {branch}")
        assert " agent\n" in log and " user\n" in log, (command, said)
    assert twins.git("same_branch", "git status --short") == "A  s\n M x\n"
    if mode == "ref":
        return
    assert "workspace.git_conflict" in twins.done.json["warnings"]
    run = f"refs/orca/{twins.done.json['runId']}"
    for name, script, expected in [
        ("user_switched", "git status -sb; git log -1 --format=%s main", "## mine\n?? x\nChange x agent\n"),
        ("agent_switched", "git status -sb; git log -1 --format=%s main", "## fix\n?? y\nChange y user\n"),
        (
            "both_stash",
            f"git stash list --format=%gs; git log -1 --format=%s {run}-before-stash-0",
            "On main: agent\nOn main: user\nOn main: old\n",
        ),
        ("both_tag", f"git log --no-walk=unsorted --format=%s v1 {run}-tags-v1", "Change b\nChange a\n"),
        (
            "deleted",
            f"git branch; git show -s --format=%s main {run}-before-heads-main {run}-before-heads-side",
            "* main\nChange a\nChange b\nChange s\n",
        ),
        ("deleted_but_moved", "git log -1 --format=%s side", "Change b\n"),
    ]:
        assert twins.git(name, script) == expected, name


def test_commits_ref_changes_nothing_until_its_commands_are_run(project):
    shell(project.dir, "git init -q -b main; c a; echo mine >> a")
    script = "git stash -q; git switch -qc fix; echo 1 > x; git add x; git commit -qm Fix; git tag v1"
    done = project.orca("record", "--commits", "ref", "--", "sh", "-c", script)
    assert (
        shell(project.dir, "git status -sb; git stash list; git tag; git branch") == "## main\n?? x\n* main\n"
    )
    for command in re.findall("to adopt: (.*)", done.err):
        shell(project.dir, command)
    assert shell(project.dir, "git stash pop -q; git status -sb; git describe --tags") == "## fix\n M a\nv1\n"
    assert "no such place" in project.orca("record", "--commits", "x", "--", "true", code=2).err


@pytest.mark.parametrize("mode", ["branch", pytest.param("ref", marks=pytest.mark.slow)])
def test_uncommitted_files_of_a_worktree_outside_the_project_are_kept(project, mode):
    shell(project.dir, f"{START}; git worktree add -qb mine ../mine")
    script = "git worktree add -q /tmp/clean; git worktree add -qb fix '/tmp/a fix'; cd '/tmp/a fix'; c x;"
    done = record(project, f"{script} echo edit >> a; echo new > n; rm b", "--commits", mode)
    [ref] = re.findall(r"did not commit are in (\S+)", done.err)
    assert shell(project.dir, f"git show --format= --name-status {ref}") == "M\ta\nD\tb\nA\tn\n"
    assert shell(project.dir, f"git log -1 --format=%s {ref}~") == "Change x\n"
    assert set(done.json["warnings"]) - {"capture.empty"} == {"workspace.git_worktree"}
    assert "ignored files" not in done.err and "are lost" not in done.err


def test_ignored_files_of_a_worktree_outside_the_project_are_kept_outside_git(project):
    shell(project.dir, f"{START}; c .gitignore '*.env'; c .gitignore out; c .gitignore node_modules")
    script = "git worktree add -q /tmp/w; cd /tmp/w; mkdir -p out/__pycache__ node_modules;"
    done = record(project, f"{script} echo 1 > ./-a.env; touch 'out/a b' out/__pycache__/c node_modules/d")
    [path] = re.findall(r"its ignored files are in (.*\.tar)", done.err)
    with tarfile.open(path) as archive:
        assert archive.getnames() == ["-a.env", "out/a b"] and archive.extractfile("-a.env").read() == b"1\n"
    assert "did not commit" not in done.err and "not brought back" not in done.err


def killed_with_a_worktree_outside(project, seconds_to_add, then="touch ready; sleep 400"):
    """Returns what the next command says. A clean filter makes git slow to add the uncommitted file."""
    shell(project.dir, START)
    script = f"""git worktree add -q inner; echo 0 > inner/n
    (git worktree add -qb fix /tmp/w; cd /tmp/w; c x; echo 'n filter=slow' > .gitattributes; echo new > n)
    git config filter.slow.clean "touch '$PWD/ready'; sleep {seconds_to_add}; cat"; {then}"""
    with project.start("record", "--", "sh", "-c", PRELUDE + script) as process:
        eventually((project.dir / "ready").exists, 400)
        process.kill()
    said = project.orca("list").err
    assert shell(project.dir, "git log -1 --format=%s fix") == "Change x\n"
    return said


@pytest.mark.parametrize("then", ["touch ready; sleep 400", "exit"], ids=["while it runs", "while it saves"])
def test_such_a_worktrees_files_are_kept_after_a_kill_too(project, then):
    said = killed_with_a_worktree_outside(project, 2, then)
    [ref] = re.findall(r"did not commit are in (\S+)", said)
    assert shell(project.dir, f"git show {ref}:n") == "new\n" and "are lost" not in said


@pytest.mark.slow
def test_after_a_kill_git_gets_a_limited_time_and_the_loss_is_named(project):
    assert "any other files that it did not commit are lost" in killed_with_a_worktree_outside(project, 4000)
