"""Finds the git repository that a folder belongs to, without taking the folder's word for it.

An earlier agent, or whoever made the project, could have written its `.git`. A pointer to a repository
elsewhere counts only if that repository points back.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.ignore import IGNORE_FILE, MAX_IGNORE_FILE, is_ignored, rebase
from orca.workspace.repo.configfile import parse_config
from orca.workspace.store.gitindex import IndexEntry, parse_index
from orca.workspace.store.objects import GITLINK, MIB

MAX_INDEX = 256 * MIB
_MAX_SUBMODULE_DEPTH = 8


class Unusable(ValueError):
    """Why a repository cannot be shown to the agent."""


@dataclass(frozen=True)
class Repository:
    """A checked repository. `common` holds what all its worktrees share."""

    top: Path
    gitdir: Path
    common: Path
    prefix: bytes = b""
    """The way from `top` down to the folder that was asked about, ending in a slash unless empty."""

    def read(self, name: bytes) -> bytes | None:
        """A file of this worktree's own."""
        return nofollow.read_path(self.gitdir, name, MAX_INDEX)

    def shared_indexes(self) -> list[bytes]:
        """The names of the files that hold the bulk of a split index."""
        return [os.fsencode(path.name) for path in self.gitdir.glob("sharedindex.*")]

    def index(self) -> list[IndexEntry]:
        """What is staged."""
        return parse_index(self.read(b"index") or b"", self.read)

    def ignores(self) -> bytes:
        """The rules of `info/exclude` and of the folders above, as seen from the folder."""
        return b"".join(rebase(text, self.prefix[len(at) :]) for at, text in self.ignore_files())

    def ignore_files(self) -> Iterator[tuple[bytes, bytes]]:
        """The prefix and text of each ignore file that reaches the folder from outside it."""
        yield b"", nofollow.read_path(self.common, b"info/exclude", MAX_IGNORE_FILE) or b""
        at = b""
        for name in self.prefix.split(b"/")[:-1]:
            yield at, nofollow.read_path(self.top, at + IGNORE_FILE, MAX_IGNORE_FILE) or b""
            at += name + b"/"


def find_repository(folder: Path) -> Repository | None:
    """The repository that holds `folder`. One at HOME or above, or one that ignores it, does not count."""
    folder, home = folder.resolve(), Path.home().resolve()
    for top in (folder, *folder.parents):
        if top != folder and home.is_relative_to(top):
            break
        if found := repository_at(top):
            prefix = b"".join(os.fsencode(name) + b"/" for name in folder.relative_to(top).parts)
            found = Repository(top, found.gitdir, found.common, prefix)
            return None if _ignores_folder(found) else found
    return None


def repository_at(top: Path) -> Repository | None:
    """The repository whose `.git` is in `top`, if there is one. Raises `Unusable` if it fails a check."""
    marker = top / ".git"
    try:
        mode = marker.lstat().st_mode
    except OSError:
        return None
    if stat.S_ISDIR(mode):
        if not os.path.lexists(marker / "HEAD"):
            return None
        if os.path.lexists(marker / "commondir"):
            raise Unusable("its commondir file points at another repository")
        return Repository(top, marker, marker)
    pointer = nofollow.read_path(top, b".git", 4096) or b""
    if not pointer.startswith(b"gitdir: "):
        raise Unusable("its .git is neither a folder nor a gitdir file")
    gitdir = _target(top, pointer.removeprefix(b"gitdir: "))
    if gitdir.parent.name == "worktrees" and _target(gitdir, nofollow.read_path(gitdir, b"gitdir")) == marker:
        if _target(gitdir, nofollow.read_path(gitdir, b"commondir")) == gitdir.parent.parent:
            return Repository(top, gitdir, gitdir.parent.parent)
    elif not os.path.lexists(gitdir / "commondir") and _target(gitdir, _worktree_setting(gitdir)) == top:
        return Repository(top, gitdir, gitdir)
    raise Unusable("its .git file names a repository that does not name it back")


def module_at(parent: Repository, module: bytes) -> Repository:
    """The submodule whose git directory is at `module` below its parent's.

    If it is not checked out, its `top` is that directory. Raises `Unusable` if it fails a check.
    """
    gitdir = parent.gitdir / os.fsdecode(module)
    if os.path.realpath(gitdir) != str(gitdir) or os.path.lexists(gitdir / "commondir"):
        raise Unusable("its git directory leads to another repository")
    top = _target(gitdir, _worktree_setting(gitdir))
    is_checked_out = _target(top, (nofollow.read_path(top, b".git", 4096) or b"")[8:]) == gitdir
    return Repository(top if is_checked_out else gitdir, gitdir, gitdir)


def _target(base: Path, pointer: bytes | None) -> Path:
    text = os.fsdecode((pointer or b"").rstrip(b"\r\n").partition(b"\0")[0])
    return Path(os.path.realpath(base / text))


def _worktree_setting(gitdir: Path) -> bytes | None:
    """A submodule's `core.worktree`."""
    with suppress(KeyError, ValueError):
        return os.fsencode(
            parse_config(nofollow.read_path(gitdir, b"config", MIB) or b"")["core.worktree"][-1]
        )
    return None


def _ignores_folder(repository: Repository) -> bool:
    files = [(at, text) for at, text in repository.ignore_files() if text] if repository.prefix else []
    path = b""
    for name in repository.prefix.split(b"/")[:-1]:
        if is_ignored(tuple(file for file in files if len(file[0]) <= len(path)), path + name, True):
            return True
        path += name + b"/"
    return False


def outer_ignores(folder: Path) -> bytes:
    """The ignore rules that the folder's repository adds to the folder's own `.gitignore` files."""
    with suppress(Unusable):
        if repository := find_repository(folder):
            return repository.ignores()
    return b""


def tracked_paths(folder: Path) -> Iterator[bytes]:
    """The paths below `folder` that its repository and that one's submodules track."""
    with suppress(Unusable):
        yield from _tracked(find_repository(folder), b"", depth=0)


def _tracked(repository: Repository | None, prefix: bytes, depth: int) -> Iterator[bytes]:
    if repository is None or depth > _MAX_SUBMODULE_DEPTH:
        return
    with suppress(ValueError):
        for entry in repository.index():
            if entry.path.startswith(repository.prefix):
                path = prefix + entry.path[len(repository.prefix) :]
                yield path
                if entry.mode == GITLINK:
                    with suppress(OSError, Unusable), nofollow.opened(repository.top, entry.path):
                        inner = repository_at(repository.top / os.fsdecode(entry.path.lstrip(b"/")))
                        yield from _tracked(inner, path + b"/", depth + 1)
