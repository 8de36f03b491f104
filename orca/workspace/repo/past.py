"""A repository as it was at an earlier time, by its reflogs and commit dates. Nothing in it is changed."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import SortMode

from orca.workspace import nofollow
from orca.workspace.repo.gitstate import GitState, capture
from orca.workspace.repo.repository import Repository
from orca.workspace.store.gitindex import SKIP_WORKTREE, IndexEntry, encode_index
from orca.workspace.store.objects import EXECUTABLE, FOLDER, GITLINK, LINK

_REGULAR = 0o100644


def commit_named(git: pygit2.Repository, name: str) -> pygit2.Commit | None:
    with suppress(KeyError, ValueError, pygit2.GitError):
        return git.revparse_single(name).peel(pygit2.Commit)
    return None


def by_reflog(git: pygit2.Repository, ref: str, time: float) -> pygit2.Commit | None:
    """What a ref pointed at, if its reflog reaches back that far."""
    entries = git.references[ref].log() if ref in git.references else ()
    return next((commit_named(git, str(e.oid_new)) for e in entries if e.committer.time <= time), None)


def by_date(git: pygit2.Repository, ref: str, time: float) -> pygit2.Commit | None:
    """The newest commit on a ref's own line that is no later than `time`."""
    commit = commit_named(git, ref)
    while commit and commit.commit_time > time:
        commit = commit_named(git, f"{commit.id}^")
    return commit


def next_version(git: pygit2.Repository, base: pygit2.Commit, path: bytes) -> IndexEntry | None:
    """A file as the first commit after `base` on the way to HEAD changed it."""
    if (head := commit_named(git, "HEAD")) is None or not git.descendant_of(head.id, base.id):
        return None
    later = git.walk(head.id, SortMode.TOPOLOGICAL | SortMode.REVERSE)
    later.hide(base.id)

    def version(commit: pygit2.Commit) -> IndexEntry | None:
        with suppress(KeyError):
            entry = commit.tree[os.fsdecode(path)]
            return IndexEntry(path, entry.filemode, entry.id.raw) if entry.filemode != FOLDER else None
        return None

    return next((found for found in map(version, later) if found and found != version(base)), None)


def is_branch_name(name: str) -> bool:
    return name != "HEAD" and name.isprintable() and pygit2.reference_is_valid_name(f"refs/heads/{name}")


def files_of(tree: pygit2.Tree, prefix: bytes = b"") -> Iterator[IndexEntry]:
    """A tree's files, links and submodules. A name that would lead out of a checkout is left out."""
    for entry in tree:
        name = entry.raw_name or b""
        if name in (b"", b".", b"..") or b"/" in name or name.lower() in (b".git", b".orca"):
            continue
        if entry.filemode == FOLDER:
            yield from files_of(entry.peel(pygit2.Tree), prefix + name + b"/")
        else:
            yield IndexEntry(prefix + name, entry.filemode, entry.id.raw)


def write_file(git: pygit2.Repository, entry: IndexEntry, folder: Path, path: bytes, time: int) -> None:
    """Check out one entry at `path` below `folder`, through no link and no filter."""
    parent_path, name = os.path.split(path)
    with nofollow.opened(folder, path if entry.mode == GITLINK else parent_path, create=True) as parent:
        if entry.mode == GITLINK:
            return
        data = git[pygit2.Oid(raw=entry.oid)].read_raw()
        if entry.mode == LINK:
            os.symlink(data, name, dir_fd=parent)
        else:
            nofollow.write_path(parent, name, data, 0o777 if entry.mode == EXECUTABLE else 0o666)
            os.utime(name, (time, time), dir_fd=parent, follow_symlinks=False)


def state_at(
    repository: Repository,
    git: pygit2.Repository,
    base: pygit2.Commit | None,
    branch: str | None,
    time: float,
    staged: Mapping[bytes, bytes | None],
) -> GitState:
    """The git directory with HEAD at `base`, and each other ref as it was at `time`.

    `staged` has the content of the paths at which the index differed from `base`, or None for a deletion.
    """
    own, refs = f"refs/heads/{branch}", {}
    for name in git.references:
        if re.match("refs/(heads|remotes|tags)/", name) and name != own:
            target, now = git.references[name].target, commit_named(git, name)
            if then := by_reflog(git, name, time):
                refs[name] = then.id
            elif now and now.commit_time <= time and not isinstance(target, str):
                refs |= {} if any(git.references[name].log()) else {name: target}
    refs |= {own: base.id} if base and branch else {}
    index = {entry.path: entry for entry in files_of(base.tree)} if base else {}
    for path, data in staged.items():
        if data is None:
            index.pop(path, None)
        elif (oid := pygit2.hash(data)) in git.odb:
            index[path] = IndexEntry(path, index[path].mode if path in index else _REGULAR, oid.raw)
    entries = (
        entry if path.startswith(repository.prefix) else entry._replace(extended=SKIP_WORKTREE)
        for path, entry in sorted(index.items())
    )
    head = str(base.id) if base else None
    lasting = (b"config", b"info/exclude", b"info/attributes", b"shallow")
    files = {name: data for name, data in capture(repository).files.items() if name in lasting} | {
        b"HEAD": os.fsencode(f"ref: {own}\n" if branch else f"{head}\n"),
        b"packed-refs": os.fsencode("".join(f"{refs[name]} {name}\n" for name in sorted(refs))),
        b"index": encode_index(entries),
    }
    return GitState(files, head, branch)
