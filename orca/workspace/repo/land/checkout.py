"""Lands one worktree's own state: its HEAD, its index and an unfinished merge, rebase or the like."""

import os
import re
from contextlib import ExitStack, suppress
from functools import cached_property

import pygit2

from orca.base.words import some
from orca.workspace import nofollow
from orca.workspace.recovery import Notice
from orca.workspace.repo.gitdir import OPERATION, UNREADABLE, read_files, symbolic_target
from orca.workspace.repo.land.context import Landing, resolve, short
from orca.workspace.repo.land.index import Index, changed_paths, merge_indexes, read_index, seen_from_host
from orca.workspace.repo.land.locks import LockedFile, remove_empty_folders
from orca.workspace.repo.land.refs import new_log_lines
from orca.workspace.repo.land.worktrees import Worktree
from orca.workspace.repo.operation import operation_files, without_programs
from orca.workspace.store.gitindex import INTENT_TO_ADD, IndexEntry, encode_index
from orca.workspace.store.objects import FOLDER, GITLINK, Kind

_SHARED_INDEXES = re.compile(rb"sharedindex\.[0-9a-f]+")
_OVERWRITTEN = (b"ORIG_HEAD", b"FETCH_HEAD", b"COMMIT_EDITMSG")
"""Git overwrites these without asking, so the latest writer wins."""


