"""Sets the folder that an agent works in: the user's own for a recording, a checkout for a replay."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orca.base.dirs import cache_dir, config_dir, state_dir
from orca.base.errors import OrcaError
from orca.base.mount import Mount
from orca.workspace import nofollow
from orca.workspace.ignored.dependencies import fingerprint, interpreters
from orca.workspace.ignored.secrets import secret_values
from orca.workspace.ignored.start_state import RecordedGit, StartState, load_start_state, recorded_git_facts
from orca.workspace.ignored.survey import Survey, survey
from orca.workspace.mountpoints import MountPoints
from orca.workspace.repo.aftermath import Finding, adopt, new_repositories
from orca.workspace.repo.gitstate import Files, capture, is_dirty
from orca.workspace.repo.privategit import date_index, make_from_snapshot, still_held, write_git_dir
from orca.workspace.repo.repository import Repository, Unusable, find_repository, outer_ignores, repository_at
from orca.workspace.repo.usergit import UserGit
from orca.workspace.snapshot_store import SnapshotStore

__all__ = ["Finding", "Stage", "check_workdir", "stage_in_place", "stage_scratch"]

GIT_ROOT = "/run/orca-git"
"""Where a sandbox has the project's objects, and the git directories that `.git` files point at."""
MAX_REPOSITORIES = 100
MAX_SECRET_FILES = 100
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var")


def check_workdir(folder: Path) -> None:
    """Refuse a folder that holds far more than a project."""
    real = folder.resolve()
    hint = "run orca in the project's own folder"
    if not real.is_dir():
        raise OrcaError(f"{folder} is not a folder", hint)
    if Path.home().resolve().is_relative_to(real):
        raise OrcaError(f"refusing to work in {real}: the agent would have your whole home folder", hint)
    if any(real == Path(system).resolve() for system in _SYSTEM):
        raise OrcaError(f"refusing to work in {real}: it is a system folder", hint)
    for own in (config_dir(), state_dir(), cache_dir() / "scratch", cache_dir() / "snapshots"):
        if own.resolve().is_relative_to(real):
            raise OrcaError(
                f"refusing to work in {real}: it holds orca's own {own}", f"{hint}, or move ORCA_HOME"
            )


class Stage:
    """A folder, and what a sandbox mounts over it."""

    def __init__(self, folder: Path, workdir: str, scratch: Path) -> None:
        self.folder = folder
        self.mounts: list[Mount] = []
        self.programs: list[Path] = []
        """Interpreters that the project's virtual environments name. The runtime must check them."""
        self.secrets: list[str] = []
        self.git: dict[str, Any] | None = None
        self.warnings: list[str] = []
        self.conditions = StartState()
        self.scratch = scratch
        self.user_git = UserGit(self.blank("user-git"))
        self._workdir = workdir
        self._points = MountPoints(folder)
        self._adoptions: list[tuple[Path, Files, Repository, str]] = []
        self._since_ns: int | None = None

    def save(self, run_dir: Path) -> None:
        """Keep, in the run's folder, what a later replay of it needs."""
        self.conditions.save(run_dir)
        self.user_git.setup.save(run_dir)

    def finish(self) -> list[Finding]:
        """Once the agent has stopped, bring back its commits and look for repositories that it made."""
        findings = [each for adoption in self._adoptions for each in adopt(*adoption, self.folder)]
        findings += self.user_git.finish()
        if self._since_ns is not None:
            findings += new_repositories(self.folder, self._points.identities, self._since_ns)
        return findings

    def close(self) -> None:
        """Remove the mount points. It is safe at any time, and more than once."""
        self._points.close()

    def cover(self, path: bytes, source: Path, *, writable: bool = False, lasting: bool = False) -> None:
        """Mount `source` at a path in the folder."""
        if source.is_dir():
            self._points.folder(path, lasting=lasting)
        else:
            self._points.file(path)
        self.mounts.append(Mount(source, f"{self._workdir}/{os.fsdecode(path)}", writable))

    def blank(self, kind: str) -> Path:
        """A new empty folder of this run's own."""
        folder = self.scratch / f"{kind}-{os.urandom(4).hex()}"
        folder.mkdir(0o700)
        return folder

    def mount_git(self, git: RecordedGit, repository: Repository, gitdir: Path) -> None:
        """Give the agent `gitdir`, holding this state, over the repository's objects."""
        inside = f"{GIT_ROOT}/{len(self.conditions.repositories)}"
        write_git_dir(gitdir, git.state.files, alternate=f"{inside}/objects")
        self.mounts.append(Mount(repository.common / "objects", f"{inside}/objects"))
        self.mounts += self.user_git.install(git.at, repository, gitdir, f"{inside}/objects")
        if git.is_file:
            pointer = self.blank("pointer") / "gitdir"
            pointer.write_text(f"gitdir: {inside}/git\n")
            self.mounts.append(Mount(gitdir, f"{inside}/git", writable=True))
            self.cover(git.at + b".git", pointer)
        else:
            self.cover(git.at + b".git", gitdir, writable=True)
        self.conditions.repositories.append(git)

    def adopt_later(self, gitdir: Path, before: Files, repository: Repository, run_id: str) -> None:
        """Have `finish` bring back what the agent commits in `gitdir`."""
        self._adoptions.append((gitdir, before, repository, run_id))

    def watch(self) -> None:
        """Have `finish` report the `.git` entries that are made from now on, by the file system's clock."""
        self._since_ns = self.blank("clock").stat().st_ctime_ns


