"""Pairs each worktree of the private directory with the host's, adding and removing linked worktrees."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.recovery import Notice, keep
from orca.workspace.repo.gitdir import (
    ALL_SAVED,
    IGNORED,
    UNCOMMITTED,
    Files,
    below,
    linked_worktrees,
    pointed_at,
    symbolic_target,
)
from orca.workspace.repo.land.context import Landing, Session, resolve
from orca.workspace.repo.repository import Repository
from orca.workspace.scratch import remove_tree


@dataclass(frozen=True)
class Worktree:
    """A worktree on the host, with its own files in the private directory at the start and at the end."""

    name: bytes
    """Empty for the worktree that the repository was found in."""
    top: Path
    gitdir: Path
    private: Path
    before: Files
    after: Files

    @property
    def branch_before(self) -> bytes | None:
        """The branch that was checked out at the start."""
        return symbolic_target(self.before.get(b"HEAD"))

    @property
    def branch_after(self) -> bytes | None:
        """The branch that the agent left checked out."""
        return symbolic_target(self.after.get(b"HEAD"))


def checked_out(host: Repository) -> Iterator[tuple[Path, Path, bytes | None]]:
    """The git directory, the folder and the branch of each of the host's worktrees."""
    places = {
        host.common / "worktrees" / os.fsdecode(name): top for name, top in linked_worktrees(host.common)
    }
    if host.common.name == ".git":
        places[host.common] = host.common.parent
    for gitdir, top in (places | {host.gitdir: host.top}).items():
        yield gitdir, top, symbolic_target(nofollow.read_path(gitdir, b"HEAD"))


def pair_worktrees(landing: Landing) -> list[Worktree]:
    """The worktrees whose state is to be landed. The host's list of them is updated to match the agent's."""
    host = landing.host
    worktrees = [Worktree(b"", host.top, host.gitdir, landing.private, landing.before, landing.after)]
    paths = (re.fullmatch(rb"worktrees/([^/]+)/gitdir", path) for path in {*landing.before, *landing.after})
    for name in sorted(found[1] for found in paths if found):
        before, after = (below(files, b"worktrees/%s/" % name) for files in (landing.before, landing.after))
        old, new = _folder(landing, name, before), _folder(landing, name, after)
        if before == after or (before and old is None):
            continue
        if landing.session.refs_only and (new or not after):
            _save_head(landing, name, after)
        elif new and (gitdir := _register(landing, name, old, new)):
            private = landing.private / "worktrees" / os.fsdecode(name)
            worktrees.append(Worktree(name, new, gitdir, private, before, after))
        elif after:
            _report_lost(landing, name, after)
        elif old:
            _remove(landing, name, old, before)
    return worktrees


def _folder(landing: Landing, name: bytes, files: Files) -> Path | None:
    """A linked worktree's folder on the host, if it is inside the project."""
    marker = pointed_at(landing.inside / "worktrees" / os.fsdecode(name), files.get(b"gitdir", b""))
    folder = landing.session.on_host(marker.parent) if marker.name == ".git" else None
    return None if folder == landing.session.project else folder


def _register(landing: Landing, name: bytes, old: Path | None, top: Path) -> Path | None:
    """Link the folder `top` with a git directory on the host, which is made if the worktree is new."""
    common, session = landing.host.common, landing.session
    known = dict(linked_worktrees(common))
    own = name if known.get(name, top) in (old, top) else b"%s-%s" % (name, session.run_id.encode())
    gitdir = common / "worktrees" / os.fsdecode(own)
    if old and own not in known:
        return None  # The user has removed it.
    if not repoint(session, top, landing.inside / "worktrees" / os.fsdecode(name), gitdir):
        return gitdir if old == top else None
    if known.get(own) != top:
        session.locks.write(common, b"worktrees/%s/commondir" % own, b"../..\n")
        session.locks.write(common, b"worktrees/%s/gitdir" % own, os.fsencode(top / ".git") + b"\n")
    return gitdir


def repoint(session: Session, top: Path, inside: Path, gitdir: Path) -> bool:
    """Make the `.git` file in `top` name `gitdir`, if it names the same directory by its sandbox path."""
    marker = os.fsencode(top.relative_to(session.project) / ".git")
    pointer = nofollow.read_path(session.project, marker, 4096) or b""
    if pointer.startswith(b"gitdir: ") and pointed_at(top, pointer) == gitdir:
        return True
    if pointed_at(session.workdir / top.relative_to(session.project), pointer) != inside:
        return False
    session.locks.write(session.project, marker, b"gitdir: %s\n" % os.fsencode(gitdir))
    return True


def _report_lost(landing: Landing, name: bytes, files: Files) -> None:
    where = pointed_at(landing.inside, files.get(b"gitdir", b"")).parent
    message = f"the agent's worktree {where} is not in the project, so its folder is gone"
    if saved := _save_head(landing, name, files):
        message += f"; its last commit is {saved}"
    if not landing.objects.problem(rest := files.get(UNCOMMITTED, b"").strip(), "commit"):
        message += f"; the files that it did not commit are in {landing.save(b'uncommitted-' + name, rest)}"
    archive = landing.private / os.fsdecode(b"worktrees/%s/%s" % (name, IGNORED))
    if not archive.is_symlink() and archive.is_file():
        label = f"{landing.session.run_id}-{landing.private.name}-{archive.parent.name}"
        message += f"; its ignored files are in {keep(archive, label)}"
    if ALL_SAVED not in files:
        message += "; any other files that it did not commit are lost"
    landing.session.notify(Notice("git_worktree", message))


def _save_head(landing: Landing, name: bytes, files: Files) -> str | None:
    head = resolve(files.get(b"HEAD"), landing.refs_after)
    if head is None or landing.objects.problem(head, "commit"):
        return None
    return landing.save(b"worktree-" + name, head)


def _remove(landing: Landing, name: bytes, top: Path, before: Files) -> None:
    """Forget a worktree that the agent removed, unless the user has worked in it meanwhile."""
    gitdir = landing.host.common / "worktrees" / os.fsdecode(name)
    head = nofollow.read_path(gitdir, b"HEAD")
    if os.path.lexists(top / ".git") or head != before.get(b"HEAD") or (gitdir / "modules").exists():
        return
    if head and not symbolic_target(head):
        landing.save(b"before-worktree-" + name, head.strip())
    remove_tree(gitdir)
    if not any(gitdir.parent.iterdir()):
        gitdir.parent.rmdir()
