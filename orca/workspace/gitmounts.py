"""Mounts a private git directory over each repository in the workdir.

The private directory has the layout of the real one, with its linked worktrees and submodules inside it,
so the `.git` files of those work unchanged in the sandbox.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from orca.base.errors import OrcaError
from orca.base.mount import Mount
from orca.workspace import nofollow
from orca.workspace.history import kept_history
from orca.workspace.ignored.start_state import RecordedGit, StartState
from orca.workspace.kept.sets import KeptFiles
from orca.workspace.repo.config import encode
from orca.workspace.repo.gitdir import find_modules, linked_worktrees, pointed_at, prefix_in
from orca.workspace.repo.gitstate import capture, capture_worktrees
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.privategit import PrivateRepository, date_index, still_held, write_git_dir
from orca.workspace.repo.repository import Repository, Unusable, find_repository, module_at, repository_at
from orca.workspace.repo.usergit import UserGit
from orca.workspace.snapshot_store import SnapshotStore

GIT_ROOT = "/run/orca-git"
"""Where a sandbox has the project's objects, and the git directories that `.git` files point at."""
MAX_REPOSITORIES = 100


class Workdir(Protocol):
    """The part of a `Stage` that is needed here."""

    folder: Path
    workdir: str
    mounts: list[Mount]
    warnings: list[str]
    conditions: StartState
    user_git: UserGit

    def cover(self, path: bytes, source: Path, *, writable: bool = False, lasting: bool = False) -> None:
        """Mount `source` at a path in the folder."""

    def blank(self, kind: str) -> Path:
        """Make an empty folder in the run's scratch folder."""

    def place(self, path: bytes, data: bytes) -> None:
        """Write a file into a scratch checkout for the length of the run."""


