"""Keep named sets of files for a run, and give them back.

    kept = KeptFiles(run_dir, own=True)
    kept.keep("program", folder)             # a whole folder, or some paths below it
    kept.keep_data("edit-3", {b"a.py": b""})  # files that are in memory
    kept.restore("program", scratch)
    kept.read("edit-3")

The run's `kept.json` names its sets. Their content is in the project's shared store, or in the run's own
`kept/` folder if it came in a bundle. A replay or fork inherits its parent's sets, `gc` frees what no run
names, and `scrub` searches and rewrites every set.
"""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orca.base.dirs import write_private
from orca.base.options import DEFAULT_KEEP_LIMIT
from orca.workspace import nofollow
from orca.workspace.kept.folders import Item, StoredFolders
from orca.workspace.kept.keeper import Keeper
from orca.workspace.kept.listing import Lister, Listing
from orca.workspace.store.chunks import FINE, SEGMENT_NAME, open_chunks
from orca.workspace.store.objects import MIB, StoreError
from orca.workspace.store.shared import load_cache, save_cache, shared_folder

INDEX, CARRIED = "kept.json", "kept"
CHUNKS = "chunks"
DETAILS, EXCERPT, LACKING = "details", "excerpt", "lacking"
"""Only a complete bundle has these sets: the snapshot's modes and times, git's part, and what it lacks."""
OVER_BUDGET = "over --keep-limit"


@dataclass(frozen=True)
class KeepResult:
    """What `keep` did. `size` is the part of the budget that it used."""

    size: int
    left_out: dict[bytes, str]
    secrets: list[bytes]
    """The secret files that it met, and did not store."""
    listing: Listing


