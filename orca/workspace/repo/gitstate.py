"""The state of a repository, less its objects: the files of the git directory that an agent is given."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orca.workspace import nofollow
from orca.workspace.ignore import literal, nest
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.store.gitindex import SKIP_WORKTREE, encode_index, parse_index

if TYPE_CHECKING:
    import pygit2

Files = dict[bytes, bytes]
"""A git directory's files, by their paths within it."""

_OWN_FILES = b"MERGE_HEAD MERGE_MSG MERGE_MODE CHERRY_PICK_HEAD REVERT_HEAD info/sparse-checkout".split()
_COMMON_FILES = b"shallow info/attributes logs/refs/stash".split()
_REFS = re.compile(r"refs/(heads/|tags/|remotes/|notes/|replace/|stash$)")


@dataclass(frozen=True)
class GitState:
    """What `git status`, `diff` and `log` depend on, besides objects and the work tree."""

    files: Files
    head: str | None
    branch: str | None


@contextmanager
def opened_repository(repository: Repository) -> Iterator["pygit2.Repository"]:
    """A checked repository through libgit2, which runs no hook or filter. Its errors become `Unusable`."""
    import pygit2

    _check(repository)
    try:
        yield pygit2.Repository(str(repository.gitdir), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    except (pygit2.GitError, OSError, KeyError, ValueError) as error:
        raise Unusable(str(error)) from error


def _check(repository: Repository) -> None:
    objects = repository.common / "objects"
    if objects.is_symlink() or not objects.is_dir() or (objects / "pack").is_symlink():
        raise Unusable("its objects folder is a link, or missing")
    alternates = objects / "info" / "alternates"
    if os.path.lexists(alternates) and nofollow.read_path(objects, b"info/alternates") != b"":
        raise Unusable("it borrows objects from another repository (objects/info/alternates)")
    for folder in (repository.gitdir, repository.common):
        for name in ("HEAD", "config", "index", "packed-refs"):
            if os.path.lexists(folder / name) and (
                (folder / name).is_symlink() or not (folder / name).is_file()
            ):
                raise Unusable(f"its {name} is not a regular file")


def capture(repository: Repository) -> GitState:
    """The repository as it is now."""
    with opened_repository(repository) as git:
        target = git.references["HEAD"].target
        files = {b"HEAD": os.fsencode(f"ref: {target}\n" if isinstance(target, str) else f"{target}\n")}
        files |= _refs(git) | _index(repository)
        files |= {name: data for name in _OWN_FILES if (data := repository.read(name))}
        files |= {
            name: data for name in _COMMON_FILES if (data := nofollow.read_path(repository.common, name))
        }
        files[b"config"] = base_config(repository.prefix)
        files[b"info/exclude"] = _exclude(repository)
        head = None if git.head_is_unborn else str(git.head.target)
    return GitState(files, head, target.removeprefix("refs/heads/") if isinstance(target, str) else None)


def is_dirty(repository: Repository) -> bool | None:
    """Whether the folder has uncommitted changes. None if libgit2 cannot read this kind of index."""
    try:
        with opened_repository(repository) as git:
            git.workdir = str(repository.top)
            prefix = os.fsdecode(repository.prefix)
            paths = git.status(untracked_files="normal")
            return any(path.startswith(prefix) or prefix.startswith(path) for path in paths)
    except Unusable:
        return None


def _refs(git: "pygit2.Repository") -> Files:
    files, packed = {}, []
    for raw in sorted(git.raw_listall_references()):
        if _REFS.match(name := raw.decode(errors="replace")) and (ref := git.references.get(name)):
            if isinstance(ref.target, str):
                files[raw] = os.fsencode(f"ref: {ref.target}\n")
            else:
                packed.append(b"%s %s\n" % (str(ref.target).encode(), raw))
    return files | {b"packed-refs": b"".join(packed)}


def _index(repository: Repository) -> Files:
    index = repository.read(b"index")
    if not index:
        return {}
    if not repository.prefix:
        return {b"index": index} | {
            name: repository.read(name) or b"" for name in repository.shared_indexes()
        }
    entries = parse_index(index)
    if repository.shared_indexes() or any(entry.path.endswith(b"/") for entry in entries):
        raise Unusable("a subfolder of a repository with a split or sparse index is not supported")
    # The rest of the work tree is not in the sandbox, and must not read as deleted.
    outside = (each._replace(extended=each.extended | SKIP_WORKTREE) for each in entries)
    chosen = (a if a.path.startswith(repository.prefix) else b for a, b in zip(entries, outside, strict=True))
    return {b"index": encode_index(chosen)}


def base_config(prefix: bytes = b"") -> bytes:
    """The settings that make a private git directory work. The user's are added after them."""
    worktree = b"\tworktree = %s\n" % (b"../" * (prefix.count(b"/") + 1)) if prefix else b""
    return b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n%s[gc]\n\tauto = 0\n" % worktree


def _exclude(repository: Repository) -> bytes:
    """The repository's ignore rules from outside the workdir, and all that lies beside a subfolder."""
    rules = [nest(text, at) for at, text in repository.ignore_files()]
    at = b""
    for name in repository.prefix.split(b"/")[:-1]:
        rules += [literal(at) + b"*", b"!" + literal(at + name) + b"/"]
        at += name + b"/"
    return b"".join(rule + b"\n" for rule in rules if rule)
