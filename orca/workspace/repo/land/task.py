"""Lands all of a run's repositories and their submodules, at the end of the run or after a crash."""

import errno
import marshal
import os
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pygit2

from orca.workspace import nofollow
from orca.workspace.mountpoints import MountPoints
from orca.workspace.recovery import Notice, Notify, keep
from orca.workspace.repo.configfile import parse_config
from orca.workspace.repo.gitdir import Files, find_modules, pointed_at, read_files
from orca.workspace.repo.land.context import Session
from orca.workspace.repo.land.locks import Locks
from orca.workspace.repo.land.repository import land_repository
from orca.workspace.repo.land.worktrees import repoint
from orca.workspace.repo.nested import inspect_new_repositories
from orca.workspace.repo.privategit import PRIVATE_FILES, PrivateRepository, write_git_dir
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.store.objects import StoreError
from orca.workspace.store.reader import ObjectReader

_NEW_MODULE = {b"HEAD": b"ref: refs/heads/main\n", b"config": b"[core]\n\trepositoryformatversion = 0\n"}
_MAY_PASS = (errno.EAGAIN, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EMFILE, errno.ENOMEM)
"""The errors after which landing is tried again. After any other, the private directory is kept."""


def land_run(facts: dict[str, Any], notify: Notify) -> None:
    """Finish the task that `Stage.land_later` describes with these facts."""
    project, scratch = Path(facts["project"]), Path(facts["scratch"])
    repositories = [PrivateRepository.from_json(each) for each in facts["repositories"]]
    locks = Locks(scratch / "locks")
    session = Session(facts["run"], project, Path(facts["workdir"]), facts["refs_only"], locks, notify)
    known = [path for each in repositories for path in (each.inside, each.host.common)]
    # What changes after the first attempt is the user's own doing.
    since_ns = sys.maxsize if (scratch / "inspected").exists() else facts["since"]
    places, clones = inspect_new_repositories(project, set(facts["covered"]), since_ns, known, notify)
    (scratch / "inspected").touch()
    modules = (each.private / os.fsdecode(name) for each in repositories for name in _new_modules(each))
    for clone in (*clones, *modules):
        try:
            _copy_borrowed_objects(clone, facts["objects"])
        except OSError as error:
            if error.errno in _MAY_PASS:
                raise
            notify(
                Notice("nested_git", f"{clone} lacks the objects of the repository that it was cloned from")
            )
    failure = None
    for repository in repositories:
        try:
            if repository.start_file.exists() and repository.private.exists():
                _land_with_modules(session, repository, places)
                repository.start_file.unlink()
        except OSError as error:  # The other repositories may still land.
            failure = error
    if failure:
        raise failure
    with suppress(OSError), closing(MountPoints(project)) as points:
        if not any((project / ".git").iterdir()):
            points.folder(b".git")  # Closing removes the mount point that a killed run left in a subfolder.


def _new_modules(repository: PrivateRepository) -> list[bytes]:
    """The submodules that the agent added."""
    with suppress(OSError, Unusable):
        started = marshal.loads(repository.start_file.read_bytes())
        return [each for each in find_modules(repository.private) if each not in started]
    return []


def _copy_borrowed_objects(gitdir: Path, mounted: dict[str, str]) -> None:
    """Give a clone of the project its own objects. In the sandbox it borrowed them from a mount."""
    lines = (nofollow.read_path(gitdir, b"objects/info/alternates") or b"").splitlines()
    if borrowed := [line for line in lines if os.fsdecode(line) in mounted]:
        for line in set(borrowed):
            nofollow.copy_path(Path(mounted[os.fsdecode(line)]).parent, gitdir, b"objects")
        with nofollow.opened(gitdir, b"objects/info") as info:
            nofollow.remove(info, b"alternates")
            if rest := [line for line in lines if line not in borrowed]:
                nofollow.write_path(info, b"alternates", b"\n".join(rest) + b"\n", 0o666)


def _land_with_modules(session: Session, repository: PrivateRepository, places: dict[int, Path]) -> None:
    started: dict[bytes, Files] = marshal.loads(repository.start_file.read_bytes())
    repository.private.chmod(0o700)
    left_behind, modules = [], [b""]
    try:
        modules += find_modules(repository.private)
    except (Unusable, OSError) as why:
        left_behind.append(f"its submodules ({why})")
    for module in modules:
        private, inside = (each / os.fsdecode(module) for each in (repository.private, repository.inside))
        label = f"{os.fsdecode(module)}: " if module else ""
        try:
            before, after = started.get(module, _NEW_MODULE), read_files(private, PRIVATE_FILES)
            if before == after and next(ObjectReader(private).ids(), None) is None:
                continue
            host = _locate(repository, places)
            if module:
                host = _module(session, host, module, inside, after, is_new=module not in started)
            own = replace(session, refs_only=False) if module not in started else session
            left_behind += [
                label + each for each in land_repository(own, host, private, inside, before, after)
            ]
        except (StoreError, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno in _MAY_PASS:
                raise
            left_behind.append(f"{label}its changes ({getattr(error, 'problem', error)})")
    if left_behind:
        _keep(session, repository, left_behind)


def _locate(repository: PrivateRepository, places: dict[int, Path]) -> Repository:
    """The user's repository, wherever the agent has moved it. Another one at its old path is not it."""
    if moved := places.get(repository.inode):
        return repository.host if moved == repository.host.gitdir else Repository(moved.parent, moved, moved)
    with suppress(OSError):
        if repository.host.gitdir.stat().st_ino == repository.inode:
            return repository.host
    raise Unusable(f"{repository.host.gitdir} was moved or deleted")


def _module(
    session: Session, parent: Repository, module: bytes, inside: Path, after: Files, *, is_new: bool
) -> Repository:
    """A submodule's repository on the host, linked with its folder. A new one is created."""
    base = parent.common if module.startswith(b"worktrees/") else parent.gitdir
    gitdir = base / os.fsdecode(module)
    setting = parse_config(after.get(b"config", b"")).get("core.worktree")
    top = session.on_host(pointed_at(inside, os.fsencode(setting[-1]))) if setting else None
    existing = find_modules(base)
    if module not in existing:
        # Its name must not lead into another git directory, where its files could be taken for hooks.
        outer = max((each for each in existing if module.startswith(each)), default=b"", key=len)
        is_inside = not module.removeprefix(outer).startswith((b"modules/", b"worktrees/"))
        if not is_new or is_inside or any(each.startswith(module) for each in existing):
            raise Unusable("the host has no place for this submodule")
        with nofollow.opened(base, module, create=True):
            write_git_dir(gitdir, _NEW_MODULE)
    config = pygit2.Config(str(gitdir / "config"))
    if top and top != session.project and repoint(session, top, inside, gitdir):
        config["core.worktree"] = os.path.relpath(top, gitdir)
    elif "core.worktree" in config and not (gitdir / (config["core.worktree"] or "") / ".git").exists():
        del config["core.worktree"]
    return Repository(top or gitdir, gitdir, gitdir)


def _keep(session: Session, repository: PrivateRepository, left_behind: list[str]) -> None:
    """Keep the private directory, made safe to run git in, and say what is only there."""
    repository.release()
    kept = keep(repository.private, session.run_id)
    more = f"; and {len(left_behind) - 20} more" if len(left_behind) > 20 else ""
    reason = "; ".join(left_behind[:20]) + more
    message = (
        f"not brought back into {repository.host.top}: {reason}. The agent's git directory is kept in {kept}"
    )
    session.notify(Notice("git_commits_refused", message, {"reason": reason}))
