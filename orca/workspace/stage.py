"""Sets the folder that an agent works in: the user's own for a recording, a checkout for a replay."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orca.base.dirs import cache_dir, config_dir, state_dir
from orca.base.errors import OrcaError
from orca.base.mount import Mount
from orca.workspace import nofollow
from orca.workspace.gitmounts import GitMounts
from orca.workspace.ignored.dependencies import fingerprint, interpreters
from orca.workspace.ignored.secrets import secret_values
from orca.workspace.ignored.start_state import StartState, load_start_state, recorded_git_facts
from orca.workspace.ignored.survey import Survey, survey
from orca.workspace.kept.sets import DETAILS, EXCERPT, KeptFiles
from orca.workspace.mountpoints import MountPoints
from orca.workspace.recovery import Notice, Notify, Task
from orca.workspace.repo.excerpt import make_from_excerpt
from orca.workspace.repo.gitstate import is_dirty
from orca.workspace.repo.nested import inspect_new_repositories
from orca.workspace.repo.privategit import PrivateRepository, make_from_snapshot
from orca.workspace.repo.repository import outer_ignores
from orca.workspace.repo.usergit import UserGit
from orca.workspace.scratch import remove_tree
from orca.workspace.snapshot_store import SnapshotStore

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
        self.workdir = workdir
        self.repositories = GitMounts(self)
        self._points = MountPoints(folder)
        self._landing: Task | None = None
        self._since_ns: int | None = None

    def save(self, run_dir: Path, *, shared: bool = False) -> None:
        """Keep, in the run's folder, what a later replay of it needs."""
        borrowed = self.conditions.dependencies
        borrowed |= {path: fingerprint(self.folder, path) for path in borrowed if not borrowed[path]}
        self.conditions.save(run_dir, shared=shared)
        self.user_git.setup.save(run_dir)

    def finish(self) -> list[Notice]:
        """Once the agent has stopped, bring back its git work. A second call does nothing."""
        notices: list[Notice] = []
        landing, since_ns, self._landing, self._since_ns = self._landing, self._since_ns, None, None
        if landing:
            landing.finish(land_git, notices.append)
            notices += self.user_git.finish()
        elif since_ns is not None and self.folder.exists():
            covered = self._points.identities
            inspect_new_repositories(self.folder, covered, since_ns, self._known(), notices.append)
            (self.scratch / "inspected").touch()
        return notices

    def close(self) -> None:
        """Remove the mount points. It is safe at any time, and more than once."""
        self._points.close()

    def keep_later(self, target: Path, *, with_git: bool) -> Task:
        """Register the task that moves a scratch checkout to `target`. Finish it once the agent has ended."""
        own = next((git for git in self.conditions.repositories[:1] if with_git and git.at == b""), None)
        is_pruned = own and own.common and own.common.is_relative_to(self.scratch)
        facts = {
            "folder": str(self.folder),
            "target": str(target),
            "since": self._since_ns,
            "covered": sorted(self._points.identities),
            "known": list(map(str, self._known())),
            "repository": own and self.repositories.private[0].as_json(),
            "history": str(own.common) if own and is_pruned else None,
        }
        return Task.register(self.scratch, "checkout", facts)

    def _known(self) -> list[Path]:
        return [*(each.inside for each in self.repositories.private), self.folder / ".git"]

    def cover(self, path: bytes, source: Path, *, writable: bool = False, lasting: bool = False) -> None:
        """Mount `source` at a path in the folder."""
        if source.is_dir():
            self._points.folder(path, lasting=lasting)
        else:
            self._points.file(path)
        self.mounts.append(Mount(source, f"{self.workdir}/{os.fsdecode(path)}", writable))

    def git_folders(self) -> list[Path]:
        """Where the host has the git directories that the agent works with."""
        inside = self.repositories.folders.values()
        return [mount.source for mount in self.mounts if mount.target in inside and mount.writable]

    def blank(self, kind: str) -> Path:
        """A new empty folder of this run's own."""
        folder = self.scratch / f"{kind}-{os.urandom(4).hex()}"
        folder.mkdir(0o700)
        return folder

    def place(self, path: bytes, data: bytes) -> None:
        """Write a file into a scratch checkout for the length of the run."""
        self._points.file(path, data)

    def watch(self) -> None:
        """Have `finish` inspect the `.git` entries that change from now on, by the file system's clock."""
        self._since_ns = self.blank("clock").stat().st_ctime_ns

    def land_later(self, run_id: str, *, refs_only: bool) -> None:
        """Have `finish` bring back the agent's git work, or the next orca command if this one is killed."""
        self.watch()
        facts = {
            "run": run_id,
            "project": str(self.folder),
            "workdir": self.workdir,
            "scratch": str(self.scratch),
            "refs_only": refs_only,
            "since": self._since_ns,
            "covered": sorted(self._points.identities),
            "objects": {
                each.target: str(each.source) for each in self.mounts if each.source.name == "objects"
            },
            "repositories": [each.as_json() for each in self.repositories.private],
        }
        self._landing = Task.register(self.scratch, "git", facts)


