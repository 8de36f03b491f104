"""Store the `repo` of a task that nobody recorded as a run with one snapshot and no model call.

Such a task is then forked, sent to workers and resumed like any other. The run's id is a digest of its
files, so the same files give the same run. It has no git history, in which an agent could find the answer.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import pygit2

from orca.base.errors import UsageError
from orca.base.log import Log, OnLog
from orca.base.words import some
from orca.compare.jobs import fingerprint
from orca.permissions import grants
from orca.redact.redactor import Redactor
from orca.replay.stored_run import StoredRun
from orca.trace.events import FsSnapshot, RunEnd, RunStart
from orca.trace.layout import SNAPSHOTS
from orca.trace.store import STARTING_FILES, Store
from orca.trace.writer import TraceWriter
from orca.version import __version__
from orca.workspace import nofollow
from orca.workspace.exclusions import is_excluded
from orca.workspace.repo.repository import Unusable, find_repository
from orca.workspace.scratch import remove_tree, scratch_folder
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshotter
from orca.workspace.stage import check_workdir
from orca.workspace.store.objects import EXECUTABLE, GITLINK, LINK

_File = tuple[str, int, bytes]
"""A path, a git mode, and the content or the link's target."""


class StartingFiles:
    """Makes the runs for one suite. The files and folders in `leave_out` are in none of them."""

    def __init__(self, store: Store, log: OnLog, leave_out: Sequence[Path]) -> None:
        self._store, self._log = store, log
        self._leave_out = [path.resolve() for path in leave_out]
        self._withheld: dict[Path, bytes] = {}
        self._runs: dict[tuple[Path, str | None], StoredRun] = {}

    def withhold(self, source: Path, content: bytes) -> None:
        """Leave out the source of a hidden file. Another version of it, in a commit, stays."""
        self._withheld[source.resolve()] = content

    def run_for(self, repo: Path, commit: str | None) -> StoredRun:
        """The run that holds a folder as it is now, or as it was at a commit."""
        repo = repo.resolve()
        if not repo.is_dir():
            raise UsageError(f"there is no folder {repo}", "a suite's paths start from its own folder")
        if (repo, commit) not in self._runs:
            check_workdir(repo)
            with scratch_folder("files") as scratch, nofollow.explained(f"read {repo}"):
                files = self._at_commit(repo, commit) if commit else self._in_folder(repo, scratch / "all")
                _check_out((file for file in files if self._wanted(repo, file)), scratch / "work")
                tree = self._snapshot(scratch / "work", scratch / SNAPSHOTS)
                self._runs[repo, commit] = self._keep(repo, tree, scratch / SNAPSHOTS)
        return self._runs[repo, commit]

    def _wanted(self, repo: Path, file: _File) -> bool:
        path, _, content = file
        place = repo / path
        return self._withheld.get(place) != content and not any(map(place.is_relative_to, self._leave_out))

    def _snapshot(self, folder: Path, store: Path) -> str:
        with closing(Snapshotter(folder, store, cache=False)) as snapshotter:
            snapshot = snapshotter.take()
        self._warn_of([f"{path} ({reason})" for path, reason in snapshot.skipped])
        return snapshot.tree

    def _warn_of(self, missing: list[str]) -> None:
        if missing:
            self._log(Log("warn", "repo.left_out", f"the task's files leave out {some(missing)}"))

    def _in_folder(self, repo: Path, store: Path) -> Iterator[_File]:
        tree, snapshots = self._snapshot(repo, store), SnapshotStore(store)
        return ((path, mode, snapshots.blob(blob)) for path, mode, blob in snapshots.files(tree))

    def _at_commit(self, repo: Path, commit: str) -> Iterator[_File]:
        try:
            if (found := find_repository(repo)) is None:
                raise UsageError(f"{repo} is in no git repository", "drop `commit`")
            git, index = pygit2.Repository(str(found.gitdir)), pygit2.Index()
            index.read_tree(git.revparse_single(commit).peel(pygit2.Commit).tree)
            prefix = os.fsdecode(found.prefix)
            named = ((str(entry.path), entry) for entry in index)
            entries = {path.removeprefix(prefix): entry for path, entry in named if path.startswith(prefix)}
            self._warn_of([f"{path} (a submodule)" for path in entries if entries[path].mode == GITLINK])
            for path, entry in entries.items():
                if entry.mode != GITLINK:
                    yield path, entry.mode, git[entry.id].read_raw()
        except (KeyError, ValueError, Unusable, pygit2.GitError) as error:
            raise UsageError(
                f"cannot read the commit {commit} in {repo}", "check it with `git show`"
            ) from error

    def _keep(self, repo: Path, tree: str, snapshots: Path) -> StoredRun:
        """Write the run, unless the store has it already as the user's own."""
        run_id = f"run_{fingerprint([str(repo), tree])}"
        folder = self._store.runs_dir / run_id
        if grants.lookup(folder) is None:
            self._store.create()
            remove_tree(folder)  # one that was cut short, or that someone else made
            writer = TraceWriter(
                self._store,
                Redactor(),
                run_id=run_id,
                adapter={"id": "exec", "version": __version__},
                argv=STARTING_FILES,
                cwd=repo,
                env={},
                git={"dirty": False},  # so that each fork gets a repository with one commit
            )
            shutil.move(snapshots, folder / SNAPSHOTS)
            start = RunStart(
                adapter="exec",
                cwd=str(repo),
                proxy="",
                mode="files",
                trusted=True,
                shell=None,
                agent_env={},
                adapter_facts={},
                given_env=[],
                allow_host=[],
            )
            writer.write(start, turn=0)
            writer.write(FsSnapshot(tree=tree, changes=0, initial=True, final=True), turn=0)
            writer.write(RunEnd(exit_code=0), turn=0)
            writer.seal(0)
            grants.remember(folder, {})
        return StoredRun.open(folder)


def _check_out(files: Iterable[_File], folder: Path) -> None:
    """Write the files and stage them, so that a snapshot has even those that match an ignore rule."""
    index = pygit2.init_repository(folder).index
    for path, mode, content in files:
        parent_path, name = os.path.split(os.fsencode(path))
        if any(map(is_excluded, parent_path.split(b"/"))) or name.lower() == b".git":
            continue
        with nofollow.opened(folder, parent_path, create=True) as parent:
            if mode == LINK:
                os.symlink(content, name, dir_fd=parent)
            else:
                nofollow.write_path(parent, name, content, 0o777 if mode == EXECUTABLE else 0o666)
        index.add(path)
    index.write()
