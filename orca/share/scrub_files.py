"""Scrub a run's snapshots, and update the events that refer to their objects."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from orca.base.errors import OrcaError
from orca.share.contents import copy_snapshots, has_snapshots, named_trees
from orca.share.eraser import Eraser
from orca.trace.event import Event
from orca.trace.events import FsSnapshot
from orca.trace.jsonio import Json
from orca.trace.layout import SNAPSHOTS
from orca.trace.notes import Note, SecretInSnapshot
from orca.trace.reader import Trace
from orca.workspace.snapshot_store import SnapshotStore, StoreError
from orca.workspace.transfer import rewrite_store, search_store

Action = Literal["keep", "drop", "rewrite"]


class SnapshotScrub:
    """Makes the snapshot store of the new run folder `folder`, and counts the objects that hold the text."""

    def __init__(self, trace: Trace, eraser: Eraser, action: Action, folder: Path) -> None:
        self._eraser = eraser
        self._action = action
        self._new = SnapshotStore(folder / SNAPSHOTS)
        self._noted = trace.noted_secrets(SnapshotStore(trace.dir / SNAPSHOTS).blob)
        self._ids: dict[str, str] = {}
        self.before: list[str] = []
        self.after: list[str] = []
        if has_snapshots(trace):
            try:
                self._carry_over(trace, folder)
            except StoreError as error:
                raise OrcaError(
                    error.message, "nothing was changed; --drop-fs deletes the snapshots"
                ) from error

    @property
    def secrets(self) -> list[str]:
        """The values that were redacted in the events, but not in the files."""
        return [value.decode(errors="surrogateescape") for value in self._noted.values()]

    def follow(self, event: Event, attrs: dict[str, Json]) -> dict[str, Json]:
        """An event's attributes, with the ids and offsets of the rewritten objects."""
        if self._action != "rewrite" or not isinstance(event, FsSnapshot | Note):
            return attrs
        if isinstance(event, SecretInSnapshot):
            # The file now holds the placeholder itself. The old offset would yield unrelated bytes.
            place = self._locate(event.placeholder.encode(errors="replace"), [event.blob])
            return SecretInSnapshot(placeholder=event.placeholder, **place).stored_fields()
        tree = attrs.get("tree")
        return attrs | {"tree": self._ids.get(tree, tree)} if isinstance(tree, str) else attrs

    def notes(self, placeholders: Iterable[str]) -> Iterator[dict[str, Json]]:
        """Yield a `secret_in_snapshot` note for each new placeholder, so that a replay can find its value."""
        for placeholder in placeholders:
            value = placeholder if self._action == "rewrite" else self._eraser.found[placeholder]
            if place := self._locate(value.encode(errors="replace"), self.before):
                yield SecretInSnapshot(placeholder=placeholder, **place).stored_fields()

    def _carry_over(self, trace: Trace, folder: Path) -> None:
        old = trace.dir / SNAPSHOTS
        if self._action == "drop":
            with suppress(OrcaError):  # a damaged store can still be deleted
                self.before = search_store(old, self._holds)
        elif self._action == "rewrite":
            self.before = search_store(old, self._holds)
            self._ids = rewrite_store(old, self._new.path, named_trees(trace), self._erase)
            self.after = search_store(self._new.path, self._holds)
        else:
            copy_snapshots(trace, folder)  # sheds what no search would see: an index, half a pack
            self.before = self.after = search_store(self._new.path, self._holds)

    def _erase(self, data: bytes) -> bytes:
        for placeholder, value in self._noted.items():  # as the events have it
            data = data.replace(value, placeholder.encode())
        return self._eraser.redactor.binary(data)

    def _holds(self, data: bytes) -> bool:
        return self._erase(data) != data or self._eraser.misses(data)

    def _locate(self, value: bytes, old_ids: Iterable[str]) -> dict[str, Json]:
        for blob in (self._ids.get(old, old) for old in old_ids):
            with suppress(StoreError):  # a tree, or an object that is gone
                if (offset := self._new.blob(blob).find(value)) >= 0:
                    return {"blob": blob, "offset": offset, "length": len(value)}
        return {}
