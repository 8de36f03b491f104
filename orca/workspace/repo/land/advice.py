"""Tells the user how to take in commits that were not landed. No command here drops a commit."""

from contextlib import suppress
from pathlib import Path

import pygit2

from orca.workspace.recovery import Notice
from orca.workspace.repo.gitdir import OBJECT_ID
from orca.workspace.repo.land.context import Landing, short
from orca.workspace.repo.land.worktrees import Worktree, checked_out


def report_conflict(landing: Landing, name: bytes, new: bytes | None, worktrees: list[Worktree]) -> None:
    """Report a ref that the agent changed, and that the host has changed or checked out meanwhile."""
    said = f"{short(name)} was changed or checked out on the host during the run"
    is_rewind = name.startswith(b"refs/heads/") and landing.is_ancestor(
        new or b"", landing.refs.get(name) or b""
    )
    if new is None or is_rewind or not OBJECT_ID.fullmatch(new):
        landing.session.notify(Notice("git_conflict", f"{said}, so the agent's change to it was not applied"))
        return
    saved = landing.save(name, new)
    command = adopting_command(landing, name, new, saved, worktrees)
    message = f"{said}, so the agent's side is in {saved}; to adopt: {command}"
    facts = {"ref": saved, "commit": new.decode(), "command": command}
    landing.session.notify(Notice("git_conflict", message, facts))


def adopting_command(landing: Landing, name: bytes, new: bytes, saved: str, worktrees: list[Worktree]) -> str:
    """A command after which the ref `name` has both the host's commits and those in `saved`."""
    git, current = landing.command, landing.refs.get(name)
    if current is None:
        return git("update-ref", name, saved, "")
    if name.startswith(b"refs/notes/"):
        return git("notes", "--ref", name, "merge", "-s", "union", saved)
    if not name.startswith(b"refs/heads/"):
        return git("update-ref", name + b"-" + landing.session.run_id.encode(), saved, "")
    folder = next((top for _, top, head in checked_out(landing.host) if head == name), None)
    has_agents_files = any(each.top == folder and each.branch_after == name for each in worktrees)
    if folder and not has_agents_files:
        return git("merge", "--no-edit", saved, at=folder)
    merged = _merge(landing, name, current, new, saved)
    if merged is None:
        return _merge_by_hand(landing, name, saved, folder)
    move = git("update-ref", "-m", "orca: merge", name, merged, current, at=folder)
    # `git merge` would refuse: the files have the agent's changes already, and they look uncommitted.
    return f"{git('read-tree', '-m', '-i', current, merged, at=folder)} && {move}" if folder else move


def _merge(landing: Landing, name: bytes, ours: bytes, theirs: bytes, saved: str) -> str | None:
    """The name of a commit that has both sides in its history. None if they conflict."""
    if landing.is_ancestor(ours, theirs):
        return saved
    with suppress(KeyError, ValueError, pygit2.GitError):
        parents = [pygit2.Oid(hex=ours.decode()), pygit2.Oid(hex=theirs.decode())]
        index = landing.git.merge_commits(parents[0], parents[1])
        if index.conflicts is None:
            message = f"Merge the agent's commits into {short(name)}\n"
            who, tree = landing.signature, index.write_tree(landing.git)
            merge = landing.git.create_commit(None, who, who, message, tree, parents)
            return landing.save(b"merged-" + name, str(merge).encode())
    return None


def _merge_by_hand(landing: Landing, name: bytes, saved: str, folder: Path | None) -> str:
    steps = [("stash", "-u"), *([] if folder else [("switch", short(name))]), ("merge", "--no-edit", saved)]
    return " && ".join(landing.command(*step, at=folder) for step in steps)
