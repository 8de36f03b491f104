"""Work out the files with which a logged conversation began, and stage them.

The best evidence wins: a file in the project that has not changed since before the conversation, then
what the log's tools showed, then the commits.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pygit2

from orca.base.errors import OrcaError
from orca.base.words import some
from orca.logs.log import Header, Step
from orca.redact.placeholder import PLACEHOLDER
from orca.revive.ending import Ending, compare_ending
from orca.workspace import nofollow
from orca.workspace.ignored.dependencies import installed_between
from orca.workspace.ignored.start_state import RecordedGit
from orca.workspace.ignored.survey import survey
from orca.workspace.repo import past
from orca.workspace.repo.gitstate import opened_repository
from orca.workspace.repo.repository import Repository, Unusable, find_repository, outer_ignores
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.stage import Stage, stage_past

Shown = Mapping[bytes, str | None]
"""The text of each file by its path in the workdir, or None where there was no file."""
_COMMIT_ID = re.compile("[0-9a-f]{7,64}")
"""A log must know the id. A name such as `stash` would give a stranger whatever is there."""


def path_in(cwd: str, path: str) -> bytes | None:
    """A path from a log, relative to its workdir. None if it lies outside, or in git's or orca's folder."""
    inside = posixpath.relpath(posixpath.join(cwd, path), cwd)
    is_safe = inside.isprintable() and not {"..", ".", ".git", ".orca"} & set(inside.lower().split("/"))
    return os.fsencode(inside) if is_safe else None


def sightings_in(step: Step, cwd: str) -> Iterator[tuple[str, bytes, str | None]]:
    """The call's id, the path and the text of each file of the workdir that a step shows unredacted."""
    for call_id, path, text in step.sightings:
        if (inside := path_in(cwd, path)) and not PLACEHOLDER.search(text or ""):
            yield call_id, inside, text


def is_as_shown(folder: Path, path: bytes, text: str | None) -> bool:
    """Agents drop carriage returns and byte order marks from what they show. A link is not followed."""
    data = nofollow.read_path(folder, path)
    if data is None or text is None:
        is_linked = os.path.realpath(folder / os.fsdecode(path)) != str(folder.resolve() / os.fsdecode(path))
        return is_linked or (data is None and text is None)
    plain = (
        each.removeprefix("\ufeff").replace("\r\n", "\n") for each in (data.decode(errors="replace"), text)
    )
    return len(set(plain)) == 1