class Checkout:
    """Create this before any ref moves, and call `land` afterwards.

    If the index may change, it stays locked until `locks` is closed. The user then cannot commit between
    the move of a branch and that of the index.
    """

    def __init__(self, landing: Landing, worktree: Worktree, locks: ExitStack) -> None:
        self._landing = landing
        self.worktree = worktree
        self._old = resolve(worktree.before.get(b"HEAD"), landing.refs_before)
        self._new = resolve(worktree.after.get(b"HEAD"), landing.refs_after)
        self._moved = self._old != self._new or worktree.branch_before != worktree.branch_after
        self._index_lock = None
        if self._moved or self._has_touched_index():
            self._index_lock = locks.enter_context(landing.session.locks.hold(worktree.gitdir, b"index"))
        self._hosts = resolve(self._host_head(), landing.refs)
        self._where = f" of {worktree.top}" if worktree.top != landing.host.top else ""

    def land(self) -> None:
        """Bring back as much as still fits the commit that the host has checked out."""
        landing, worktree = self._landing, self.worktree
        if self._new and (problem := landing.objects.problem(self._new, "commit")):
            landing.left_behind.append(f"HEAD and the index{self._where} ({problem})")
            return
        if not self._new and not worktree.branch_after:
            landing.left_behind.append(f"HEAD and the index{self._where} (HEAD is missing or damaged)")
            return
        in_step = self._land_head()
        try:
            if self._index_lock:
                self._land_index(self._index_lock, in_step)
        except ValueError as error:
            landing.left_behind.append(f"the index{self._where} ({error})")
        self._land_operation(in_step)
        if in_step:
            self._land_small_files()

    @cached_property
    def _indexes(self) -> tuple[Index, Index]:
        """The private index at the start and at the end."""
        return read_index(self.worktree.before), read_index(self.worktree.after)

    def _has_touched_index(self) -> bool:
        if self.worktree.before.get(b"index") == self.worktree.after.get(b"index"):
            return False
        try:
            return bool(changed_paths(*self._indexes))
        except ValueError:
            return True

    def _host_head(self) -> bytes | None:
        return nofollow.read_path(self.worktree.gitdir, b"HEAD")

    def _land_head(self) -> bool:
        """Switch HEAD as the agent did. Returns whether the host is now at the agent's commit."""
        landing, worktree = self._landing, self.worktree
        old, branch = worktree.before.get(b"HEAD"), worktree.branch_after
        if worktree.after.get(b"HEAD") != old:
            # The files are the agent's. If its branch did not land, only a detached HEAD matches them.
            is_landed = branch and landing.refs.get(branch) == self._new
            head = b"ref: " + branch if branch and (is_landed or not self._new) else self._new
            if (
                self._old
                and not worktree.branch_before
                and not landing.is_ancestor(self._old, self._new or b"")
            ):
                landing.save(b"before-HEAD-" + worktree.name, self._old)
            if not landing.session.locks.swap(worktree.gitdir, b"HEAD", old, b"%s\n" % head):
                self._report_switch()
                return False
            if branch and not symbolic_target(head):
                message = (
                    f"HEAD{self._where} is detached at the agent's commit, because {short(branch)} differs"
                )
                landing.session.notify(Notice("git_conflict", message))
        elif symbolic_target(self._host_head()) != branch:
            return False
        return resolve(self._host_head(), landing.refs) == self._new

    def _report_switch(self) -> None:
        landing, worktree = self._landing, self.worktree
        message = f"HEAD{self._where} was moved on the host during the run, and stays there"
        if self._new:
            saved = landing.save(worktree.name and b"worktree-" + worktree.name, self._new)
            message += f"; the agent ended on {short(worktree.branch_after or saved.encode())}"
        landing.session.notify(Notice("git_conflict", message))

    def _land_index(self, lock: LockedFile, in_step: bool) -> None:
        landing, worktree = self._landing, self.worktree
        host_moved = self._hosts not in (self._old, self._new)
        base, agent = self._indexes
        if self._moved and not in_step:
            if self._has_staged(agent, changed_paths(base, agent)):
                raise ValueError("the host is at another commit")
            return
        host = read_index(read_files(worktree.gitdir, _SHARED_INDEXES) | {b"index": lock.read() or b""})
        prefix = b"" if worktree.name else landing.host.prefix
        if prefix:
            base, agent = seen_from_host(base, host, prefix), seen_from_host(agent, host, prefix)
        if in_step and host_moved and self._hosts:
            # The user committed on the branch that the agent left. Only what they have staged since stays.
            base = self._committed(self._hosts, host)
        changed = changed_paths(base, agent)
        if not changed:
            return
        for path in changed:
            for entry in agent.get(path, ()):
                self._check_entry(entry)
        entries, conflicts = merge_indexes(base, agent, host)
        lock.replace(encode_index(entries), self._index_time())
        if conflicts and self._has_staged(agent, conflicts):
            names = some(list(map(os.fsdecode, conflicts)))
            landing.left_behind.append(f"what the agent staged for {names} (it was staged on the host too)")
        if outside := [os.fsdecode(path) for path in changed if not path.startswith(prefix)]:
            message = (
                f"the agent's commit differs in files outside its folder: {some(outside)}. "
                "orca writes nothing there, so `git status` shows them as changed; `git restore` updates them"
            )
            landing.session.notify(Notice("git_outside", message))

    def _check_entry(self, entry: IndexEntry) -> None:
        if entry.mode == GITLINK:
            # `git status` enters a submodule, so its config must have been open to inspection.
            try:
                with nofollow.opened(self.worktree.top, entry.path):
                    pass
            except OSError as error:
                if isinstance(error, PermissionError):
                    raise ValueError(f"{os.fsdecode(entry.path)} cannot be read") from error
        elif not entry.extended & INTENT_TO_ADD:
            kind: Kind = "tree" if entry.mode == FOLDER else "blob"
            if problem := self._landing.objects.problem(entry.oid.hex().encode(), kind):
                raise ValueError(problem)

    def _index_time(self) -> int | None:
        """The older index's time. Git trusts an entry's cached status only if the index is newer than it."""
        paths = (folder / "index" for folder in (self.worktree.private, self.worktree.gitdir))
        return min((path.lstat().st_mtime_ns for path in paths if os.path.lexists(path)), default=None)

    def _committed(self, commit: bytes, like: Index) -> Index:
        """The index of a commit, with the flags that `like` has for the same paths."""
        tree = pygit2.Index()
        tree.read_tree(self._landing.git[commit.decode()].peel(pygit2.Tree))
        blank = [IndexEntry(b"", 0, b"")]
        return {
            path: [like.get(path, blank)[0]._replace(path=path, mode=each.mode, oid=each.id.raw)]
            for each in tree
            for path in [os.fsencode(each.path)]
        }

    def _has_staged(self, index: Index, paths: list[bytes]) -> bool:
        """Whether the agent's index has content at these paths that its last commit lacks."""
        committed = self._committed(self._new, {}) if self._new else {}
        ids = {(path, entries[0].oid) for path, entries in committed.items()}
        return any((path, entry.oid) not in ids for path in paths for entry in index.get(path, ()))

    def _land_operation(self, in_step: bool) -> None:
        landing, gitdir = self._landing, self.worktree.gitdir
        before, after = operation_files(self.worktree.before), operation_files(self.worktree.after)
        if before == after:
            return
        after, removed = without_programs(after, before)
        host = operation_files(read_files(gitdir, OPERATION))
        ids = [data.strip() for name, data in after.items() if name.startswith(b"refs/")]
        if (
            not in_step
            or any(host.get(name) not in (before.get(name), after.get(name)) for name in {*host, *before})
            or any(map(landing.objects.problem, ids))
        ):
            if after.keys() - {b"AUTO_MERGE", b"REBASE_HEAD", b"MERGE_MSG"}:
                landing.left_behind.append(
                    f"an unfinished merge or rebase{self._where} (the host has moved on)"
                )
            return
        for name in sorted(host.keys() | after.keys(), key=after.__contains__):
            if host.get(name) != after.get(name):
                landing.session.locks.write(gitdir, name, after.get(name))
        for name in {os.path.dirname(name) for name in before.keys() - after.keys()}:
            remove_empty_folders(gitdir, name)
        landing.left_behind += [
            f"{each} of the unfinished operation (it could run a program)" for each in removed
        ]

    def _land_small_files(self) -> None:
        landing, worktree = self._landing, self.worktree
        locks, before, after = landing.session.locks, worktree.before, worktree.after
        for name in _OVERWRITTEN:
            if after.get(name, UNREADABLE) not in (before.get(name), UNREADABLE):
                locks.write(worktree.gitdir, name, after[name])
        for name in (b"info/sparse-checkout", *([b"locked"] if worktree.name else [])):
            if after.get(name) not in (before.get(name), UNREADABLE):
                locks.swap(worktree.gitdir, name, before.get(name), after.get(name))
        if lines := new_log_lines(landing, before, after, b"HEAD"):
            with suppress(BlockingIOError):
                landing.refs.append_log(worktree.gitdir, b"HEAD", lines, before.get(b"logs/HEAD", b""))