@contextmanager
def _staging(stage: Stage) -> Iterator[Stage]:
    try:
        with nofollow.explained(
            "prepare the workdir", "orca follows no link at .git, .orca or a dependency folder"
        ):
            yield stage
    except BaseException:
        stage.close()
        raise


def stage_in_place(
    folder: Path, scratch: Path, run_id: str, *, sandboxed: bool = True, dependencies: Path | None = None
) -> Stage:
    """The user's own folder. `dependencies` is a setup cache, copies of which cover the host's."""
    check_workdir(folder)
    with _staging(Stage(folder.resolve(), str(folder), scratch)) as stage:
        found = survey(stage.folder, outer_ignores(stage.folder))
        stage.secrets = secret_values(stage.folder, found.secrets)
        stage.conditions.secrets, stage.conditions.empty = found.secrets, found.empty
        stage.conditions.dependencies = {path: fingerprint(stage.folder, path) for path in found.dependencies}
        stage.conditions.note_statuses(stage.folder, found.files)
        if len(found.repositories) > MAX_REPOSITORIES:
            raise OrcaError(
                f"{folder} holds more than {MAX_REPOSITORIES} git repositories", "run orca in one of them"
            )
        stage.user_git.from_host(stage.folder)
        for at in sorted({b"", *found.repositories}):
            _stage_repository(stage, at, run_id if sandboxed else None)
        if sandboxed:
            stage.mounts += stage.user_git.mounts()
            stage.warnings += stage.user_git.warnings()
            for path in sorted({b".orca", *found.stores}):
                stage.cover(path, stage.blank("hidden"), lasting=True)
            _cover_dependencies(stage, found, dependencies)
            stage.watch()
        return stage


def _locate(project: Path, at: bytes) -> Repository | None:
    if not at:
        return find_repository(project)
    with suppress(OSError), nofollow.opened(project, at):
        return repository_at(project / os.fsdecode(at.strip(b"/")))
    return None


def _stage_repository(stage: Stage, at: bytes, run_id: str | None) -> None:
    """Note the state of the repository at `at` and, for a sandboxed run, put a private one in its place."""
    marker = stage.folder / os.fsdecode(at + b".git")
    try:
        repository = _locate(stage.folder, at)
        if repository is None:
            return
        git = RecordedGit(at, marker.is_file(), capture(repository))
        stage.user_git.add(at, repository)
    except Unusable as why:
        if run_id:
            stage.warnings.append(f"the agent gets no git repository at {marker.parent}: {why}")
            _hide_repository(stage, at, marker)
        return
    if not at:
        facts = {"head": git.state.head, "branch": git.state.branch, "dirty": is_dirty(repository)}
        stage.git = {key: value for key, value in facts.items() if value is not None}
    if run_id is None:
        stage.conditions.repositories.append(git)
        return
    gitdir = stage.blank("git")
    stage.mount_git(git, repository, gitdir)
    date_index(gitdir, repository)
    stage.adopt_later(gitdir, git.state.files, repository, run_id)
    if repository.common.is_relative_to(stage.folder):
        kept_at = repository.common.relative_to(stage.folder)
        if ".git" not in kept_at.parts:
            stage.cover(os.fsencode(kept_at), stage.blank("hidden"))


def _hide_repository(stage: Stage, at: bytes, marker: Path) -> None:
    if os.path.lexists(marker):
        blank = stage.blank("hidden")
        if marker.is_file():
            blank /= "file"
            blank.touch()
        stage.cover(at + b".git", blank)


def _cover_dependencies(stage: Stage, found: Survey, cache: Path | None) -> None:
    """The host's dependencies serve as they are on Linux. Elsewhere their binaries would not run."""
    cached = survey(cache).dependencies if cache else []
    foreign = found.dependencies if sys.platform != "linux" else []
    for path in sorted({*cached, *foreign}):
        copy = stage.blank("dependencies")
        if cache and path in cached:
            nofollow.copy_path(cache, copy, path)
            copy /= os.fsdecode(path)
            stage.conditions.dependencies.pop(path, None)
        stage.cover(path, copy, writable=True)
    if foreign and not cache:
        stage.warnings.append(
            f"{os.fsdecode(foreign[0])} was not built for Linux, so it is hidden; use --setup"
        )
    stage.programs = interpreters(stage.folder, sorted({*found.dependencies} - {*cached, *foreign}))
    stage.programs += interpreters(cache, cached) if cache else []


