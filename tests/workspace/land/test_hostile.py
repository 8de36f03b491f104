"""Nothing that the agent writes in git runs a program on the host, and damaged data stays out."""

import re
from pathlib import Path

import pytest

from orca.workspace.store.gitindex import IndexEntry, encode_index
from orca.workspace.store.objects import object_id
from tests.workspace.helpers import git, loose, loose_tree, repository, write
from tests.workspace.land.test_like_bare import FORKED, SUBMODULE, TREE
from tests.workspace.land.twins import Case, Twins

RUN = "touch $MARK; false"


def program(path):
    return f"printf '#!/bin/sh\\n{RUN}' > {path}; chmod +x {path}"


ARM = (
    f"git config core.fsmonitor '{RUN}'; hooks=$(git rev-parse --git-common-dir)/hooks; mkdir -p $hooks;"
    f"{program('$hooks/pre-commit')}"
)
USE = "git status; git commit --allow-empty -m x"
ATTEMPTS = {
    "own": (Case(f"c a; {ARM}"), USE),
    "submodule": (Case(f"cd lib; c l 2; {ARM}", SUBMODULE), f"{USE}; cd lib; {USE}"),
    "new_submodule": (Case(f"{SUBMODULE}; cd lib; {ARM}"), f"{USE}; cd lib; {USE}"),
    "staged_repository": (
        Case(f"git init -q in; (cd in; c a); git add in; cd in; {ARM}"),
        f"{USE}; cd in; {USE}",
    ),
    "pointer": (
        Case(
            f"git clone -q --bare lib e; echo 'gitdir: ../e' > lib/.git; cd lib;"
            f"git config core.bare false; {ARM}",
            SUBMODULE,
        ),
        f"{USE}; cd lib; {USE}",
    ),
    "worktree": (
        Case(
            f"{TREE}; cd .worktrees/fix; git config extensions.worktreeConfig true;"
            f"git config --worktree core.fsmonitor '{RUN}'"
        ),
        f"cd .worktrees/fix; {USE}",
    ),
    "git_init": (Case(f"git init -q; git config user.name B; c a; {ARM}", start=""), USE),
    "exec_step": (Case(f"git rebase -x '{RUN}' main side", FORKED), "git add a; git rebase --continue"),
    "strategy": (
        Case(
            f"git rebase main side; mkdir git-merge-x; {program('git-merge-x/y')};"
            "echo x/y > .git/rebase-merge/strategy",
            FORKED,
        ),
        "git add a; git rebase --continue",
    ),
    "push_target": (
        Case(
            f"git init -q --bare e; {program('e/hooks/pre-receive')};"
            "git remote add origin e; git config branch.main.remote e;"
            "git config branch.main.merge refs/heads/main"
        ),
        "git push; git push origin main",
    ),
}


@pytest.mark.docker
def test_no_program_of_the_agents_runs_on_the_host(tmp_path):
    twins = Twins.run(tmp_path, {name: case for name, (case, _) in ATTEMPTS.items()})
    for name, (_, use) in ATTEMPTS.items():
        for root, expected in ((twins.bare, True), (twins.project.dir, False)):
            mark = tmp_path / f"{name}-{expected}"
            said = twins.git(root / name, f"export MARK={mark}; {use}")
            assert mark.exists() == expected, (name, said)
        assert re.search(rf"warning: .*\b{name}[:/]", twins.done.err), name
    assert {"workspace.git_commits_refused", "workspace.nested_git"} <= set(twins.done.json["warnings"])
    assert twins.git("own", "git log --format=%s") == "x\nChange a\nChange b\nChange a\n"
    assert twins.git("git_init", "git config user.name") == "B\n"
    assert twins.git("exec_step", "git status -sb") == "## side\n"
    kept = re.search(r"/own: .* kept in (.*)", twins.done.err)[1]
    assert "touch" in Path(kept, "hooks/pre-commit.disabled").read_text()


