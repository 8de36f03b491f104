"""Frees what no run needs from a project's chunk store, and searches and rewrites sets for `scrub`."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orca.workspace.kept.folders import Item, StoredFolders, is_storable
from orca.workspace.kept.sets import CHUNKS, read_index
from orca.workspace.nofollow import MAX_FILE
from orca.workspace.store.chunks import open_chunks
from orca.workspace.store.objects import StoreError
from orca.workspace.store.shared import shared_folder

_OVERLAP = 1 << 16


def free_chunks(project: Path, runs: Callable[[], Iterable[Path]], *, dry_run: bool = False) -> int:
    """Delete the chunks that none of the `runs` needs, and return their size.

    `runs` is called under the store's lock, so that it includes a recording that has only just begun.
    """
    with open_chunks(shared_folder(project, CHUNKS), exclusive=True) as chunks:
        if not chunks.folder.exists():
            return 0
        tops: list[str] = []
        for run_dir in runs():
            with suppress(StoreError):  # Such a run could not be given its files anyway.
                tops += read_index(run_dir).values()
        needed = StoredFolders(chunks).reachable(tops)
        size = chunks.unneeded_bytes(needed)
        if not dry_run:
            chunks.retain(needed)
        return size


class SetScrubber:
    """Finds the kept files in whose name or content `holds` sees a text. Each content is searched once."""

    def __init__(self, holds: Callable[[bytes], bool]) -> None:
        self._holds = holds
        self._contents: dict[tuple[str, ...], bool] = {}

    def search(self, folders: StoredFolders, tops: Iterable[str]) -> Iterator[str]:
        """The paths in these sets that hold the text."""
        for top in tops:
            folders.measure(top)
            for path, item in folders.walk(top):
                if self._holds(path) or self.in_content(folders, item):
                    yield os.fsdecode(path)

    def rewrite(self, folders: StoredFolders, top: str, erase: Callable[[bytes], bytes]) -> str:
        """Store a copy of a set with the text erased. A file that is too large to rewrite is left out."""

        def change(name: bytes, path: bytes, item: Item) -> tuple[bytes, Item] | None:
            name = erase(name) if self._holds(name) else name
            if not all(map(is_storable, name.split(b"/"))):
                raise StoreError("a rewritten file name is unsafe")
            if not self.in_content(folders, item):
                return name, item
            if item.size > MAX_FILE:
                return None
            return name, folders.put_file(item.mode, item.mtime_ns, [erase(b"".join(folders.content(item)))])

        folders.measure(top)
        return folders.rebuild(top, folders, change)

    def in_content(self, folders: StoredFolders, item: Item) -> bool:
        """Whether this file's content, or this link's target, holds the text."""
        if stat.S_ISDIR(item.mode):
            return False
        if item.chunks not in self._contents:
            self._contents[item.chunks] = any(map(self._holds, _overlapping(folders.content(item))))
        return self._contents[item.chunks]


def _overlapping(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece with the end of the last before it, so that a text that spans two is found."""
    tail = b""
    for piece in pieces:
        yield (joined := tail + piece)
        tail = joined[-_OVERLAP:]
