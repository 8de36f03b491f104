"""Write a run as a zip file, and read an untrusted one within limits. Readers raise ValueError."""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from orca.trace import files
from orca.trace.layout import MIB

MAX_FILES = 50_000
MAX_LISTING = 8 * MIB
MAX_EXPANDED = 4096 * MIB
MAX_RATIO = 100
FREE_EXPANSION = 16 * MIB  # below this, any ratio will do

_NAME = re.compile(r"(?:[\w.-]{1,100}/){0,7}[\w.-]{1,100}/?", re.ASCII)
_ENCRYPTED = 1
# Other methods cannot be made to stop at the size that the listing declares.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError)


class Archive:
    """A zip file whose listing is within the limits, and holds only regular files with plain names."""

    def __init__(self, zip: zipfile.ZipFile, size: int) -> None:
        self._zip = zip
        self._entries: dict[str, zipfile.ZipInfo] = {}
        listing = zip.infolist()
        if len(listing) > MAX_FILES:
            raise ValueError(f"it holds more than {MAX_FILES:,} files")
        allowed = min(max(FREE_EXPANSION, MAX_RATIO * size), MAX_EXPANDED)
        if (expanded := sum(entry.file_size for entry in listing)) > allowed:
            raise ValueError(f"it expands to {expanded:,} bytes, and the limit at its size is {allowed:,}")
        for entry in listing:
            _check(entry)
            if not entry.is_dir() and self._entries.setdefault(entry.filename, entry) is not entry:
                raise ValueError(f"it holds {entry.filename} twice")
        self.names = list(self._entries)

    def read(self, name: str, limit: int) -> bytes:
        """The content of a small file."""
        if self._entries[name].file_size > limit:
            raise ValueError(f"{name} is larger than {limit:,} bytes")
        return b"".join(self._pieces(name))

    def extract(self, name: str, target: Path) -> str:
        """Write a file to a new path, and return its SHA-256."""
        digest = sha256()
        with files.create(target) as file:
            for piece in self._pieces(name):
                digest.update(piece)
                files.write_all(file, piece)
        return digest.hexdigest()

    def _pieces(self, name: str) -> Iterator[bytes]:
        with self._zip.open(self._entries[name]) as member:
            while piece := member.read(MIB):  # zipfile stops at the declared size
                yield piece


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open a zip file that anyone may have made."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise ValueError("it is not a regular file")
    try:
        with _ShortReads(io.FileIO(path)) as file, zipfile.ZipFile(file) as zip:
            yield Archive(zip, os.fstat(file.fileno()).st_size)
    except _ZIP_ERRORS as error:
        raise ValueError(f"it is not a whole zip file ({str(error)[:100]})") from error


def write_archive(out: BinaryIO, members: Mapping[str, Path | bytes]) -> None:
    """Write a zip file. It holds no times and no owners, so equal content gives equal bytes."""
    with zipfile.ZipFile(out, "w") as zip:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o600) << 16
            packed = name.endswith((".zst", ".pack", ".chunks"))
            entry.compress_type = zipfile.ZIP_STORED if packed else zipfile.ZIP_DEFLATED
            entry.file_size = len(content) if isinstance(content, bytes) else content.stat().st_size
            source = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
            with source, zip.open(entry, "w") as member:
                while piece := source.read(MIB):
                    member.write(piece)


def _check(entry: zipfile.ZipInfo) -> None:
    name = entry.orig_filename
    if not _NAME.fullmatch(name) or {".", ".."} & set(name.split("/")):
        raise ValueError(f"{name[:100]!a} is not a plain path inside the run")
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise ValueError(f"{name} is a link or a special file")
    if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
        raise ValueError(f"{name} is encrypted, or compressed with something other than deflate")


class _ShortReads(io.BufferedReader):
    """Limits each read, because zipfile reads and parses the whole listing before it can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_LISTING:
            raise ValueError(f"its list of files is larger than {MAX_LISTING // MIB} MiB")
        return super().read(size)
