"""Shares a recording's first snapshot with the next one, which then reads and stores only what changed.

The project's shared store holds hard links to the packs of the latest first snapshot. The user's cache holds
that snapshot's scan and a checksum of each pack, so a damaged or planted pack is never used.
"""

import errno
import fcntl
import marshal
import os
import zlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from orca.base.dirs import cache_dir
from orca.workspace import nofollow
from orca.workspace.scan import ScannedFolder
from orca.workspace.scratch import remove_tree
from orca.workspace.store.objects import StoreError
from orca.workspace.store.packs import Pack
from orca.workspace.store.reader import ObjectReader
from orca.workspace.store.shared import caches_of, load_cache, save_cache, shared_folder
from orca.workspace.store.writer import link_pack, share_identical

_SCAN, _PACKS = "scan", "objects/pack"


class Earlier(NamedTuple):
    """An earlier snapshot: its scan, its store, and those of the store's packs that may be used."""

    scan: ScannedFolder
    objects: ObjectReader
    packs: list[Pack]


def purge_cache(folder: Path | None = None) -> None:
    """Forget the cached file names of one project, or of all. It is safe while others record."""
    try:
        remove_tree(caches_of(folder) if folder else cache_dir() / "snapshots")
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:  # A running recording has just cached its own names.
            raise


def load(folder: Path) -> Earlier | None:
    """The latest first snapshot of this project, less the files whose packs are gone or damaged."""
    with suppress(OSError, StoreError):
        if saved := load_cache(folder, _SCAN):
            checksums, flat = saved
            objects = ObjectReader(shared_folder(folder))
            packs = [pack for pack in objects.packs() if checksums.get(pack.name) == _checksum(pack)]
            return Earlier(_unflatten(flat, {oid for pack in packs for oid in pack.offsets}), objects, packs)
    return None


def save(folder: Path, scan: ScannedFolder, store: ObjectReader) -> None:
    """Share this scan and the packs of `store` in place of the last, unless another recording is doing so."""
    with suppress(OSError, StoreError):
        shared, root = shared_folder(folder, _PACKS, create=True), shared_folder(folder)
        with nofollow.opened(shared) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            share_identical(root, store.root)
            packs = store.packs()
            if all(link_pack(store.root, root, pack.name) for pack in packs):
                checksums = {pack.name: _checksum(pack) for pack in packs}
                for name in nofollow.listing(lock):
                    if os.path.splitext(name)[0] not in checksums:
                        nofollow.remove(lock, name)
                save_cache(folder, _SCAN, (checksums, _flatten(scan)))


def shared_packs(folder: Path) -> list[Path]:
    """The pack and index files in a project's shared store."""
    with suppress(OSError):
        return sorted(shared_folder(folder, _PACKS).iterdir())
    return []


def drop_unused_packs(folder: Path) -> None:
    """Remove the shared packs that no run links to any more."""
    for path in shared_packs(folder):
        with suppress(FileNotFoundError):
            if path.lstat().st_nlink == 1:
                path.unlink()


def _checksum(pack: Pack) -> tuple[int, int]:
    return zlib.crc32(pack.data), zlib.crc32(marshal.dumps(pack.offsets, 2))


def _flatten(folder: ScannedFolder) -> tuple[Any, ...]:
    inner = {name: _flatten(each) for name, each in folder.folders.items()}
    return folder.files, folder.stamps, folder.leaves, inner, folder.tree, folder.own_bytes


def _unflatten(flat: tuple[Any, ...], held: Container[bytes]) -> ScannedFolder:
    files, stamps, leaves, inner, tree, own_bytes = flat
    if lost := {name for name, (_, oid) in leaves.items() if oid not in held}:
        stamps = [() if name in lost else stamp for name, stamp in zip(files, stamps, strict=True)]
    folders = {name: _unflatten(each, held) for name, each in inner.items()}
    tree = tree if tree in held else None
    return ScannedFolder(
        files=files, stamps=stamps, leaves=leaves, folders=folders, tree=tree, own_bytes=own_bytes
    )
