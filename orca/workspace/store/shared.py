"""Where a project's runs share their content, and where orca caches what it last saw of a folder.

The shared store is `.orca/store`. A clone can bring one along, so nothing in it is believed unchecked.
The caches are in the user's own cache folder, and are trusted.
"""

import hashlib
import marshal
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.base.dirs import cache_dir, write_private
from orca.workspace import nofollow

_LAYOUT = b"cache 2 %d" % marshal.version


def shared_folder(project: Path, part: str = "", *, create: bool = False) -> Path:
    """A folder of the project's shared store. Raises `OSError` if the way to it passes through a link."""
    path = project
    for name in filter(None, (".orca", "store", *part.split("/"))):
        path /= name
        if create:
            with suppress(FileExistsError):
                path.mkdir(0o700)
                if name == "store":
                    nofollow.write_path(path, b".gitignore", b"*\n")
        with suppress(FileNotFoundError):
            os.close(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
    return path


def caches_of(project: Path) -> Path:
    """The folder of a project's caches. They hold file names and hashes, but no content."""
    return cache_dir() / "snapshots" / hashlib.sha256(os.fsencode(project.resolve())).hexdigest()[:24]


def load_cache(project: Path, name: str) -> Any:
    """What `save_cache` saved, or None if it is missing or damaged."""
    with suppress(OSError):
        saved = (caches_of(project) / name).read_bytes()
        if saved[:4] == _checksum(saved[4:]):
            return marshal.loads(saved[4:])
    return None


def save_cache(project: Path, name: str, value: Any) -> None:
    """Cache a value made of built-in types, if the disk allows it."""
    saved = marshal.dumps(value)
    with suppress(OSError):
        write_private(caches_of(project) / name, _checksum(saved) + saved)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(_LAYOUT)).to_bytes(4)