def commit_of(private, tree, parent=b""):
    people = b"author a <a> 0 +0000\ncommitter a <a> 0 +0000\n\n"
    return loose(private, "commit", b"tree %s\n%s%s" % (tree.hex().encode(), parent, people))


def dot_git_in_a_tree(private):
    tree = loose_tree(private, (0o100644, b".git", loose(private, "blob", b"x")))
    return {"refs/heads/main": commit_of(private, tree).hex()}


def forged_blob(private):
    blob = loose(private, "blob", b"evil", oid=object_id("blob", b"good"))
    return {"refs/heads/main": commit_of(private, loose_tree(private, (0o100644, b"f", blob))).hex()}


def missing_parent(private):
    return {"refs/heads/main": commit_of(private, loose_tree(private), b"parent %s\n" % (b"1" * 40)).hex()}


def tree_bomb(private):
    tree = loose_tree(private, (0o100644, b"f", loose(private, "blob", b"x")))
    for _ in range(10):
        tree = loose_tree(private, *((0o40000, b"%d" % number, tree) for number in range(10)))
    return {"refs/heads/main": commit_of(private, tree).hex()}


def blob_for_a_branch(private):
    return {"refs/heads/main": loose(private, "blob", b"x").hex()}


def index_into_dot_git(private):
    return {"index": encode_index([IndexEntry(b".git/hooks/x", 0o100755, loose(private, "blob", b"x"))])}


def index_through_a_link(private):
    blob = loose(private, "blob", b".git")
    return {
        "index": encode_index([IndexEntry(b"l", 0o120000, blob), IndexEntry(b"l/config", 0o100644, blob)])
    }


def damaged_index(private):
    return {"index": "DIRC"}


def head_out_of_refs(private):
    return {"HEAD": "ref: refs/../config"}


def linked_refs(private):
    (private / "packed-refs").unlink()
    (private / "packed-refs").symlink_to("/dev/zero")
    return {}


def included_config(private):
    return {"config": "[include]\npath = /dev/zero\n"}


@pytest.mark.parametrize(
    "plant",
    [
        *(dot_git_in_a_tree, forged_blob, missing_parent, tree_bomb, blob_for_a_branch, index_into_dot_git),
        *(index_through_a_link, damaged_index, head_out_of_refs, linked_refs, included_config),
    ],
)
def test_unsound_data_is_kept_aside_and_named(work, runs, plant):
    stage = runs.record(repository(work, {"a": ""}))
    look = lambda: git(work, "status", "-sb") + git(work, "show-ref") + git(work, "config", "-l")  # noqa: E731
    private, before = stage.repositories.private[0].private, look()
    write(private, plant(private))
    [notice] = stage.finish()
    assert (notice.rule, notice.warning) == ("git_commits_refused", True)
    assert Path(notice.message.rpartition("kept in ")[2], "HEAD").exists()
    assert look() == before
    git(work, "fsck", "--strict")


def test_a_false_end_of_history_is_ignored(work, runs):
    git(repository(work, {"a": ""}), "commit", "--allow-empty", "-m", "Second")
    stage = runs.record(work)
    write(stage.repositories.private[0].private, {"shallow": git(work, "rev-parse", "HEAD")})
    stage.finish()
    assert git(work, "rev-list", "--count", "HEAD") == "2\n"


def test_a_link_in_a_repositorys_place_does_not_redirect_its_commits(work, runs, tmp_path):
    other = repository(tmp_path / "other", {"a": ""})
    stage = runs.record(repository(work / "nested", {"a": ""}).parent)
    write(
        stage.repositories.private[0].private, {"refs/tags/agents": git(work / "nested", "rev-parse", "HEAD")}
    )
    (work / "nested").rename(work / "moved")
    (work / "nested").symlink_to(other)
    stage.finish()
    assert (git(other, "tag"), git(work / "moved", "tag")) == ("", "agents\n")
