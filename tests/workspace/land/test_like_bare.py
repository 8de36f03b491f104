"""After `orca record`, a repository is as the same commands leave it without orca."""

import pytest

from tests.workspace.land.twins import Case, Twins

pytestmark = pytest.mark.docker

DIRTY = "echo edit >> a; echo new > untracked; echo KEY=1 > .env"
BIG = "head -c 68157440 /dev/zero > big; git add big"
FORKED = "git switch -qc side; c a side; c s; git switch -q main; c a main"
TREE = "echo .worktrees > .gitignore; git add .; c c; git worktree add -qb fix .worktrees/fix"
IN_TREE = (".", ".worktrees/fix")
LIBRARY = "(mkdir -p ../.library; cd ../.library; [ -d .git ] || { git init -q -b main; c l; })"
SUBMODULE = f"{LIBRARY}; git submodule add -q ../.library lib; git commit -qm lib"
LOCAL_URL = r"([\w/: ]*the settings \S+\.url=/[^;]*(; )?)+"
CLONE = (
    "rm -rf ../.origin; git init -q -b main ../.origin; (cd ../.origin; c a; mkdir d; c d/e; c a 2; c b;"
    'git config uploadpack.allowFilter true); git clone -q {} file://"$PWD/../.origin" ../.clone;'
    "mv ../.clone/.git ../.clone/* .; rmdir ../.clone; git remote set-url origin https://example.com/a.git"
)
CASES = {
    "commit": Case("c a"),
    "branches": Case("git switch -qc one; c a; git switch -qc two main; c b; git branch three"),
    "tags": Case("git tag light; git tag -a v1.0 -m One; git tag tree HEAD^{tree}"),
    "index": Case("echo 2 >> b; git add b; git restore --staged a; git rm -qf b", "echo 2 >> a; git add a"),
    "stash_u": Case("git stash -u; echo exit $?", DIRTY),
    "stash_u_pop": Case("git stash -u || git stash; git stash pop -q; echo exit $?", DIRTY),
    "stash_all_pop": Case(
        "git stash -a && git stash pop -q; echo exit $?", f"{DIRTY}; echo .env > .gitignore"
    ),
    "clean": Case("git clean -fd && git clean -fdxq; echo exit $?", DIRTY),
    "add_all": Case(
        "printf '*\\n!*/\\n!?\\n' > .gitignore; : > .git/info/exclude; git add -A; echo exit $?", DIRTY
    ),
    "stashes": Case("for n in 2 3; do echo $n >> a; git stash push -m $n; done", "echo 1 >> a; git stash"),
    "stash_pop": Case("git stash pop", "echo 1 >> a; git stash; git pack-refs --all"),
    "big_stash": Case("git stash", f"{BIG}; echo edit >> a"),
    "big_branch": Case(f"git switch -qc big; {BIG}; c a fix; git switch -q main"),
    "big_packed": Case(f"{BIG}; c a; echo x >> big; git commit -qam More; git gc -q; git rm -q big"),
    "first_commit": Case("c a", start="git init -q -b main"),
    "orphan": Case("git switch -q --orphan empty"),
    "renamed": Case("git branch -m main trunk/new; git branch main/old", "git pack-refs --all"),
    "same_again": Case("git reset -q --hard", "git reset -q --hard"),
    "merge": Case("git merge side", FORKED),
    "merge_finished": Case("git add a; git commit -q --no-edit", f"{FORKED}; git merge side"),
    "rebase": Case("git switch -q side; git rebase main", FORKED),
    "rebase_apply": Case("git switch -q side; git rebase --apply main", FORKED),
    "rebase_finished": Case("git add a; git rebase --continue", f"{FORKED}; git rebase main side"),
    "users_exec": Case("git add a; git rebase --continue", f"{FORKED}; git rebase -x false main side"),
    "cherry_pick": Case("git cherry-pick -x side~1 side", FORKED),
    "revert": Case("c a 2; c a 3; git revert HEAD~1"),
    "am": Case("git format-patch --stdout main..side | git am", FORKED),
    "bisect": Case("c a 2; c a 3; c a 4; git bisect start HEAD HEAD~4 -- a"),
    "remote": Case(
        "git remote add up https://example.com/a.git; git update-ref refs/remotes/up/main HEAD;"
        "git remote set-head up main; git branch -u up/main;"
        "git remote remove old; echo x >> .git/info/exclude; > x",
        "git remote add old git@example.com:b.git",
    ),
    "split_index": Case("c a; git rm -q b; echo 1 > z; git add z", "c c; git update-index --split-index"),
    "sparse": Case("git sparse-checkout set --sparse-index d; c a", "mkdir d e; c d/x; c e/y"),
    "new_worktree": Case(f"{TREE}; cd .worktrees/fix; c a; echo 1 > n; git add n", look_in=IN_TREE),
    "old_worktree": Case("cd .worktrees/fix; c a; cd ../..; git merge fix", TREE, look_in=IN_TREE),
    "worktree_removed": Case("git worktree remove .worktrees/fix; echo exit $?", TREE),
    "worktree_moved": Case(
        "git worktree move .worktrees/fix .worktrees/x", TREE, look_in=(".", ".worktrees/x")
    ),
    "branch_in_use": Case("git switch -q side; git worktree prune", "git worktree add -qb side ../../side"),
    "submodule": Case(
        "cd lib; c l 2; git tag t; cd ..; git commit -qam Bump", SUBMODULE, look_in=(".", "lib")
    ),
    "submodule_moved": Case("git mv lib other", SUBMODULE, look_in=(".", "other")),
    "submodule_updated": Case(
        "git submodule update -q --init", f"{SUBMODULE}; git submodule deinit -q lib", left=LOCAL_URL
    ),
    "submodule_added": Case(f"{SUBMODULE}; cd lib; c l 2", left=LOCAL_URL),
    "cloned": Case("git clone -q . copy; cd copy; git remote remove origin; c a", look_in=(".", "copy")),
    "shallow": Case("c a 3; git log --oneline; git gc -q", start=CLONE.format("--depth 1")),
    "partial": Case("c a 3; git tag t; git gc -q", start=CLONE.format("--filter=blob:none --sparse")),
    "folder_moved": Case(
        "cd in; c a; cd ..; mv in out", start="mkdir in; cd in; git init -q", look_in=("out",)
    ),
    "user_only": Case("git status", user="c a user; git branch mine; git tag mine; echo 1 > s; git add s"),
    "both_stage": Case("echo 1 > x; git add x", user="echo 1 > y; git add y"),
    "user_commits_agent_tags": Case("git tag t; git branch b2", user="c a user"),
}
EVERYDAY = (
    *("commit", "branches", "tags", "index", "stash_u", "stash_u_pop", "stashes", "stash_pop", "big_stash"),
    *("big_branch", "new_worktree", "old_worktree", "merge", "rebase", "submodule", "clean"),
)


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(EVERYDAY, id="everyday"),
        pytest.param([name for name in CASES if name not in EVERYDAY], id="rare", marks=pytest.mark.heavy),
    ],
)
def test_each_case_ends_as_it_does_bare(tmp_path, subtests, names):
    twins = Twins.run(tmp_path, {name: CASES[name] for name in names})
    for name in names:
        with subtests.test(name):
            twins.assert_equal(name)
            assert "exit $?" not in CASES[name].agent or twins.output(name).endswith("exit 0\n")
