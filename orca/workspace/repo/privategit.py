"""Builds the git directory that an agent works with: as recorded, or made from a snapshot."""

import marshal
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orca.workspace import nofollow
from orca.workspace.repo.config import encode, with_identity
from orca.workspace.repo.gitdir import IGNORED, Files, find_modules, read_files
from orca.workspace.repo.gitstate import GitState, base_config, is_partial, opened_repository
from orca.workspace.repo.nested import disable_programs
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.store.gitindex import SKIP_WORKTREE, IndexEntry, encode_index, parse_index
from orca.workspace.store.objects import GITLINK, parse_id
from orca.workspace.store.writer import StoreWriter
from orca.workspace.transfer import copy_store

_BRANCH = re.compile(r"[\w-]{1,100}([./][\w-]{1,100}){0,8}(?<!\.lock)", re.ASCII)
_SIGNATURE = "orca <orca@localhost> 946684800 +0000"
PRIVATE_FILES = re.compile(
    rb"(?!(objects|lfs|rr-cache|(worktrees/[^/]+/)?modules)/|worktrees/[^/]+/%s).*" % IGNORED, re.DOTALL
)
"""The files of a private git directory that are compared between the start and the end of a run."""


@dataclass(frozen=True)
class PrivateRepository:
    """A private git directory, its path in the sandbox, and the user's repository that it stands for."""

    private: Path
    inside: Path
    host: Repository
    inode: int
    """That of the user's git directory. It tells the directory from another one put in its place."""

    @property
    def start_file(self) -> Path:
        """Where the files from the start of the run are kept until the repository has been landed."""
        return self.private.with_suffix(".start")

    def save_start(self) -> None:
        """Keep the current files of the directory and of its submodules, to compare with at the end."""
        modules = (b"", *find_modules(self.private))
        files = {each: read_files(self.private / os.fsdecode(each), PRIVATE_FILES) for each in modules}
        self.start_file.write_bytes(marshal.dumps(files))

    def release(self) -> None:
        """Make the directory safe to run git in on the host, where it borrows the user's objects."""
        with nofollow.opened(self.private) as root:
            disable_programs(root, since_ns=0, is_inside=lambda prefix, path: False)
        alternates = {b"objects/info/alternates": os.fsencode(self.host.common / "objects") + b"\n"}
        with suppress(OSError):
            write_git_dir(self.private, alternates)

    def as_json(self) -> list[Any]:
        """The form in which a recovery task holds it."""
        host = self.host
        paths = (self.private, self.inside, host.top, host.gitdir, host.common)
        return [*map(str, paths), os.fsdecode(host.prefix), self.inode]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "PrivateRepository":
        """The inverse of `as_json`."""
        private, inside, top, gitdir, common = map(Path, saved[:5])
        return cls(private, inside, Repository(top, gitdir, common, os.fsencode(saved[5])), saved[6])


def write_git_dir(gitdir: Path, files: Files, alternate: str | None = None) -> None:
    """Write these files into a git directory, which reads its other objects from `alternate`."""
    if any(name.endswith(b"/config.worktree") for name in files):
        files = files | {b"config": files[b"config"] + b"[extensions]\n\tworktreeConfig = true\n"}
    for needed in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (gitdir / needed).mkdir(parents=True, exist_ok=True)
    if alternate:
        files = files | {b"objects/info/alternates": os.fsencode(alternate) + b"\n"}
    with nofollow.opened(gitdir) as root:
        for name, data in files.items():
            folder, leaf = os.path.split(name)
            with nofollow.opened(root, folder, create=True) as parent:
                nofollow.remove(parent, leaf)
            nofollow.write_path(root, name, data, 0o644)


def date_index(gitdir: Path, repository: Repository) -> None:
    """Give each copied index its original's time. Git trusts only entries that are older than the index."""
    for copy in (*gitdir.glob("index"), *gitdir.glob("worktrees/*/index")):
        base = repository.gitdir if copy.parent == gitdir else repository.common
        with suppress(FileNotFoundError):
            age = (base / copy.relative_to(gitdir)).lstat().st_mtime_ns
            os.utime(copy, ns=(age, age))


def still_held(
    state: GitState, repository: Repository, snapshots: SnapshotStore, gitdir: Path
) -> tuple[GitState, int]:
    """A recorded state, fitted to the objects that the project has now, and how many refs it lost.

    Staged content that the project has since pruned is put into `gitdir` from the run's snapshots.
    """
    import pygit2

    with opened_repository(repository) as git:
        if state.head and state.head not in git.odb:
            raise Unusable("the recorded commit is no longer in the project")
        refs = state.files.get(b"packed-refs", b"").splitlines(keepends=True)
        kept = [line for line in refs if line[:40].decode() in git.odb]
        index = parse_index(state.files.get(b"index", b""), state.files.get)
        may_lack = SKIP_WORKTREE if is_partial(git) else 0
        staged = {each.oid for each in index if each.mode != GITLINK and not each.extended & may_lack}
        pruned = [oid for oid in staged if any(oid) and pygit2.Oid(raw=oid) not in git.odb]
    if recovered := [oid for oid in pruned if oid in snapshots.objects]:
        store = StoreWriter(gitdir)
        for oid in recovered:
            store.put(*snapshots.objects.read_any(oid), oid)
        store.flush()
    lost = len(refs) - len(kept) + len(pruned) - len(recovered)
    return replace(state, files=state.files | {b"packed-refs": b"".join(kept)}), lost


def make_from_snapshot(gitdir: Path, snapshots: SnapshotStore, tree: str, branch: str | None) -> None:
    """A repository whose one commit is `tree`. The same tree always gives the same commit."""
    ref = f"refs/heads/{branch if branch and _BRANCH.fullmatch(branch) else 'main'}"
    copy_store(snapshots.path, gitdir, [tree])
    store = StoreWriter(gitdir)
    text = f"tree {tree}\nauthor {_SIGNATURE}\ncommitter {_SIGNATURE}\n\nThe run's first snapshot\n"
    commit = store.put("commit", text.encode(), b"")
    store.flush()
    entries = sorted(
        IndexEntry(os.fsencode(path), mode, parse_id(oid)) for path, mode, oid in snapshots.files(tree)
    )
    files = {
        b"HEAD": f"ref: {ref}\n".encode(),
        b"packed-refs": f"{commit.hex()} {ref}\n".encode(),
        b"config": base_config() + encode(with_identity([], {})),
        b"index": encode_index(entries),
        b"info/exclude": snapshots.exclude(),
    }
    write_git_dir(gitdir, files)
