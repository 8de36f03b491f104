"""Caches a recording's first scan and its packs, so that the next one reads only the changed files."""

import fcntl
import hashlib
import marshal
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.base.dirs import cache_dir
from orca.workspace import nofollow
from orca.workspace.scan import ScannedFolder
from orca.workspace.scratch import remove_tree
from orca.workspace.store.objects import StoreError
from orca.workspace.store.packs import write_whole
from orca.workspace.store.reader import ObjectReader
from orca.workspace.store.writer import link_pack

_LAYOUT = b"scan 1 %d" % marshal.version


def purge_cache(folder: Path | None = None) -> None:
    """Forget the cached file contents of one project, or of all. It is safe while others record."""
    remove_tree(_location(folder) if folder else cache_dir() / "snapshots")


def load(folder: Path) -> tuple[ScannedFolder, ObjectReader] | None:
    """The cached scan and its objects, unless any part is missing or damaged."""
    root = _location(folder)
    with suppress(OSError, StoreError, ValueError):
        saved = (root / "scan").read_bytes()
        if saved[:4] == _checksum(saved[4:]):
            checksums, flat = marshal.loads(saved[4:])
            objects = ObjectReader(root)
            if checksums == _checksums(objects):
                return _unflatten(flat), objects
    return None


def save(folder: Path, scan: ScannedFolder, store: Path) -> None:
    """Replace the cache with this scan and the packs of `store`, unless another recording is doing so."""
    root = _location(folder)
    packs = root / "objects" / "pack"
    with suppress(OSError, StoreError):
        for each in (root.parent, root, packs.parent, packs):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        with nofollow.opened(root) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _mirror_packs(store, root)
            saved = marshal.dumps((_checksums(ObjectReader(root)), _flatten(scan)))
            write_whole(root / "scan", _checksum(saved), saved)


def _mirror_packs(store: Path, root: Path) -> None:
    source, target = store / "objects" / "pack", root / "objects" / "pack"
    (root / "scan").unlink(missing_ok=True)
    for stale in target.iterdir():
        stale.unlink()
    for index in source.glob("*.idx"):
        if not link_pack(store, root, os.fsencode(index.stem)):
            for path in (index.with_suffix(".pack"), index):
                shutil.copy(path, target)


def _location(folder: Path) -> Path:
    return cache_dir() / "snapshots" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:24]


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(_LAYOUT)).to_bytes(4)


def _checksums(objects: ObjectReader) -> dict[bytes, tuple[int, int]]:
    """Checksum the packs. They are hard links shared with old runs, whose damage must not spread."""
    return {
        pack.name: (zlib.crc32(pack.data), zlib.crc32(marshal.dumps(pack.offsets, 2)))
        for pack in objects.packs()
    }


def _flatten(folder: ScannedFolder) -> tuple[Any, ...]:
    inner = {name: _flatten(each) for name, each in folder.folders.items()}
    return folder.files, folder.stamps, folder.leaves, inner, folder.tree, folder.own_bytes


def _unflatten(flat: tuple[Any, ...]) -> ScannedFolder:
    files, stamps, leaves, inner, tree, own_bytes = flat
    folders = {name: _unflatten(each) for name, each in inner.items()}
    return ScannedFolder(
        files=files, stamps=stamps, leaves=leaves, folders=folders, tree=tree, own_bytes=own_bytes
    )