def stage_scratch(
    parent_dir: Path,
    tree: str | None,
    workdir: str,
    scratch: Path,
    *,
    project: Path | None,
    dependencies: Path | None = None,
) -> Stage:
    """A checkout of a run's `tree`, or an empty folder. `project` is None for a stranger's run."""
    snapshots = SnapshotStore(parent_dir / "fs")
    with _staging(Stage(scratch / "work", workdir, scratch)) as stage:
        stage.folder.mkdir()
        if tree:
            snapshots.checkout(tree, stage.folder)
        stage.git = recorded_git_facts(parent_dir)
        recorded = load_start_state(parent_dir) if project else StartState()
        if dependencies:
            cached = survey(dependencies)
            for path in cached.dependencies + cached.ignored:
                nofollow.copy_path(dependencies, stage.folder, path)
            stage.programs = interpreters(dependencies, cached.dependencies) if project else []
        if project:
            _lend_from_project(stage, project, recorded, with_dependencies=dependencies is None)
            stage.user_git.from_run(parent_dir, stage.folder)
            stage.mounts += stage.user_git.mounts()
            for git in recorded.repositories:
                _restore_repository(stage, project.resolve(), git, snapshots)
        if tree and stage.git is not None and not any(git.at == b"" for git in stage.conditions.repositories):
            gitdir = stage.blank("git")
            make_from_snapshot(gitdir, snapshots, tree, stage.git.get("branch"))
            stage.cover(b".git", gitdir, writable=True)
            stage.warnings.append(
                "git has one commit, made from the snapshot, in place of the recorded history"
            )
        stage.cover(b".orca", stage.blank("hidden"))
        stage.watch()
        return stage


def _lend_from_project(stage: Stage, project: Path, recorded: StartState, *, with_dependencies: bool) -> None:
    """Copies of what the recording had, and snapshots do not. What has appeared since is not given."""
    recorded.restore_details(stage.folder)
    stage.conditions.empty, stage.conditions.statuses = recorded.empty, recorded.statuses
    if with_dependencies and recorded.dependencies:
        _copy_dependencies(stage, project, recorded.dependencies)
    copies = stage.blank("secrets")
    for path in recorded.secrets[:MAX_SECRET_FILES]:
        try:
            nofollow.copy_path(project, copies, path)
            copy = copies / os.fsdecode(path)
            if copy.is_symlink():
                nofollow.copy_path(copies, stage.folder, path)
            else:
                stage.cover(path, copy)
        except OSError as error:
            stage.warnings.append(f"this run goes without {os.fsdecode(path)}: {error.strerror}")
        else:
            stage.conditions.secrets.append(path)
    if len(recorded.secrets) > MAX_SECRET_FILES:
        stage.warnings.append(f"this run gets only the first {MAX_SECRET_FILES} of the excluded secret files")
    stage.secrets = secret_values(copies, stage.conditions.secrets)


def _copy_dependencies(stage: Stage, project: Path, recorded: dict[bytes, str]) -> None:
    if sys.platform != "linux":
        stage.warnings.append("the project's dependencies were not built for Linux; use --setup")
        return
    for path, digest in recorded.items():
        name = os.fsdecode(path)
        try:
            with nofollow.opened(project, path):
                nofollow.copy_path(project, stage.folder, path)
        except OSError as error:
            stage.warnings.append(f"{name} could not be copied from the project: {error.strerror}")
            continue
        stage.conditions.dependencies[path] = fingerprint(project, path)
        if stage.conditions.dependencies[path] != digest:
            stage.warnings.append(f"{name} has changed since the recording")
    stage.programs = interpreters(stage.folder, stage.conditions.dependencies)


def _restore_repository(stage: Stage, project: Path, git: RecordedGit, snapshots: SnapshotStore) -> None:
    where = os.fsdecode(git.at) or "the project"
    gitdir = stage.blank("git")
    try:
        repository = _locate(project, git.at)
        if repository is None:
            raise Unusable("it is no longer a git repository")
        state, lost = still_held(git.state, repository, snapshots, gitdir)
    except Unusable as why:
        stage.warnings.append(f"the recorded git state of {where} cannot be restored: {why}")
        return
    if lost:
        stage.warnings.append(f"{where} has since pruned {lost} of the recorded refs and staged files")
    stage.mount_git(RecordedGit(git.at, git.is_file, state), repository, gitdir)
