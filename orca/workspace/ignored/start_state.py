"""The parts of a run's starting state that snapshots leave out, stored in its `workspace/` folder.

The parts that grow with the project, such as git's index, are a kept set, so that runs share most of them.
It names the user and the project's branches, so it is for the user's own replays and is not exported.
"""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from orca.base.errors import OrcaError
from orca.workspace import nofollow
from orca.workspace.kept.folders import Item
from orca.workspace.kept.sets import KeptFiles
from orca.workspace.repo.gitdir import Files, below
from orca.workspace.repo.gitstate import GitState
from orca.workspace.repo.repository import MAX_INDEX
from orca.workspace.store.objects import StoreError

FOLDER = "workspace"
SCRUBBED = f"{FOLDER}/scrubbed"
"""This file says that `scrub` found text in the run. The project's history may still hold it."""
MAX_STATUSES = 10_000
START = "start"
"""The name of that set."""
_STATE, _STATUSES = b"state.json", b"statuses.json"


@dataclass(frozen=True)
class RecordedGit:
    """A repository as the agent first saw it. `at` is the prefix of the folder that has its `.git`."""

    at: bytes
    is_file: bool
    state: GitState
    module: bytes = b""
    """For a submodule, the prefix of its git directory in that of the last repository that is not one."""
    pointers: dict[bytes, bytes] = field(default_factory=dict)
    """The `.git` file of each linked worktree or submodule folder, by that folder's prefix."""
    common: Path | None = field(default=None, compare=False)
    """The host's git directory that has its objects in this run. It is not saved."""


@dataclass
class StartState:
    """Names and fingerprints only. A replay looks up the content in the project, and checks it."""

    repositories: list[RecordedGit] = field(default_factory=list)
    dependencies: dict[bytes, str] = field(default_factory=dict)
    """The fingerprint of each folder that was not kept, which a replay borrows from the project."""
    secrets: list[bytes] = field(default_factory=list)
    empty: list[bytes] = field(default_factory=list)
    statuses: dict[bytes, tuple[int, int]] = field(default_factory=dict)
    """Each file's permissions and time of change, which `ls -l`, `make` and searches by age depend on."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The paths that have no kept copy, each with the reason. A note in the trace stores them."""

    @classmethod
    def of_details(cls, items: dict[bytes, Item]) -> "StartState":
        """The empty folders, permissions and times that a complete bundle lists."""
        files = {path: item for path, item in items.items() if not stat.S_ISDIR(item.mode)}
        statuses = {path: (item.mode, item.mtime_ns) for path, item in files.items()}
        return cls(empty=sorted(items.keys() - files.keys()), statuses=statuses)

    def note_statuses(self, folder: Path, files: list[bytes]) -> None:
        """Remember the status of the first `MAX_STATUSES` of these files."""
        for parent, name, path in _by_folder(folder, files[:MAX_STATUSES]):
            with suppress(OSError):
                status = os.lstat(name, dir_fd=parent)
                if stat.S_ISREG(status.st_mode):
                    self.statuses[path] = (status.st_mode & 0o777, status.st_mtime_ns)

    def restore_details(self, checkout: Path) -> None:
        """Restore what git trees cannot hold: empty folders, permissions and modification times."""
        for path in self.empty:
            with suppress(OSError), nofollow.opened(checkout, path, create=True):
                pass
        for parent, name, path in _by_folder(checkout, self.statuses):
            mode, changed = self.statuses[path]
            with suppress(OSError, OverflowError):
                descriptor, status = nofollow.open_file(parent, name)
                with open(descriptor, "rb", 0):
                    os.utime(descriptor, ns=(changed, changed))
                    os.fchmod(descriptor, mode & 0o677 | 0o400 | status.st_mode & 0o100)

    def save(self, run_dir: Path, *, shared: bool = False) -> None:
        """Write this state into a run's folder. If it is `shared`, most goes into the project's store."""
        state, files = self._as_json(), Files()
        for number, git in enumerate(self.repositories):
            files |= {b"git/%d/%s" % (number, name): data for name, data in git.state.files.items()}
        with suppress(OrcaError):  # Where the store cannot be written, the run's folder holds it all.
            if shared:
                statuses = {_STATUSES: json.dumps(state["statuses"]).encode()}
                KeptFiles(run_dir, own=True).keep_data(START, files | statuses)
                state, files = state | {"statuses": {}, "shared": True}, {}
        files[_STATE] = json.dumps(state).encode()
        with nofollow.explained("write the trace"):
            for name, data in files.items():
                nofollow.write_path(run_dir, os.path.join(FOLDER.encode(), name), data)

    def _as_json(self) -> dict[str, Any]:
        return {
            "repositories": [
                {
                    "at": os.fsdecode(git.at),
                    "is_file": git.is_file,
                    "head": git.state.head,
                    "branch": git.state.branch,
                    "module": os.fsdecode(git.module),
                    "pointers": {os.fsdecode(at): os.fsdecode(text) for at, text in git.pointers.items()},
                }
                for git in self.repositories
            ],
            "dependencies": {os.fsdecode(path): digest for path, digest in self.dependencies.items()},
            "secrets": list(map(os.fsdecode, self.secrets)),
            "empty": list(map(os.fsdecode, self.empty)),
            "statuses": {os.fsdecode(path): status for path, status in self.statuses.items()},
        }


