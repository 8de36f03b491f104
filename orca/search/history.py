"""Follow a line of today's code back through git to the change that brought it in.

The host's git would run the programs that a repository's config names, so this reads with libgit2.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pygit2
from pygit2.enums import RepositoryOpenFlag

from orca.search.lines import (
    LONG,
    MAX_FILE,
    UNMISTAKABLE,
    Version,
    carried,
    changes,
    key,
    shared_block,
    split,
    weight,
)
from orca.workspace import nofollow
from orca.workspace.repo.repository import Repository

_MAX_SOURCES = 2000


class Place(NamedTuple):
    """A line in one version of a file. No `commit` means the working files. Paths start at the project."""

    commit: pygit2.Commit | None
    path: str
    at: int


class History:
    """A project's commits, with its working files as the last of them."""

    def __init__(self, project: Path, repository: Repository | None) -> None:
        self._project, self._top = project, repository.top if repository else project
        self._git = repository and pygit2.Repository(str(repository.top), RepositoryOpenFlag.NO_SEARCH)

    def birth(self, place: Place, since: float) -> Place:
        """Where the line is new, or its last place in a commit from before `since`."""
        while not is_before(place.commit, since) and (earlier := self._earlier(place)):
            place = earlier
        return place

    def lines(self, commit: pygit2.Commit | None, path: str) -> list[bytes]:
        if commit is None:
            inside = Path(path).parts[:1] not in (("..",), ("/",))
            return split(nofollow.read_path(self._project, os.fsencode(path), MAX_FILE) if inside else None)
        blob = self._blob(commit, path)
        return split(blob.data) if blob and blob.size <= MAX_FILE else []

    def version(self, commit: pygit2.Commit | None, path: str) -> Version:
        old = [self.lines(parent, path) for parent in self._parents(commit)[:1]]
        return Version(old[0] if old else [], self.lines(commit, path))

    def versions_before(self, commit: pygit2.Commit | None, path: str, since: float) -> Iterator[Version]:
        """The earlier versions of a file, back to the time `since`."""
        while (parents := self._parents(commit)) and not is_before(parents[0], since):
            commit = parents[0]
            blob = self._blob(commit, path)
            if blob and not any(self._blob(parent, path) == blob for parent in self._parents(commit)[:1]):
                yield self.version(commit, path)

    def _parents(self, commit: pygit2.Commit | None) -> list[pygit2.Commit]:
        if commit is not None:
            return commit.parents
        return [self._git.head.peel(pygit2.Commit)] if self._git and not self._git.head_is_unborn else []

    def _blob(self, commit: pygit2.Commit, path: str) -> pygit2.Blob | None:
        with suppress(KeyError):
            if isinstance(
                found := commit.tree[os.path.relpath(self._project / path, self._top)], pygit2.Blob
            ):
                return found
        return None

    def _earlier(self, place: Place) -> Place | None:
        commit, path, index = place
        parents, blob = self._parents(commit), self._blob(commit, path) if commit else None
        for parent in parents:
            if blob and self._blob(parent, path) == blob:
                return Place(parent, path, index)
        new = self.lines(commit, path)
        for parent in parents:
            if (at := carried(self.lines(parent, path), new, index)) is not None:
                return Place(parent, path, at)
        return self._moved_from(parents[0], place, new) if parents else None

    def _moved_from(self, parent: pygit2.Commit, place: Place, new: list[bytes]) -> Place | None:
        """The line among those that the same change removed, from this file or another."""
        keys, best, found = list(map(key, new)), 0, None
        for path in islice(self._shrunk(parent, place.commit), _MAX_SOURCES):
            old = self.lines(parent, path)
            if new[place.at].split() not in map(bytes.split, old):
                continue
            gone = [0] * len(old)
            for at in (at for change in changes(old, self.lines(place.commit, path)) for at in change.old):
                gone[at] = key(old[at])
            if gone == keys:
                return Place(parent, path, place.at)
            for at in (at for at, each in enumerate(gone) if each == keys[place.at]):
                size = weight(*shared_block(gone, at, keys, place.at))
                if size > best and size >= (LONG if path == place.path else UNMISTAKABLE):
                    best, found = size, Place(parent, path, at)
        return found

    def _shrunk(self, parent: pygit2.Commit, commit: pygit2.Commit | None) -> Iterator[str]:
        """The files that may have lost lines."""
        assert self._git
        if commit is None:
            paths = list(self._git.status(untracked_files="no"))
        else:
            deltas = parent.tree.diff_to_tree(commit.tree).deltas
            paths = [delta.old_file.path for delta in deltas if delta.status_char() != "A"]
        return (os.path.relpath(self._top / path, self._project) for path in paths)


def is_before(commit: pygit2.Commit | None, time: float) -> bool:
    """Git counts whole seconds."""
    return commit is not None and commit.commit_time < int(time)
