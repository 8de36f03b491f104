"""Scrub the files that a run keeps besides its snapshots, such as dependencies and ignored files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.share.eraser import Eraser
from orca.share.scrub_files import Action
from orca.workspace.history import HISTORY, history_holds
from orca.workspace.ignored.start_state import START
from orca.workspace.kept.sets import KeptFiles, link_carried, write_index
from orca.workspace.kept.upkeep import SetScrubber
from orca.workspace.store.objects import StoreError


class KeptScrub:
    """Looks for `texts` only. Packages are full of example keys, so the detectors are not used to search."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._eraser = Eraser(texts, detectors=False)
        self._scrubber = SetScrubber(self._eraser.holds)
        self._histories: dict[str, bool] = {}

    def search(self, run_dir: Path) -> list[str]:
        """The kept files of a run that hold a text. Raises `StoreError` if they cannot all be read."""
        kept = KeptFiles(run_dir, own=True)  # Searching gives the run nothing, so its owner does not matter.
        if not (self._eraser.literals and (sets := kept.sets())):
            return []
        with kept.opened() as folders:
            files = (top for name, top in sets.items() if not name.startswith(HISTORY))
            found = list(self._scrubber.search(folders, files))
        return found + [f"git history ({name})" for name in self._histories_holding(kept)]

    def _histories_holding(self, kept: KeptFiles) -> list[str]:
        names = (name for name in kept.sets() if name.startswith(HISTORY))
        return [name for name in names if self._holds(kept, name)]

    def _holds(self, kept: KeptFiles, name: str) -> bool:
        if (top := kept.sets()[name]) not in self._histories:
            self._histories[top] = history_holds(kept, name, self._eraser.holds)
        return self._histories[top]

    def carry_over(
        self, run_dir: Path, folder: Path, eraser: Eraser, action: Action, *, own: bool
    ) -> tuple[list[str], list[str]]:
        """Give the new run folder `folder` its sets. Returns the files that held a text, and still do."""
        old = KeptFiles(run_dir, own=True)
        if action == "drop":
            with suppress(StoreError):  # Damaged sets can still be deleted.
                return self.search(run_dir), []
            return [], []
        try:
            sets, found = old.sets(), self.search(run_dir)
            if old.is_carried:
                link_carried(run_dir, folder)
            left = found
            if found and action == "rewrite" and (own or old.is_carried):
                new = KeptFiles(folder, own=False) if old.is_carried else old
                for name in self._histories_holding(old):  # Rewritten, its commits would have other ids.
                    del sets[name]
                with new.opened() as folders:
                    if START in sets and any(self._scrubber.search(folders, [sets[START]])):
                        del sets[START]  # A placeholder would corrupt git's index.
                    for name in [name for name in sets if not name.startswith(HISTORY)]:
                        sets[name] = self._scrubber.rewrite(folders, sets[name], eraser.redactor.binary)
                    folders.chunks.flush()
                    left = list(self._scrubber.search(folders, sets.values()))
                    if old.is_carried:
                        folders.chunks.retain(folders.reachable(sets.values()))
            elif found and action == "rewrite":
                sets, left = {}, []  # A stranger's run cannot have them, and must not write to the store.
        except StoreError as error:
            message = f"the kept files cannot be searched: {error.problem}"
            raise OrcaError(message, "nothing was changed; --drop-fs deletes them") from error
        if sets:
            write_index(folder, sets)
        return found, left