class KeptFiles:
    """The sets of one run. Unless the run is the user's `own`, it is never answered from the shared store."""

    def __init__(self, run_dir: Path, *, own: bool) -> None:
        self.run_dir = run_dir
        self.project = run_dir.parent.parent.parent
        self.is_carried = os.path.lexists(run_dir / CARRIED)
        self._is_shared = own and not self.is_carried

    def sets(self) -> dict[str, str]:
        """The sets that this run can have: the id of each one's top folder, by name."""
        return read_index(self.run_dir) if self._is_shared or self.is_carried else {}

    def keep(
        self, name: str, folder: Path, paths: Iterable[bytes] | None = None, budget: int = DEFAULT_KEEP_LIMIT
    ) -> KeepResult:
        """Keep these paths below `folder`, or all of it, with modes and times, as the set `name`.

        Each path is kept whole or not at all, the smallest first, up to `budget` bytes. No link is followed.
        Secret files, `.git` and `.orca` are left out. Only files that changed since the last time are read.
        """
        cache = hashlib.sha256(os.fsencode(f"{name}\0{folder}")).hexdigest()[:24]
        with nofollow.explained(f"keep the files of {folder}"), self.opened(create=True) as folders:
            segments, flat = load_cache(self.project, cache) or ({}, ())
            is_valid = flat and segments.items() <= folders.chunks.segments().items()
            old = Listing.unflatten(flat) if is_valid else Listing()
            lister, keeper = Lister(budget), Keeper(folders, time.time_ns())
            new = lister.paths(folder, os.listdir(bytes(folder)) if paths is None else paths, old)
            is_new = not new.stored
            with nofollow.opened(folder) as root:
                top = keeper.folder(root, new, old)
            left_out = dict.fromkeys(sorted(lister.too_large), OVER_BUDGET) | keeper.unreadable
            self._add(name, top, folders)
            if is_new:
                save_cache(self.project, cache, (folders.chunks.segments(), new.flatten(keeper.doubtful)))
        return KeepResult(lister.size, left_out, list(new.secret_paths()), new)

    def keep_data(self, name: str, files: Mapping[bytes, bytes]) -> None:
        """Keep these contents, by relative path, as the set `name`. Similar contents share most chunks."""
        with nofollow.explained("keep the run's files"), self.opened(create=True) as folders:
            items = {path: folders.put_file(stat.S_IFREG | 0o644, 0, [files[path]], FINE) for path in files}
            self._add(name, folders.put_folder(items), folders)

    def restore(self, name: str, target: Path, skipped: Container[bytes] = ()) -> None:
        """Write new copies of a set's files into `target`, less the `skipped` ones of the kept paths.

        A file that is there already stays. Raises `StoreError` if the set is missing or damaged.
        """
        with nofollow.explained("restore the kept files"), self.opened() as folders:
            target.mkdir(parents=True, exist_ok=True)
            with nofollow.opened(target) as root:
                folders.restore(self._measured(name, folders), root, skipped)

    def read(self, name: str) -> dict[bytes, bytes]:
        """The content of each regular file of a small set, by path. Raises as `restore` does."""
        with nofollow.explained("read the kept files"), self.opened() as folders:
            found = folders.walk(self._measured(name, folders))
            return {path: b"".join(folders.content(item)) for path, item in found if stat.S_ISREG(item.mode)}

    def each(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        """As `read`, but one file at a time, and none that is larger than a snapshot allows."""
        with nofollow.explained("read the kept files"), self.opened() as folders:
            for path, item in folders.walk(self._measured(name, folders)):
                if item.size > nofollow.MAX_FILE:
                    raise StoreError("a kept file is too large to be read whole")
                if stat.S_ISREG(item.mode):
                    yield path, b"".join(folders.content(item))

    def paths(self, name: str) -> dict[bytes, Item]:
        """The paths that were given to `keep`, and were kept. Raises as `restore` does."""
        with nofollow.explained("read the kept files"), self.opened() as folders:
            return folders.items(self._measured(name, folders))

    def inherit(self, parent: "KeptFiles") -> None:
        """Give this new run the sets of the run that it replays, besides any that it has kept already."""
        # If the parent's list is damaged, restoring from it has said so.
        with suppress(StoreError), nofollow.explained("write the trace"):
            if sets := parent.sets():
                if parent.is_carried:
                    link_carried(parent.run_dir, self.run_dir)
                write_index(self.run_dir, sets | read_index(self.run_dir))

    @contextmanager
    def opened(self, *, create: bool = False) -> Iterator[StoredFolders]:
        """The store that holds this run's sets. Nothing is deleted from it while it is open."""
        folder = self.run_dir / CARRIED
        if self._is_shared:
            folder = shared_folder(self.project, CHUNKS, create=create)
        elif create:
            folder.mkdir(0o700, exist_ok=True)
            self.is_carried = True
        with open_chunks(folder) as chunks:
            yield StoredFolders(chunks)

    def _add(self, name: str, top: str, folders: StoredFolders) -> None:
        """Name a set while the store is still open, so that `gc` never sees its chunks as unneeded."""
        folders.chunks.flush()
        write_index(self.run_dir, read_index(self.run_dir) | {name: top})

    def _measured(self, name: str, folders: StoredFolders) -> str:
        if (top := self.sets().get(name)) is None:
            raise StoreError(f"the run has kept no {name}")
        if not self._is_shared:
            folders.refuse_bombs([top])
        return top


def read_index(run_dir: Path) -> dict[str, str]:
    """The sets that a run's folder names."""
    try:
        with nofollow.opened(run_dir) as folder:
            named = json.loads(nofollow.read_file(folder, INDEX.encode(), 16 * MIB)[0])
        return {name: str(top) for name, top in named.items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise StoreError(f"{INDEX} of {run_dir.name} is damaged") from error


def write_index(run_dir: Path, sets: dict[str, str]) -> None:
    """Replace the list of a run's sets."""
    write_private(run_dir / INDEX, json.dumps(sets).encode())


def link_carried(source: Path, target: Path) -> None:
    """Give the run folder `target` the chunks that `source` carries, by hard links if possible."""
    (target / CARRIED).mkdir(0o700, exist_ok=True)
    with nofollow.opened(source, CARRIED.encode()) as folder:
        for name in filter(SEGMENT_NAME.fullmatch, os.listdir(folder)):
            try:
                os.link(name, target / CARRIED / name, src_dir_fd=folder, follow_symlinks=False)
            except OSError:
                with (
                    open(nofollow.open_file(folder, name.encode())[0], "rb") as old,
                    nofollow.opened(target, CARRIED.encode()) as copies,
                    open(nofollow.create_file(copies, name.encode(), 0o600), "wb") as new,
                ):
                    shutil.copyfileobj(old, new)