def land_git(facts: dict[str, Any], notify: Notify) -> None:
    """Finish the recovery task that `Stage.land_later` registers."""
    from orca.workspace.repo.land.task import land_run  # Replays and other commands never need it.

    land_run(facts, notify)


def keep_checkout(facts: dict[str, Any], notify: Notify) -> None:
    """Finish the recovery task that `Stage.keep_later` registers. It is safe to run git in the result."""
    folder, target = Path(facts["folder"]), Path(facts["target"])
    if folder.exists():
        if not folder.with_name("inspected").exists():
            known = list(map(Path, facts["known"]))
            inspect_new_repositories(folder, set(facts["covered"]), facts["since"], known, notify)
        target.parent.mkdir(0o700, exist_ok=True)
        folder.rename(target)
    repository = facts["repository"] and PrivateRepository.from_json(facts["repository"])
    if repository and repository.private.exists():
        if facts["history"]:  # The project has pruned these objects.
            nofollow.copy_path(Path(facts["history"]), repository.private, b"objects")
        repository.release()
        remove_tree(target / ".git")
        repository.private.rename(target / ".git")
    notify(Notice("kept", f"the run's files are in {target}", warning=False))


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
    folder: Path,
    scratch: Path,
    run_id: str,
    *,
    sandboxed: bool = True,
    dependencies: Path | None = None,
    refs_only: bool = False,
    git_of: Path | None = None,
) -> Stage:
    """Prepare the user's own folder. `dependencies` is a setup cache, copies of which cover the host's.

    With `refs_only`, the agent's commits come back under `refs/orca/` and nothing else in git changes.
    `git_of` is the folder of a run whose starting git state the agent gets, in place of the present one.
    """
    check_workdir(folder)
    with _staging(Stage(folder.resolve(), str(folder), scratch)) as stage:
        found = survey(stage.folder, outer_ignores(stage.folder))
        stage.secrets = secret_values(stage.folder, found.secrets)
        stage.conditions.secrets, stage.conditions.empty = found.secrets, found.empty
        stage.conditions.dependencies = dict.fromkeys(found.dependencies, "")
        stage.conditions.note_statuses(stage.folder, found.files)
        stage.user_git.from_host(stage.folder)
        if git_of:
            stage.git = recorded_git_facts(git_of)
            recorded = load_start_state(git_of).repositories
            stage.repositories.restore_all(
                stage.folder, recorded, SnapshotStore(git_of / "fs"), in_place=True
            )
        if own := stage.repositories.add_all(found.repositories, sandboxed=sandboxed):
            state = stage.conditions.repositories[0].state
            facts = {"head": state.head, "branch": state.branch, "dirty": is_dirty(own)}
            stage.git = {key: value for key, value in facts.items() if value is not None}
        if sandboxed:
            stage.mounts += stage.user_git.mounts()
            stage.warnings += stage.user_git.warnings()
            for path in sorted({b".orca", *found.stores}):
                stage.repositories.hide_store(path, lasting=True)
            _cover_dependencies(stage, found, dependencies)
            stage.land_later(run_id, refs_only=refs_only)
        return stage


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
    secret_files: bool = True,
) -> Stage:
    """A checkout of a run's `tree`, or an empty folder. `project` is None for a stranger's run."""
    snapshots, carried = SnapshotStore(parent_dir / "fs"), KeptFiles(parent_dir, own=False)
    with _staging(Stage(scratch / "work", workdir, scratch)) as stage:
        stage.folder.mkdir()
        if tree:
            snapshots.checkout(tree, stage.folder)
        stage.git = recorded_git_facts(parent_dir)
        recorded = load_start_state(parent_dir) if project else StartState()
        if not secret_files:
            unkept = dict.fromkeys(map(os.fsdecode, recorded.dependencies), "it may hold secrets")
            recorded = replace(recorded, secrets=[], dependencies={}, left_out=recorded.left_out | unkept)
            stage.user_git.lends_keys = False
        if DETAILS in carried.sets():
            StartState.of_details(carried.paths(DETAILS)).restore_details(stage.folder)
        if dependencies:
            _copy_setup(stage, dependencies, with_programs=project is not None)
        if project:
            _lend_from_project(stage, project, recorded, with_dependencies=dependencies is None)
            stage.user_git.from_run(parent_dir, stage.folder)
            stage.mounts += stage.user_git.mounts()
            kept = KeptFiles(parent_dir, own=True)
            stage.repositories.restore_all(project.resolve(), recorded.repositories, snapshots, kept)
        if tree and stage.git is not None and not any(git.at == b"" for git in stage.conditions.repositories):
            gitdir = stage.blank("git")
            if EXCERPT in carried.sets():
                make_from_excerpt(gitdir, carried.each(EXCERPT), snapshots.exclude())
            else:
                make_from_snapshot(gitdir, snapshots, tree, stage.git.get("branch"))
                if stage.git.keys() & {"head", "branch"}:  # a task with no recording has no history
                    stage.warnings.append(
                        "git has one commit, made from the snapshot, in place of the recorded history"
                    )
            stage.repositories.add_made(gitdir)
        stage.repositories.hide_store(b".orca")
        stage.watch()
        return stage


