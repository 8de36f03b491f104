"""Keeps the dependencies and ignored files that a run starts with, and tells what it changed."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orca.base.errors import OrcaError
from orca.workspace.exclusions import holds_secret
from orca.workspace.ignored.opens import OpenWatch
from orca.workspace.ignored.start_state import StartState
from orca.workspace.ignored.survey import Survey
from orca.workspace.kept.listing import Lister, Listing, changes
from orca.workspace.kept.sets import OVER_BUDGET, KeptFiles
from orca.workspace.store.objects import MIB

DEPENDENCIES, IGNORED, SECRET = "dependencies", "ignored", "secret"
_WATCHED_BYTES = 16_384 * MIB


class IgnoredChange(NamedTuple):
    """A file outside the snapshots that was added, modified or deleted. `kind` is one of the three above."""

    kind: str
    path: str
    status: str


class IgnoredFiles:
    """All of a folder that its snapshots lack. `found` is its survey; `snapshot` has the other paths."""

    def __init__(self, folder: Path, found: Survey, snapshot: Container[bytes]) -> None:
        self._folder = folder
        self._paths = _by_kind(found, snapshot)
        self._start: dict[str, Listing] = {}
        self._hidden: set[bytes] = set()
        self.unwatched: set[bytes] = set()
        """The paths that are too large to be listed, so that changes in them go unseen."""

    def keep(self, kept: KeptFiles, state: StartState, budget: int) -> int:
        """Keep the dependencies, and then the ignored files. Returns what is left of the budget.

        `state` learns what a replay must borrow.
        """
        borrowed = []
        # The agent gets other folders in place of the dependencies that `state` lacks.
        self._hidden = set(self._paths[DEPENDENCIES]) - set(state.dependencies)
        for kind, paths in {DEPENDENCIES: list(state.dependencies), IGNORED: self._paths[IGNORED]}.items():
            if not paths:
                continue
            try:
                result = kept.keep(kind, self._folder, paths, budget)
            except OrcaError as error:  # A full disk must not cost the user the recording.
                left_out = dict.fromkeys(paths, error.message)
            else:
                left_out, budget = result.left_out, budget - result.size
                state.secrets = list(dict.fromkeys([*state.secrets, *result.secrets]))
                self._start[kind] = result.listing
                self.unwatched.update(path for path in left_out if left_out[path] == OVER_BUDGET)
            borrowed += [path for path in left_out if path in state.dependencies]
            state.left_out |= {os.fsdecode(path): why for path, why in left_out.items()}
        state.dependencies = dict.fromkeys(borrowed, "")
        return budget

    def watch(self) -> None:
        """List whatever `keep` has not, so that `changes` has something to compare with."""
        for kind, paths in self._paths.items():
            if kind not in self._start:
                self._start[kind] = self._list(paths, Listing())

    def watch_opens(self) -> OpenWatch | None:
        """Start to learn which of the ignored files get opened, if there are any and the system can tell."""
        with suppress(OSError):
            if (listing := self._start[IGNORED]).files or listing.folders:
                return OpenWatch(self._folder, listing)
        return None

    def changes(self, found: Survey, snapshot: Container[bytes]) -> Iterator[IgnoredChange]:
        """What has changed since the start, given the folder's survey and snapshot as they are now."""
        for kind, paths in _by_kind(found, snapshot).items():
            now = self._list(paths, self._start[kind])
            unseen = tuple(path + b"/" for path in self.unwatched)
            for path, status in changes(self._start[kind], now):
                if path not in snapshot and not (path + b"/").startswith(unseen):
                    is_secret = kind == IGNORED and holds_secret(path, lambda: None)
                    yield IgnoredChange(SECRET if is_secret else kind, os.fsdecode(path), status)

    def _list(self, paths: list[bytes], old: Listing) -> Listing:
        lister = Lister(_WATCHED_BYTES)
        listing = lister.paths(self._folder, set(paths) - self.unwatched - self._hidden, old)
        self.unwatched.update(lister.too_large)
        return listing


def _by_kind(found: Survey, snapshot: Container[bytes]) -> dict[str, list[bytes]]:
    ignored = [*found.ignored, *(path for path in found.files if path not in snapshot)]
    return {DEPENDENCIES: found.dependencies, IGNORED: ignored, SECRET: found.secrets}
