"""The state of a repository, less its objects: the files of the git directory that an agent is given."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from orca.workspace import nofollow
from orca.workspace.ignore import nest
from orca.workspace.repo.config import encode
from orca.workspace.repo.configfile import is_harmless, parse_config
from orca.workspace.repo.gitdir import (
    OPERATION,
    UNREADABLE,
    Files,
    is_shared_ref,
    linked_worktrees,
    prefix_in,
    read_files,
    symbolic_target,
)
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.store.gitindex import SKIP_WORKTREE, encode_index, parse_index

if TYPE_CHECKING:
    import pygit2

_OWN_FILES = re.compile(rb"ORIG_HEAD|info/(sparse-checkout)?|" + OPERATION.pattern, re.DOTALL)
_LINKED_FILES = re.compile(rb"HEAD|index|sharedindex\.[0-9a-f]+|locked|" + _OWN_FILES.pattern, re.DOTALL)
_COMMON_FILES = b"shallow info/attributes logs/refs/stash".split()
_LOG_LINES = 200
_URL_LOGIN = re.compile(rb"(?<=://)[^/\s]*@")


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
    flags = pygit2.enums.RepositoryOpenFlag
    # libgit2 refuses an extension that it does not know. These two change nothing that orca reads.
    pygit2.option(pygit2.enums.Option.SET_EXTENSIONS, ["partialclone", "relativeworktrees"], 2)
    try:
        yield pygit2.Repository(str(repository.gitdir), flags.NO_SEARCH | flags.BARE)
    except (pygit2.GitError, OSError, KeyError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # A full disk or a held lock says nothing about the repository.
        raise Unusable(str(error)) from error


def is_partial(git: "pygit2.Repository") -> bool:
    """Whether the repository is a partial clone, which may lack trees and blobs that its remote has."""
    names = (entry.raw_name for entry in git.config)
    return any(name.endswith(b".promisor") or name == b"extensions.partialclone" for name in names)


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
        files |= _readable(repository.gitdir, _OWN_FILES) | _log(repository.gitdir, b"HEAD")
        if branch := symbolic_target(files[b"HEAD"]):
            files |= _log(repository.common, branch)
        files |= {
            name: data for name in _COMMON_FILES if (data := nofollow.read_path(repository.common, name))
        }
        files[b"config"] = base_config(repository.prefix)
        files[b"info/exclude"] = _exclude(repository)
        head = None if git.head_is_unborn else str(git.head.target)
    return GitState(files, head, target.removeprefix("refs/heads/") if isinstance(target, str) else None)


def capture_worktrees(repository: Repository, project: Path, workdir: Path) -> Files:
    """The files that describe the repository's other worktrees, for a sandbox with `project` at `workdir`.

    Of one outside the project, git learns only the branch, which it then refuses to check out again.
    """
    common, files = repository.common, Files()
    others = {name: (common / "worktrees" / os.fsdecode(name), top) for name, top in linked_worktrees(common)}
    if common.name == ".git":
        others[b"orca-main-worktree"] = (common, common.parent)
    for name, (gitdir, top) in others.items():
        if gitdir == repository.gitdir or gitdir.is_symlink():
            continue
        if (at := prefix_in(top, project)) and b"/.git/" not in b"/" + at and gitdir != common:
            top = workdir / os.fsdecode(at)
            own = _readable(gitdir, _LINKED_FILES) | _log(gitdir, b"HEAD") | _worktree_config(gitdir)
        else:
            own = {b"HEAD": nofollow.read_path(gitdir, b"HEAD") or b"", b"locked": b"outside the sandbox\n"}
        own |= {b"gitdir": os.fsencode(top / ".git") + b"\n", b"commondir": b"../..\n"}
        files |= {b"worktrees/%s/%s" % (name, path): data for path, data in own.items()}
    return files


def _readable(gitdir: Path, wanted: re.Pattern[bytes]) -> Files:
    return {name: data for name, data in read_files(gitdir, wanted).items() if data != UNREADABLE}


def _log(gitdir: Path, ref: bytes) -> Files:
    """The end of a reflog, which `git switch -` and `HEAD@{1}` need. `git pull URL` logs a URL's password."""
    lines = (nofollow.read_path(gitdir, b"logs/" + ref) or b"").splitlines(keepends=True)[-_LOG_LINES:]
    return {b"logs/" + ref: _URL_LOGIN.sub(b"", b"".join(lines))} if lines else {}


def _worktree_config(gitdir: Path) -> Files:
    """A linked worktree's own harmless settings, which say whether it is a sparse checkout."""
    with suppress(ValueError):
        settings = parse_config(nofollow.read_path(gitdir, b"config.worktree") or b"")
        if kept := [
            Setting(name, values[-1]) for name, values in settings.items() if is_harmless(name, values, ())
        ]:
            return {b"config.worktree": encode(kept)}
    return {}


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
        if is_shared_ref(raw) and (ref := git.references.get(raw.decode(errors="replace"))):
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
    entries = parse_index(index, repository.read)
    # The rest of the work tree is not in the sandbox, and must not read as deleted.
    outside = (each._replace(extended=each.extended | SKIP_WORKTREE) for each in entries)
    chosen = (a if a.path.startswith(repository.prefix) else b for a, b in zip(entries, outside, strict=True))
    return {b"index": encode_index(chosen)}


def base_config(prefix: bytes = b"") -> bytes:
    """The settings that make a private git directory work. The user's are added after them."""
    worktree = b"\tworktree = %s\n" % (b"../" * (prefix.count(b"/") + 1)) if prefix else b""
    return b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n%s[gc]\n\tauto = 0\n" % worktree


def _exclude(repository: Repository) -> bytes:
    """The repository's ignore rules from outside the workdir."""
    rules = [nest(text, at) for at, text in repository.ignore_files()]
    return b"".join(rule + b"\n" for rule in rules if rule)
