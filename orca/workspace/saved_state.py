"""Save a project folder whole before a rewind changes it, and bring it back.

A saved state is a plain copy in the user's state folder. Unlike a snapshot it has everything but `.orca`:
ignored and secret files, `.git`, empty folders, modes and times. No step deletes the only copy of a file.
"""

import fcntl
import filecmp
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from orca.base.dirs import state_dir
from orca.base.errors import OrcaError
from orca.workspace import nofollow
from orca.workspace.repo.gitdir import Files, read_files
from orca.workspace.scratch import remove_tree, scratch_folder
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshotter
from orca.workspace.stage import check_workdir

_STORE = ".orca"
_REFS = re.compile(rb"HEAD|packed-refs|refs/.*|worktrees/([^/]+/(HEAD)?)?", re.DOTALL)


class SavedStates:
    """The saved states of one project, as a stack. Use `saved_states` to get it."""

    def __init__(self, project: Path, root: Path) -> None:
        self._project, self._root = project, root

    def save(self) -> Path:
        """Copy the project, and return where. The copy counts only once it is whole and on disk."""
        check_workdir(self._project)
        partial, saved = self._root / "partial", self._root / str(self._latest() + 1)
        with nofollow.explained("save the folder as it is now", "nothing was changed; drop --in-place"):
            remove_tree(partial)
            try:
                partial.mkdir()
                _Mirror(self._project, partial, self._root / "unused").folder(Path())
                os.sync()
                partial.rename(saved)
            finally:
                remove_tree(partial)
        return saved

    def undo(self) -> tuple[Path | None, Path | None]:
        """Bring back the latest state.

        Returns the folder of the files that this replaced, if any, and a whole copy of `.git` as it was, if
        any ref had moved. The replaced parts of `.git` alone are no repository that git could read.
        """
        if not self._latest():
            raise OrcaError(
                "there is no rewind to undo in this folder", "--undo follows --in-place or --adopt"
            )
        saved = self._root / str(self._latest())
        with nofollow.explained("bring the folder back", f"mend that and try again; all is still in {saved}"):
            replaced = Path(tempfile.mkdtemp(prefix="replaced-", dir=self._root))
            git = None
            if _refs(self._project) not in ({}, _refs(saved)):
                (git := replaced.with_suffix(".git")).mkdir()
                _Mirror(self._project / ".git", git, self._root / "unused").folder(Path())
            _Mirror(saved, self._project, replaced).folder(Path())
            os.sync()
            remove_tree(saved.rename(replaced.with_name(f"done-{replaced.name}")))
            if any(replaced.iterdir()):
                return replaced, git
            replaced.rmdir()
        return None, git

    def _latest(self) -> int:
        return max((int(path.name) for path in self._root.iterdir() if path.name.isdecimal()), default=0)


@contextmanager
def saved_states(project: Path) -> Iterator[SavedStates]:
    """A project's saved states. Only one command at a time may have them."""
    root = state_dir() / "rewinds" / hashlib.sha256(bytes(project)).hexdigest()[:32]
    root.parent.mkdir(0o700, parents=True, exist_ok=True)
    root.mkdir(0o700, exist_ok=True)
    with nofollow.opened(root) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OrcaError("a rewind is still running in this folder", "end that one first") from None
        yield SavedStates(project, root)


def set_files(project: Path, snapshots: SnapshotStore, tree: str) -> None:
    """Make a saved project's files those of a snapshot. What snapshots leave out stays as it is."""
    with (
        scratch_folder("rewind") as scratch,
        closing(Snapshotter(project, scratch / "fs", cache=False)) as present,
    ):
        snapshots.correct(project, present.shadow, present.take().tree, tree)


class _Mirror:
    """Makes `target` equal to `source`. What is in the way is moved to the same path in `replaced`."""

    def __init__(self, source: Path, target: Path, replaced: Path) -> None:
        self._source, self._target, self._replaced = source, target, replaced

    def folder(self, at: Path) -> None:
        """Mirror a folder that both sides have. It can be run again after an interruption."""
        source, target = self._source / at, self._target / at
        _unlock(target)
        for name in {*os.listdir(source), *os.listdir(target)}:
            if at / name != Path(_STORE):
                self._entry(at / name)
        _copy_details(source, target)

    def _entry(self, at: Path) -> None:
        source, target = self._source / at, self._target / at
        wanted, present = _kind(source), _kind(target)
        if wanted == present == stat.S_IFSOCK:
            return
        if present and not (wanted == present and _same_content(source, target, wanted)):
            (self._replaced / at).parent.mkdir(parents=True, exist_ok=True)
            if present == stat.S_IFDIR:
                _unlock(target)
            shutil.move(target, self._replaced / at, _copy)
            present = 0
        if wanted == stat.S_IFDIR:
            target.mkdir(exist_ok=True)
            self.folder(at)
        elif wanted and present:
            _copy_details(source, target)
        elif wanted:
            _copy(source, target)


def _refs(project: Path) -> Files:
    return read_files(project / ".git", _REFS) if _kind(project / ".git") == stat.S_IFDIR else {}


def _kind(path: Path) -> int:
    return stat.S_IFMT(path.lstat().st_mode) if os.path.lexists(path) else 0


def _same_content(one: Path, other: Path, kind: int) -> bool:
    if kind == stat.S_IFREG:
        filecmp.clear_cache()  # It would trust a size and a time.
        return os.access(other, os.R_OK) and filecmp.cmp(one, other, shallow=False)
    return kind != stat.S_IFLNK or os.readlink(one) == os.readlink(other)


def _copy(source: str | Path, target: str | Path) -> None:
    """Copy a file, link or pipe. A socket has no content, and belongs to a running program."""
    kind = _kind(Path(source))
    if kind == stat.S_IFIFO:
        os.mkfifo(target)
    elif kind in (stat.S_IFREG, stat.S_IFLNK):
        shutil.copyfile(source, target, follow_symlinks=False)
    else:
        return
    _copy_details(Path(source), Path(target))


def _copy_details(source: Path, target: Path) -> None:
    """Copy the mode, times and attributes. Those of another user's file cannot have changed, or be set."""
    old, new = source.lstat(), target.lstat()
    if os.geteuid() == 0 and (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.lchown(target, old.st_uid, old.st_gid)
    if os.geteuid() in (0, new.st_uid):
        shutil.copystat(source, target, follow_symlinks=False)


def _unlock(folder: Path) -> None:
    status = folder.lstat()
    if status.st_uid == os.geteuid() and status.st_mode & 0o700 != 0o700:
        folder.chmod(status.st_mode | 0o700)