def _by_folder(root: Path, paths: Iterable[bytes]) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each path's parent descriptor, base name and full path. Skip it if its parent is gone."""
    for folder, group in groupby(paths, os.path.dirname):
        with suppress(OSError), nofollow.opened(root, folder) as parent:
            for path in group:
                yield parent, os.path.basename(path), path


def load_start_state(run_dir: Path) -> StartState:
    """Read a run's start state. It is empty if the run saved none."""
    try:
        saved = nofollow.read_path(run_dir, FOLDER.encode() + b"/" + _STATE)
        if saved is None:
            return StartState()
        state, left_out = json.loads(saved), {}
        try:
            files = KeptFiles(run_dir, own=True).read(START) if state.get("shared") else _git_files(run_dir)
        except StoreError as error:
            files, state["repositories"] = {}, []
            left_out["the git state and the files' times"] = error.problem
        if _STATUSES in files:
            state["statuses"] = json.loads(files[_STATUSES])
        return StartState(
            [
                _recorded_git(below(files, b"git/%d/" % at), git)
                for at, git in enumerate(state["repositories"])
            ],
            {os.fsencode(path): digest for path, digest in state["dependencies"].items()},
            list(map(os.fsencode, state["secrets"])),
            list(map(os.fsencode, state["empty"])),
            {os.fsencode(path): (int(mode), int(time)) for path, (mode, time) in state["statuses"].items()},
            left_out,
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise OrcaError(
            f"{run_dir / FOLDER} is damaged", "delete it to replay without the project's git and dependencies"
        ) from error


def _git_files(run_dir: Path) -> Files:
    files: Files = {}
    with suppress(FileNotFoundError), nofollow.opened(run_dir, f"{FOLDER}/git".encode()) as root:
        for prefix, folder, names in nofollow.walk(root):
            for name in (name for name, is_folder in names.items() if not is_folder):
                files[b"git/" + prefix + name] = nofollow.read_file(folder, name, MAX_INDEX)[0]
    return files


def _recorded_git(files: Files, saved: dict[str, Any]) -> RecordedGit:
    if not files:
        raise ValueError("its git files are missing")
    return RecordedGit(
        os.fsencode(saved["at"]),
        bool(saved["is_file"]),
        GitState(files, saved["head"], saved["branch"]),
        os.fsencode(saved.get("module", "")),
        {os.fsencode(at): os.fsencode(text) for at, text in saved.get("pointers", {}).items()},
    )


def recorded_git_facts(run_dir: Path) -> dict[str, Any] | None:
    """The manifest's `git` object, if the run was recorded in a repository."""
    try:
        facts = json.loads(nofollow.read_path(run_dir, b"manifest.json") or b"{}").get("git")
    except (ValueError, AttributeError, RecursionError):
        return None
    if not isinstance(facts, dict):
        return None
    kinds = {"head": str, "branch": str, "dirty": bool}
    return {key: facts[key] for key, kind in kinds.items() if isinstance(facts.get(key), kind)}
