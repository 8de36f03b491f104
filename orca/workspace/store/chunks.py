"""A content-addressed store of compressed chunks, and the cutting of files into chunks.

Chunks are appended to segment files, which never change once they have their name. A segment holds zstd
frames, then the SHA-256 and the stored length of each, then their number. Every read checks the hash.
"""

import fcntl
import os
import re
import struct
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

from orca.workspace import nofollow
from orca.workspace.store.objects import MIB, StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SEGMENT_NAME = re.compile(r"[0-9a-f]{32}\.chunks")
MAX_CHUNK = 64 * MIB
_MAX_CHUNKS = 8_000_000
_SEGMENT_BYTES = 64 * MIB
_OPEN_SEGMENTS = 32
_RECORD = struct.Struct(">32sI")
_DRAFT = "tmp_"
_SYMBOLS = bytes(sha256(bytes([byte])).digest()[0] & 3 for byte in range(256))
_CUT_AFTER = bytes([0, 1, 3, 2, 2, 0, 3, 1])

COARSE, FINE = 8, 6
"""How many bytes decide a cut. They give chunks of about 128 KiB and 8 KiB."""


def cut(pieces: Iterable[bytes], window: int = COARSE) -> Iterator[bytes]:
    """Cut a stream where its content says, so that an insertion changes only the chunks around it.

    Each byte stands for one of four symbols, and a chunk ends after a fixed run of `window` symbols. That
    does the work of a rolling hash with `translate` and `find`, which run at the speed of C.
    """
    mark, least = _CUT_AFTER[:window], 4**window
    most, data = 8 * least, b""
    for piece in pieces:
        data += piece
        if len(data) <= least:
            continue
        symbols, start = data.translate(_SYMBOLS), 0
        while (found := symbols.find(mark, start + least, start + most)) >= 0 or start + most <= len(data):
            end = found + window if found >= 0 else start + most
            yield data[start:end]
            start = end
        data = data[start:]
    if data:
        yield data


class _Place(NamedTuple):
    segment: str
    offset: int
    length: int