class GitMounts:
    """The private git directories of one run."""

    def __init__(self, stage: Workdir) -> None:
        self._stage = stage
        self._in_place = False
        self.private: list[PrivateRepository] = []
        self._inside: dict[bytes, Path] = {}
        """The sandbox's path of each git directory, by the prefix of its work tree."""

    @property
    def folders(self) -> dict[str, str]:
        """The sandbox's path of each git directory, by the prefix of its work tree. None lies in another."""
        tops = set(self._inside.values())
        return {os.fsdecode(at): str(top) for at, top in self._inside.items() if tops.isdisjoint(top.parents)}

    def add_all(self, prefixes: list[bytes], *, sandboxed: bool) -> Repository | None:
        """Record the repositories at these prefixes and mount their copies. Returns the project's own."""
        stage, own, self._in_place = self._stage, None, True
        if len(prefixes) > MAX_REPOSITORIES:
            problem = f"{stage.folder} holds more than {MAX_REPOSITORIES} git repositories"
            raise OrcaError(problem, "run orca in one of them")
        markers = {at: stage.folder / os.fsdecode(at + b".git") for at in (b"", *prefixes)}
        # A `.git` file comes after the folder that it may point into.
        for at in sorted(markers, key=lambda at: (bool(at), markers[at].is_file(), at)):
            try:
                if at not in self._inside and (repository := _locate(stage.folder, at)):
                    git = RecordedGit(
                        at, markers[at].is_file(), capture(repository), common=repository.common
                    )
                    self._add(git, repository, sandboxed)
                    own = own if at else repository
            except Unusable as why:
                if sandboxed:
                    stage.warnings.append(f"the agent gets no git repository at {markers[at].parent}: {why}")
                    self._hide(at, markers[at])
        return own

    def restore_all(
        self,
        project: Path,
        recorded: list[RecordedGit],
        snapshots: SnapshotStore,
        kept: KeptFiles | None = None,
        *,
        in_place: bool = False,
    ) -> None:
        """Mount the repositories as a run recorded them, over the objects of `project` or the `kept` ones."""
        parent = None
        for number, git in enumerate(recorded):
            where = os.fsdecode(git.at) or "the project"
            try:
                parent = parent if git.module else None
                repository, history = self._find(project, git, parent, kept, number)
                gitdir = parent.private / os.fsdecode(git.module) if parent else self._stage.blank("git")
                state, lost = still_held(git.state, history, snapshots, gitdir)
            except Unusable as why:
                self._stage.warnings.append(f"the recorded git state of {where} cannot be restored: {why}")
                continue
            if lost:
                self._stage.warnings.append(
                    f"{where} has since pruned {lost} of the recorded refs and staged files"
                )
            if in_place:
                self._stage.user_git.add(git.at, repository)
            restored = replace(git, state=state, common=history.common)
            self._mount(restored, repository, gitdir, len(self._stage.conditions.repositories))
            parent = self.private[-1]
            if in_place:
                parent.save_start()
            for at, pointer in git.pointers.items():
                if in_place:
                    self._inside[at] = pointed_at(Path(self._stage.workdir, os.fsdecode(at)), pointer)
                elif (self._stage.folder / os.fsdecode(at)).is_dir():
                    self._stage.place(at + b".git", pointer)

    @property
    def to_land(self) -> list[PrivateRepository]:
        """The repositories whose work is brought back to the user's own."""
        return self.private if self._in_place else []

    def add_made(self, gitdir: Path) -> None:
        """Mount a git directory that was made from a snapshot."""
        self._stage.cover(b".git", gitdir, writable=True)
        self._inside[b""] = Path(self._stage.workdir, ".git")
        _exclude_stores(gitdir)

    def hide_store(self, path: bytes, *, lasting: bool = False) -> None:
        """Cover a `.orca` folder with one that git neither lists, stashes nor cleans."""
        cover = self._stage.blank("hidden")
        if owners := [at for at in self._inside if path.startswith(at)]:
            # `git clean` leaves a nested repository alone, and the rest of git sees an empty folder.
            (cover / ".git").symlink_to(self._inside[max(owners, key=len)])
        else:
            (cover / ".gitignore").write_text("*\n")  # The agent may run `git init`.
        self._stage.cover(path, cover, lasting=lasting)

    def _find(
        self,
        project: Path,
        git: RecordedGit,
        parent: PrivateRepository | None,
        kept: KeptFiles | None,
        number: int,
    ) -> tuple[Repository, Repository]:
        """The project's repository, and the one that has the recorded objects. Either can stand for both."""
        today, why = None, Unusable("it is no longer a git repository")
        if git.module and not parent:
            raise why
        try:
            today = module_at(parent.host, git.module) if parent else _locate(project, git.at)
        except Unusable as error:
            why = error
        history = kept_history(kept, number, today, lambda: self._stage.blank("history")) if kept else today
        if history is None:
            raise why
        return today or history, history

    def _add(self, git: RecordedGit, repository: Repository, sandboxed: bool) -> None:
        stage = self._stage
        stage.user_git.add(git.at, repository)
        if not sandboxed:
            stage.conditions.repositories.append(git)
            return
        number = len(stage.conditions.repositories)
        inside = self._path_inside(git, number)
        git.state.files.update(capture_worktrees(repository, stage.folder, Path(stage.workdir)))
        for name, top in linked_worktrees(repository.common):
            place = Path("worktrees", os.fsdecode(name))
            if top != repository.top:
                self._link(git, top, repository.common / place, inside / place)
        self._mount(git, repository, stage.blank("git"), number)
        for module in find_modules(repository.gitdir):
            with suppress(Unusable):  # If its folder is in the project, `add_all` comes to it and warns.
                self._add_module(git, module)
        self.private[-1].save_start()
        if (kept_at := prefix_in(repository.common, stage.folder)) and b"/.git/" not in b"/" + kept_at:
            stage.cover(kept_at[:-1], stage.blank("hidden"))

    def _add_module(self, owner: RecordedGit, module: bytes) -> None:
        stage, parent = self._stage, self.private[-1]
        repository = module_at(parent.host, module)
        is_checked_out = repository.top != repository.gitdir
        at = prefix_in(repository.top, stage.folder) if is_checked_out else owner.at + b".git/" + module
        if not at or (not is_checked_out and module.startswith(b"worktrees/")):
            return
        git = RecordedGit(at, True, capture(repository), module, common=repository.common)
        stage.user_git.add(at, repository)
        if is_checked_out:
            folder = os.path.join(stage.workdir, os.fsdecode(at[:-1]))
            git.state.files[b"config"] += encode([Setting("core.worktree", folder)])
            self._link(git, repository.top, repository.gitdir, parent.inside / os.fsdecode(module))
        self._mount(git, repository, parent.private / os.fsdecode(module), len(stage.conditions.repositories))

    def _link(self, git: RecordedGit, top: Path, gitdir: Path, inside: Path) -> None:
        """Make the `.git` file in `top`, which names `gitdir` on the host, name `inside` in the sandbox."""
        stage = self._stage
        at = prefix_in(top, stage.folder)
        pointer = nofollow.read_path(stage.folder, at + b".git", 4096) if at else None
        if at and pointer and b"/.git/" not in b"/" + at and pointed_at(top, pointer).resolve() == gitdir:
            if pointed_at(Path(stage.workdir, os.fsdecode(at)), pointer) != inside:
                pointer = self._cover_pointer(at, inside)
            git.pointers[at] = pointer
            self._inside[at] = inside

    def _mount(self, git: RecordedGit, repository: Repository, gitdir: Path, number: int) -> None:
        stage, objects = self._stage, f"{GIT_ROOT}/{number}/objects"
        write_git_dir(gitdir, git.state.files, alternate=objects)
        _exclude_stores(gitdir)
        stage.mounts.append(Mount((git.common or repository.common) / "objects", objects))
        stage.mounts += stage.user_git.install(git.at, repository, gitdir, objects)
        stage.conditions.repositories.append(git)
        if self._in_place:
            date_index(gitdir, repository)
        if git.module:
            return
        inside = self._inside[git.at] = self._path_inside(git, number)
        if git.is_file:
            stage.mounts.append(Mount(gitdir, str(inside), writable=True))
            self._cover_pointer(git.at, inside)
        else:
            stage.cover(git.at + b".git", gitdir, writable=True)
        self.private.append(PrivateRepository(gitdir, inside, repository, repository.gitdir.stat().st_ino))

    def _path_inside(self, git: RecordedGit, number: int) -> Path:
        if git.is_file:
            return Path(f"{GIT_ROOT}/{number}/git")
        return Path(self._stage.workdir, os.fsdecode(git.at + b".git"))

    def _cover_pointer(self, at: bytes, inside: Path) -> bytes:
        file, pointer = self._stage.blank("pointer") / "gitdir", b"gitdir: %s\n" % os.fsencode(inside)
        file.write_bytes(pointer)
        self._stage.cover(at + b".git", file)
        return pointer

    def _hide(self, at: bytes, marker: Path) -> None:
        if os.path.lexists(marker):
            blank = self._stage.blank("hidden")
            if marker.is_file():
                blank /= "file"
                blank.touch()
            self._stage.cover(at + b".git", blank)


def _locate(project: Path, at: bytes) -> Repository | None:
    if not at:
        return find_repository(project)
    with suppress(OSError), nofollow.opened(project, at):
        return repository_at(project / os.fsdecode(at.strip(b"/")))
    return None


def _exclude_stores(gitdir: Path) -> None:
    """Git before 2.37 takes the cover of `.orca` for a nested repository, and would stage it."""
    with (gitdir / "info/exclude").open("ab") as rules:
        rules.write(b"\n.orca/\n")