@contextmanager
def stage_past(
    workdir: str, scratch: Path, *, project: Path | None, dependencies: Path | None, without: list[bytes]
) -> Iterator[Stage]:
    """An empty folder for the block to fill. It then gets the dependencies and secret files of `project`.

    `without` has the paths of packages to leave out of those dependencies.
    """
    with _staging(Stage(scratch / "work", workdir, scratch)) as stage:
        stage.folder.mkdir()
        yield stage
        if dependencies:
            _copy_setup(stage, dependencies, with_programs=project is not None)
        if project:
            found = survey(project, outer_ignores(project))
            digests = {path: fingerprint(project, path) for path in found.dependencies}
            today = StartState(dependencies=digests, secrets=found.secrets)
            _lend_from_project(stage, project, today, with_dependencies=dependencies is None)
        for folder, name in map(os.path.split, without):
            with suppress(FileNotFoundError), nofollow.opened(stage.folder, folder) as parent:
                nofollow.remove(parent, name)
        made = survey(stage.folder)
        stage.conditions.empty = made.empty
        stage.conditions.note_statuses(stage.folder, made.files)
        stage.repositories.hide_store(b".orca")
        stage.watch()


def _copy_setup(stage: Stage, dependencies: Path, *, with_programs: bool) -> None:
    cached = survey(dependencies)
    for path in cached.dependencies + cached.ignored:
        nofollow.copy_path(dependencies, stage.folder, path)
    stage.programs = interpreters(dependencies, cached.dependencies) if with_programs else []


def _lend_from_project(stage: Stage, project: Path, recorded: StartState, *, with_dependencies: bool) -> None:
    """Copies of what the recording had, and snapshots do not. What has appeared since is not given."""
    recorded.restore_details(stage.folder)
    stage.conditions.left_out |= recorded.left_out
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