class ChunkStore:
    """The chunks in one folder, which need not exist. `open_chunks` makes one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._compressor = zstd.ZstdCompressor(1)
        self._descriptors: dict[str, int] = {}
        self._draft: BinaryIO | None = None
        self._drafted: dict[str, _Place] = {}
        self._written: set[str] = set()
        self._sound: set[str] = set()

    def put(self, data: bytes) -> str:
        """Store a chunk, and return its id. A stored copy is checked first, so damage does not spread."""
        chunk = sha256(data).hexdigest()
        if chunk not in self._sound:
            if chunk not in self._places or self._find(chunk) is None:
                self._append(chunk, data)
            self._sound.add(chunk)
        return chunk

    def read(self, chunk: str) -> bytes:
        """A chunk's content. Raises `StoreError` if no sound copy is stored."""
        if chunk in self._drafted:
            self.flush()
        if (data := self._find(chunk)) is None:
            raise StoreError(f"chunk {chunk[:12]} is missing or damaged")
        return data

    def flush(self) -> None:
        """Finish the open segment, which makes its chunks visible to others."""
        if self._draft is None:
            return
        records = (_RECORD.pack(bytes.fromhex(chunk), at.length) for chunk, at in self._drafted.items())
        index = b"".join(records) + len(self._drafted).to_bytes(4)
        with self._draft as draft:
            draft.write(index)
        name = f"{sha256(index).hexdigest()[:32]}.chunks"
        os.replace(draft.name, self.folder / name)
        self._written.add(name)
        self._close_segments()  # The name may be that of a damaged segment, which this one replaces.
        for chunk, place in self._drafted.items():
            self._places.setdefault(chunk, []).insert(0, place._replace(segment=name))
        self._draft, self._drafted = None, {}

    def segments(self) -> dict[str, tuple[int, int, int]]:
        """The size, inode and modification time of each segment."""
        found = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                if SEGMENT_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    status = entry.stat()
                    found[entry.name] = (status.st_size, status.st_ino, status.st_mtime_ns)
        return found

    def stored_bytes(self) -> int:
        """The size of all segments."""
        return sum(size for size, _, _ in self.segments().values())

    def unneeded_bytes(self, needed: Collection[str]) -> int:
        """The stored size of all other chunks."""
        return sum(
            at.length for chunk, places in self._places.items() if chunk not in needed for at in places
        )

    def retain(self, needed: Collection[str]) -> None:
        """Delete all other chunks, by rewriting the segments that hold any. It needs the exclusive lock."""
        for draft in self.folder.glob(f"{_DRAFT}*"):
            draft.unlink()
        listed = {at.segment for places in self._places.values() for at in places}
        stale = {at.segment for chunk, places in self._places.items() if chunk not in needed for at in places}
        stale |= self.segments().keys() - listed
        for chunk, places in list(self._places.items()):
            is_moved = chunk in needed and any(at.segment in stale for at in places)
            if is_moved and (data := self._find(chunk)) is not None:
                self._append(chunk, data)
        self.flush()
        for name in stale - self._written:
            (self.folder / name).unlink()

    def close(self) -> None:
        """Close the files, and drop what was not flushed."""
        self._close_segments()
        if self._draft:
            Path(self._draft.name).unlink(missing_ok=True)
            with suppress(OSError):
                self._draft.close()

    @cached_property
    def _places(self) -> dict[str, list[_Place]]:
        """Where each chunk is. Two recordings that start together may each store a copy."""
        places: dict[str, list[_Place]] = {}
        for name, (size, _, _) in sorted(self.segments().items()):
            count, offset = int.from_bytes(self._pread(_Place(name, max(size - 4, 0), 4))), 0
            if (start := size - 4 - count * _RECORD.size) < 0:
                continue
            if len(places) + count > _MAX_CHUNKS:
                raise StoreError(f"it holds more than {_MAX_CHUNKS:,} chunks")
            for digest, length in _RECORD.iter_unpack(self._pread(_Place(name, start, size - 4 - start))):
                places.setdefault(digest.hex(), []).append(_Place(name, offset, min(length, 2 * MAX_CHUNK)))
                offset += length
        return places

    def _find(self, chunk: str) -> bytes | None:
        for place in self._places.get(chunk, ()):
            with suppress(zstd.ZstdError):
                data = zstd.ZstdDecompressor().decompress(self._pread(place), MAX_CHUNK)
                if sha256(data).hexdigest() == chunk:
                    return data
        return None

    def _pread(self, place: _Place) -> bytes:
        if place.segment not in self._descriptors:
            if len(self._descriptors) == _OPEN_SEGMENTS:
                self._close_segments()
            with nofollow.opened(self.folder) as folder:
                self._descriptors[place.segment] = nofollow.open_file(folder, place.segment.encode())[0]
        return os.pread(self._descriptors[place.segment], place.length, place.offset)

    def _append(self, chunk: str, data: bytes) -> None:
        if self._draft and self._draft.tell() > _SEGMENT_BYTES:
            self.flush()
        if self._draft is None:
            path = self.folder / f"{_DRAFT}{os.urandom(8).hex()}"
            self._draft = open(path, "xb", MIB, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        frame = self._compressor.compress(data, self._compressor.FLUSH_FRAME)
        self._drafted[chunk] = _Place("", self._draft.tell(), len(frame))
        self._draft.write(frame)

    def _close_segments(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


@contextmanager
def open_chunks(folder: Path, *, exclusive: bool = False) -> Iterator[ChunkStore]:
    """Lock a store and yield it. Readers and writers share the lock, and only deletion needs it alone."""
    store = ChunkStore(folder)
    lock = None
    with suppress(FileNotFoundError):
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if lock is not None:
            fcntl.flock(lock, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield store
    finally:
        store.close()
        if lock is not None:
            os.close(lock)