class StartingFiles:
    """Finds the base commit when it is made. A stranger's log gets that commit's files, and nothing else."""

    def __init__(self, project: Path, header: Header, steps: Sequence[Step], *, own: bool, base: str | None):
        self._header, self._own, self._time = header, own, header.time.timestamp()
        self._end = max(step.answered or step.time for step in steps).timestamp()
        cwd = Path(os.path.realpath(header.cwd))
        self._ran_here = own and cwd.is_relative_to(project) and cwd.is_dir()
        self._folder = cwd if self._ran_here else project
        self.shown = dict(_shown_at_start(header, steps))
        self.without: list[bytes] = []
        """The packages to leave out of today's dependencies."""
        self.base: str | None = None
        self.base_from: str | None = None
        """How the base was found: `flag`, `log`, `reflog` or `date`."""
        self.doubts: list[str] = []
        self.notes: list[str] = []
        with self._git() as found:
            if found:
                self._find_base(found[1], base)
            elif base or not self._ran_here:
                message = f"the log began in {header.cwd}, and {project} is no git repository"
                raise OrcaError(message, "run orca in the project that the log is from")

    def stage(self, scratch: Path, setup: Path | None) -> Stage:
        """Put the files into a new folder. The project is only read."""
        self.doubts, self.notes = [], []
        lender = self._folder if self._own else None
        with (
            stage_past(
                self._header.cwd, scratch, project=lender, dependencies=setup, without=self.without
            ) as stage,
            self._git() as found,
        ):
            unchanged = self._copy_unchanged(stage.folder, self._moved(found)) if self._ran_here else set()
            if found and self.base:
                self._check_out(*found, stage.folder, unchanged)
            self._write_shown(stage.folder, unchanged)
            if lost := self._lost(unchanged):
                guessed = self._guess(*found, stage.folder, lost) if found and self.base and self._own else []
                self.doubts.append(
                    f"neither the log nor the project holds the uncommitted content of {some(lost)}"
                    + f"; {some(guessed)} is as it was next committed" * bool(guessed)
                )
            if self._header.uncommitted is None:
                self.notes.append(
                    "the log lists no uncommitted changes, so one that no tool showed may be missing"
                )
            if not self._ran_here:
                self.notes.append("the final files were not compared with your project's")
            if self.without:
                names = some([os.fsdecode(path) for path in self.without])
                self.notes.append(f"the start lacks {names}, installed during the conversation")
            if found and self._own and (self.base or past.is_branch_name(self._header.branch)):
                self._mount_git(stage, *found)
        return stage

    def installed_meanwhile(self) -> list[bytes]:
        """The packages in today's dependencies that date from the conversation."""
        paths = survey(self._folder, outer_ignores(self._folder)).dependencies if self._ran_here else []
        return [p for path in paths for p in installed_between(self._folder, path, self._time, self._end)]

    def ending(
        self, revived: Path, skipped: Callable[[str], bool], as_logged: Callable[[str], str]
    ) -> Ending:
        """Compare the files with which a revival ended with what the project still knows of them."""
        if not self._ran_here:
            return Ending()
        with self._git() as found:

            def is_ignored(path: bytes) -> bool:
                if skipped(name := os.fsdecode(path)):
                    return True
                return bool(
                    found
                    and name.isprintable()
                    and found[1].path_is_ignored(os.fsdecode(found[0].prefix) + name)
                )

            git = found[1] if found else None
            ending = compare_ending(
                self._folder, revived, self._end, git, is_ignored=is_ignored, as_logged=as_logged
            )
        shown = {os.fsdecode(path) for path, text in self.shown.items() if is_as_shown(revived, path, text)}
        return Ending(ending.differing, [name for name in ending.unconfirmed if name not in shown])

    @contextmanager
    def _git(self) -> Iterator[tuple[Repository, pygit2.Repository] | None]:
        try:
            with ExitStack() as stack:
                repository = find_repository(self._folder)
                yield (repository, stack.enter_context(opened_repository(repository))) if repository else None
        except Unusable as why:
            raise OrcaError(f"cannot read the project's git repository: {why}") from why

    def _find_base(self, git: pygit2.Repository, given: str | None) -> None:
        header, hint = self._header, "fetch it, or name the commit to start from with --base"
        logged = header.commit if _COMMIT_ID.fullmatch(header.commit) else ""
        if name := given or logged:
            commit, self.base_from = past.commit_named(git, name), "flag" if given else "log"
            if commit is None:
                raise OrcaError(f"the project has no commit {name[:64]}", None if given else hint)
        elif not self._ran_here:
            raise OrcaError(f"the log began in {header.cwd}, and names no commit", "name one with --base")
        elif commit := past.by_reflog(git, "HEAD", self._time):
            self.base_from = "reflog"
        else:
            branch = f"refs/heads/{header.branch}" if past.is_branch_name(header.branch) else "HEAD"
            commit = past.by_date(git, branch, self._time) or past.by_date(git, "HEAD", self._time)
            self.base_from = "date" if commit else None
        self.base = str(commit.id) if commit else None

    def _is_old(self, path: bytes) -> bool:
        """By the inode's time of change, which no program can set back."""
        with suppress(OSError):
            return os.lstat(self._folder / os.fsdecode(path)).st_ctime < self._time
        return False

    def _moved(self, found: tuple[Repository, pygit2.Repository] | None) -> Callable[[bytes], bool]:
        """Tells a committed file whose folder was moved later, which leaves the file's own time alone."""
        if not (found and self.base):
            return lambda _: False
        prefix, tree = found[0].prefix, found[1][self.base].peel(pygit2.Tree)
        ids = {e.path.removeprefix(prefix): e.oid for e in past.files_of(tree) if e.path.startswith(prefix)}
        gone: dict[bytes, set[bytes]] = {}
        for path, oid in ids.items():
            if not os.path.lexists(self._folder / os.fsdecode(path)):
                gone.setdefault(os.path.basename(path), set()).add(oid)

        def is_moved(path: bytes) -> bool:
            if path in ids or not (candidates := gone.get(os.path.basename(path))):
                return False
            if all(self._is_old(bytes(folder)) for folder in Path(os.fsdecode(path)).parents[:-1]):
                return False
            return pygit2.hash(nofollow.read_path(self._folder, path) or b"").raw in candidates

        return is_moved

    def _copy_unchanged(self, target: Path, is_moved: Callable[[bytes], bool]) -> set[bytes]:
        found = survey(self._folder, outer_ignores(self._folder))
        paths = [*found.files, *found.empty]
        for ignored in found.ignored:
            with suppress(OSError), nofollow.opened(self._folder, ignored) as folder:
                for prefix, _, names in nofollow.walk(folder, ignored + b"/"):
                    names.pop(b".git", None)
                    paths += [prefix + name for name, is_folder in names.items() if not is_folder]
        copied = set(found.secrets)  # these are lent as they are today
        for path in (path for path in paths if self._is_old(path) and not is_moved(path)):
            with suppress(FileNotFoundError, PermissionError):
                nofollow.copy_path(self._folder, target, path)
                copied.add(path)
        return copied

    def _check_out(
        self, repository: Repository, git: pygit2.Repository, target: Path, have: set[bytes]
    ) -> None:
        base = git[str(self.base)].peel(pygit2.Commit)
        for entry in past.files_of(base.tree):
            path = entry.path.removeprefix(repository.prefix)
            if entry.path.startswith(repository.prefix) and path not in have and not self._was_deleted(path):
                with suppress(FileExistsError, NotADirectoryError):  # something uncommitted is in its place
                    past.write_file(git, entry, target, path, base.commit_time)

    def _was_deleted(self, path: bytes) -> bool:
        """Whether the log says so, or the file is missing from a folder that has not changed since."""
        if "D" in (self._header.uncommitted or {}).get(os.fsdecode(path), ""):
            return True
        is_gone = self._ran_here and not os.path.lexists(self._folder / os.fsdecode(path))
        return is_gone and self._is_old(os.path.dirname(path))

    def _write_shown(self, target: Path, unchanged: set[bytes]) -> None:
        taken = []
        for path, text in self.shown.items():
            if path in unchanged or is_as_shown(target, path, text):
                continue
            folder, name = os.path.split(path)
            old = nofollow.read_path(target, path) or b""
            mode = 0o777 if old and os.access(target / os.fsdecode(path), os.X_OK) else 0o666
            with nofollow.opened(target, folder, create=True) as parent:
                nofollow.remove(parent, name)
                if text is not None:
                    text = text.replace("\n", "\r\n") if b"\r\n" in old and "\r\n" not in text else text
                    nofollow.write_path(parent, name, text.encode(errors="replace"), mode)
            taken.append(os.fsdecode(path))
        if taken:
            self.notes.append(f"the start has {some(taken)} as the log first shows, and not as committed")

    def _lost(self, unchanged: set[bytes]) -> list[str]:
        """The paths that the log lists as uncommitted, and whose content is not known."""
        return [
            name
            for name, letters in (self._header.uncommitted or {}).items()
            if "D" not in letters
            and (path := path_in(self._header.cwd, name))
            and not self._has(path, unchanged)
        ]

    def _guess(
        self, repository: Repository, git: pygit2.Repository, target: Path, lost: list[str]
    ) -> list[str]:
        """Uncommitted work is usually committed next, so that version is a better guess than the base's."""
        base, guessed = git[str(self.base)].peel(pygit2.Commit), []
        for name in lost:
            path = path_in(self._header.cwd, name)
            if path and (entry := past.next_version(git, base, repository.prefix + path)):
                with nofollow.opened(target, os.path.dirname(path), create=True) as parent:
                    nofollow.remove(parent, os.path.basename(path))
                past.write_file(git, entry, target, path, base.commit_time)
                guessed.append(name)
        return guessed

    def _has(self, path: bytes, unchanged: set[bytes]) -> bool:
        """Git lists an untracked folder by its name alone, so all that is in it must be unchanged."""
        if path in unchanged or path in self.shown:
            return True
        folder = self._folder / os.fsdecode(path)
        inside = (bytes(each.relative_to(self._folder)) for each in folder.rglob("*"))
        return self._ran_here and folder.is_dir() and self._is_old(path) and all(map(self._is_old, inside))

    def _mount_git(self, stage: Stage, repository: Repository, git: pygit2.Repository) -> None:
        header = self._header
        branch = header.branch if past.is_branch_name(header.branch) else None
        staged = {
            repository.prefix + path: nofollow.read_path(stage.folder, path)
            for name, letters in (header.uncommitted or {}).items()
            if letters[:1] in ("M", "A", "D") and (path := path_in(header.cwd, name))
        }
        base = past.commit_named(git, self.base) if self.base else None
        state = past.state_at(repository, git, base, branch, self._time, staged)
        stage.user_git.from_host(self._folder)
        stage.user_git.add(b"", repository)
        stage.mounts += stage.user_git.mounts()
        no_snapshots = SnapshotStore(stage.blank("snapshots"))
        stage.repositories.restore_all(self._folder, [RecordedGit(b"", False, state)], no_snapshots)
        facts = {"head": self.base, "branch": branch, "dirty": bool(header.uncommitted) or None}
        stage.git = {key: value for key, value in facts.items() if value is not None}


def _shown_at_start(header: Header, steps: Sequence[Step]) -> Iterator[tuple[bytes, str | None]]:
    """The first sight of each file that was uncommitted, or that came before any command could change it."""
    found = [each for step in steps for each in sightings_in(step, header.cwd)]
    sightings = {call_id: (path, text) for call_id, path, text in found}
    uncommitted = {path_in(header.cwd, name) for name in header.uncommitted or ()}
    seen, is_untouched = set(), True
    for call in (call for step in steps for call in step.calls):
        if call.id not in sightings:
            is_untouched = False
        elif (path := sightings[call.id][0]) not in seen:
            seen.add(path)
            if is_untouched or path in uncommitted:
                yield sightings[call.id]
