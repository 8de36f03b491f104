"""Random sequences of git commands leave the same repository and files, bare and under orca."""

import random
import re

import pytest

from tests.workspace.land.twins import Case, Twins

pytestmark = pytest.mark.docker

LENGTH = 30
COMMANDS = """
c {file} {word}
c {file} {word}
c {file} {word}
echo {word} >> {file}
echo {word} > {file}; git add {file}
echo {word} > new-{word}; git add -N new-{word}
git add -A
git commit -qam {word}
git commit -q --amend -m {word}
git rm -qf {file}
git mv {file} moved-{word}
git restore --staged {file}
git restore {file}
git update-index --chmod=+x {file}
git reset -q --{mode} HEAD~1
git switch -qc {branch}
git switch -q {branch}
git switch -q {branch}
git switch -q -
git checkout -q --detach HEAD~1
git branch -f {branch} HEAD~1
git branch -D {branch}
git branch -m {branch}
git branch -u main {branch}
git tag -f {tag}
git tag -fam {word} {tag}
git tag -d {tag}
git notes add -fm {word}
git stash -q
git stash -qu -m {word}
git stash pop -q
git stash drop -q stash@{{1}}
git merge --no-edit {branch}
git merge --squash {branch}
git rebase {branch}
GIT_SEQUENCE_EDITOR='sed -i 1s/^pick/edit/' git rebase -i HEAD~2
git cherry-pick {branch}~1 {branch}
git revert --no-edit HEAD~1
git format-patch -1 --stdout {branch} | git am -3
git add -A; git {operation} --continue
git {operation} --abort
git bisect start HEAD HEAD~3
git bisect reset
git clean -fdq
git clean -fdxq
git gc -q
git repack -qad
git pull -q --no-rebase --no-edit . {branch}
git fetch -q . {branch}:refs/remotes/up/{tree}
git symbolic-ref refs/remotes/up/HEAD refs/remotes/up/{tree}
git diff HEAD {branch} | git apply -3
git read-tree {branch}
git pack-refs --all
git update-ref refs/custom/{word} HEAD
git worktree add -q .trees/{tree} {branch}
(cd .trees/{tree} && c {file} {word})
git worktree remove -f .trees/{tree}
""".strip().splitlines()
BEFORE = """
echo .trees > .gitignore; git add .; c c; c a 2; git switch -qc one HEAD~1; c a 3; c b 3; git switch -q main
git branch two; git tag v1; git branch users; git pack-refs --all; echo 4 >> b; git stash -q
"""
USER = """
commit=$(git commit-tree -p users -m 'By the user' users^{tree}); git update-ref refs/heads/users $commit
git tag users-tag $commit
"""


def sequence(chance, length):
    for _ in range(length):
        yield chance.choice(COMMANDS).format(
            file=chance.choice("abc"),
            word=f"w{chance.randrange(1000)}",
            branch=chance.choice(["main", "one", "two", "two/x", "three"]),
            tag=chance.choice(["v1", "v2"]),
            mode=chance.choice(["soft", "mixed", "hard"]),
            operation=chance.choice(["merge", "rebase", "cherry-pick", "revert", "am"]),
            tree=chance.choice("xy"),
        )


def case(seed):
    """The user has worked before the run too, so it may start in the middle of anything."""
    chance = random.Random(seed)
    before, agent = ("\n".join(sequence(chance, length)) for length in (chance.randrange(12), LENGTH))
    return Case(agent, BEFORE + before, USER)


def test_the_sequences_draw_on_many_commands():
    used = {name for seed in range(10) for name in re.findall(r"git ([a-z-]+)", case(seed).agent)}
    assert len(used) >= 25


@pytest.mark.parametrize(
    "seeds",
    [range(10), *(pytest.param(range(at, at + 40), marks=pytest.mark.slow) for at in range(10, 170, 40))],
    ids=lambda seeds: f"from{seeds.start}",
)
def test_random_commands_leave_the_same_repository(tmp_path, seeds):
    twins = Twins.run(tmp_path, {f"seed{seed}": case(seed) for seed in seeds})
    for name in twins.cases:
        twins.assert_equal(name)
        assert "By the user" in twins.git(name, "git log -1 users")
