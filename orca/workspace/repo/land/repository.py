"""Lands one repository: objects first, then `refs/orca/`, then the user's own refs and worktrees."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from orca.base.words import some
from orca.workspace.recovery import Notice
from orca.workspace.repo.filterdata import keep_lfs_objects
from orca.workspace.repo.gitdir import (
    ALL_SAVED,
    OBJECT_ID,
    OPERATION,
    UNCOMMITTED,
    UNREADABLE,
    Files,
    is_ref_name,
)
from orca.workspace.repo.gitstate import is_partial, opened_repository
from orca.workspace.repo.land.advice import adopting_command, report_conflict
from orca.workspace.repo.land.checkout import Checkout
from orca.workspace.repo.land.context import Landing, Session, resolve
from orca.workspace.repo.land.objects import ObjectImport
from orca.workspace.repo.land.refs import STASH, changed_refs, land_refs, land_stashes, new_stashes
from orca.workspace.repo.land.settings import land_settings
from orca.workspace.repo.land.worktrees import Worktree, checked_out, pair_worktrees
from orca.workspace.repo.repository import Repository, Unusable

_ACCOUNTED_FOR = re.compile(
    rb"(worktrees/[^/]+/)?(HEAD|ORIG_HEAD|FETCH_HEAD|[A-Z_]+_(EDITMSG|DESCRIPTION)|MERGE_RR|index(\..*)?"
    rb"|(sharedindex\.|next-index-|packed-refs|gc\.|refs/|logs/|rr-cache/|info/refs).*|shallow|description"
    rb"|config(\.worktree)?|info/(exclude|sparse-checkout)|gitdir|commondir|locked|.*\.(lock|sample)|opencode"
    rb"|%s|%s|%s)" % (UNCOMMITTED, ALL_SAVED, OPERATION.pattern),
    re.DOTALL,
)
"""The files that are landed, and those that only hold a program's temporary state."""


def land_repository(
    session: Session, host: Repository, private: Path, inside: Path, before: Files, after: Files
) -> list[str]:
    """Bring back the difference between `before` and `after`. Returns what was left behind, and why."""
    if b"HEAD" not in after or after.get(b"packed-refs") == UNREADABLE:
        raise Unusable("the agent deleted or damaged its git directory, and yours is unchanged")
    with opened_repository(host) as git:
        objects = ObjectImport(private, git, set(after.get(b"shallow", b"").split()), is_partial(git))
        objects.run(host.common)
        keep_lfs_objects(private, host)
        landing = Landing(session, host, git, private, inside, before, after, objects)
        _land_shallow(landing)
        changed, stashes = changed_refs(landing), new_stashes(landing)
        worktrees = pair_worktrees(landing)
        saved = _save_tips(landing, changed, [oid for oid, _ in stashes], worktrees)
        if session.refs_only:
            _offer(landing, saved, worktrees)
            return landing.left_behind
        with ExitStack() as stack:
            checkouts = [Checkout(landing, each, stack) for each in worktrees]
            conflicts = land_refs(landing, changed, _checked_out_elsewhere(landing, worktrees))
            for checkout in checkouts:
                checkout.land()
        land_stashes(landing, stashes)
        land_settings(landing, worktrees)
        _report(landing, saved, {name: changed[name] for name in conflicts}, worktrees)
        return landing.left_behind


def _land_shallow(landing: Landing) -> None:
    """Update where a shallow clone's history ends. A false entry would let `git gc` delete history."""
    before, after = (set(files.get(b"shallow", b"").split()) for files in (landing.before, landing.after))
    if before != after:
        with landing.session.locks.hold(landing.host.common, b"shallow") as file:
            ends = set((file.read() or b"").split())
            for commit in before ^ after:
                if not landing.objects.problem(commit, "commit"):
                    (ends.add if landing.objects.lacks_parents(commit) else ends.discard)(commit)
            file.replace(b"".join(commit + b"\n" for commit in sorted(ends)) or None)


def _save_tips(
    landing: Landing, changed: dict[bytes, bytes | None], stashes: list[bytes], worktrees: list[Worktree]
) -> list[tuple[bytes, bytes, str]]:
    """Keep the agent's new commits under `refs/orca/`. Returns the ref, id and saved name of each."""
    old, new = (
        resolve(files.get(b"HEAD"), refs)
        for files, refs in ((landing.before, landing.refs_before), (landing.after, landing.refs_after))
    )
    saved = []
    if new and new != old and not landing.objects.problem(new, "commit"):
        saved.append((b"HEAD", new, landing.save(b"", new)))
    for name, oid in changed.items():
        is_wanted = name.startswith(b"refs/heads/") or (
            landing.session.refs_only and b"/remotes/" not in name
        )
        is_head = name == worktrees[0].branch_after and new != old
        if oid and OBJECT_ID.fullmatch(oid) and is_wanted and not is_head:
            saved.append((name, oid, landing.save(name, oid)))
    for number, oid in enumerate(stashes, 1):
        saved.append(
            (STASH, oid, landing.save(b"stash" if number == len(stashes) else b"stash-%d" % number, oid))
        )
    return saved


def _checked_out_elsewhere(landing: Landing, worktrees: list[Worktree]) -> set[bytes | None]:
    """The branches that must not move, because the host has them checked out where the agent did not."""
    own = {each.gitdir: (each.branch_before, each.branch_after) for each in worktrees}
    return {branch for gitdir, _, branch in checked_out(landing.host) if branch not in own.get(gitdir, ())}


def _report(
    landing: Landing,
    saved: list[tuple[bytes, bytes, str]],
    conflicts: dict[bytes, bytes | None],
    worktrees: list[Worktree],
) -> None:
    for name, oid, ref in saved:
        if name == b"HEAD" and worktrees[0].branch_after not in conflicts:
            facts = {"ref": ref, "commit": oid.decode(), "command": ""}
            landing.session.notify(Notice("git_commits", f"its last commit is also in {ref}", facts, False))
    for name, new in conflicts.items():
        report_conflict(landing, name, new, worktrees)
    before, after = landing.before, landing.after
    changed = (name for name, data in after.items() if data != before.get(name))
    if others := sorted(os.fsdecode(name) for name in changed if not _ACCOUNTED_FOR.fullmatch(name)):
        landing.left_behind.append(f"{some(others, 10)} (hooks and unknown files are never copied)")


def _offer(landing: Landing, saved: list[tuple[bytes, bytes, str]], worktrees: list[Worktree]) -> None:
    """For `--commits ref`: print the command that adopts each saved ref."""
    git, own = landing.command, worktrees[0]
    for name, oid, ref in saved:
        target = (own.branch_after or b"") if name == b"HEAD" else name
        if name == STASH:
            command = git("stash", "store", "-m", "orca", ref)
        elif is_ref_name(target) and landing.refs.get(target) != landing.refs_before.get(target):
            command = adopting_command(landing, target, oid, ref, worktrees)
        elif name != b"HEAD":
            command = git("update-ref", name, ref)
        elif target == own.branch_before:
            command = git("reset", ref)
        elif target:
            command = f"{git('symbolic-ref', 'HEAD', target)} && {git('reset', ref)}"
        else:
            command = f"{git('update-ref', '--no-deref', 'HEAD', ref)} && {git('reset')}"
        what = "stash is" if name == STASH else "commits are"
        facts = {"ref": ref, "commit": oid.decode(), "command": command}
        landing.session.notify(
            Notice("git_commits", f"the agent's {what} in {ref}; to adopt: {command}", facts, False)
        )
