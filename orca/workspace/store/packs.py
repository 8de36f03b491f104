"""Git's pack files and their version 2 indexes."""

import hashlib
import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from io import BufferedIOBase, BufferedRandom, BytesIO
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from orca.workspace import nofollow
from orca.workspace.nofollow import MAX_FILE
from orca.workspace.store.delta import decode_offset, decode_size, encode_offset, encode_size
from orca.workspace.store.objects import MIB, Kind, StoreError

KINDS: dict[int, Kind] = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
_CODES = {kind: code for code, kind in KINDS.items()}
_OFFSET_DELTA, _ID_DELTA = 6, 7
_INDEX_MAGIC = b"\xfftOc\0\0\0\2"
_IDS_START = len(_INDEX_MAGIC) + 256 * 4
_HEADER, _TRAILER = 12, 20
_LARGE = 1 << 31


class Header(NamedTuple):
    """What precedes an entry's compressed bytes. A delta has a `base` offset in place of a `kind`."""

    kind: Kind | None
    size: int
    base: int
    start: int


class Pack:
    """An untrusted pack. It stays readable after its files are unlinked."""

    def __init__(self, folder: int, name: bytes, room: int) -> None:
        """Open `name`.idx and `name`.pack, which may hold up to `room` objects."""
        self.name = name
        self.offsets = _parse_index(nofollow.read_file(folder, name + b".idx", 128 * MIB)[0], room)
        descriptor, status = nofollow.open_file(folder, name + b".pack")
        try:
            if status.st_size < _HEADER + _TRAILER:
                raise StoreError("a pack is cut short")
            # A mapping holds a descriptor open, and a store may have hundreds of small packs.
            self.data: bytes | mmap.mmap = (
                os.pread(descriptor, status.st_size, 0)
                if status.st_size < MIB
                else mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
            )
        finally:
            os.close(descriptor)

    def header(self, offset: int, max_size: int = MAX_FILE) -> Header:
        """The header of the entry at `offset`."""
        if not _HEADER <= offset < len(self.data) - _TRAILER:
            raise StoreError("an object lies outside its pack")
        head = self.data[offset : offset + 32]
        code, size, used = head[0] >> 4 & 7, head[0] & 15, 1
        if head[0] & 0x80:
            high, used = decode_size(head, 1)
            size |= high << 4
        if size > max_size:
            raise StoreError(f"an object is larger than {max_size // MIB} MiB")
        if code in KINDS:
            return Header(KINDS[code], size, 0, offset + used)
        if code == _OFFSET_DELTA:
            distance, used = decode_offset(head, used)
            return Header(None, size, offset - distance, offset + used)
        if code == _ID_DELTA:
            return Header(None, size, self.offsets.get(head[used : used + 20], 0), offset + used + 20)
        raise StoreError("a pack is malformed")

    def inflate(self, header: Header, limit: int = MAX_FILE) -> bytes:
        """An entry's bytes, or the first `limit` of them."""
        wanted = min(header.size, limit)
        # A real deflate stream never needs more input than this. A longer one is a denial of service.
        return _inflate(self.pieces(header.start, header.start + wanted + wanted // 4 + 512), wanted)

    def pieces(self, start: int, end: int) -> Iterator[bytes]:
        """A stretch of the pack, a little at a time, so that a large one is never in memory whole."""
        for at in range(start, min(end, len(self.data)), MIB):
            if at > start and isinstance(self.data, mmap.mmap):
                self.data.madvise(mmap.MADV_DONTNEED)
            yield self.data[at : min(at + MIB, end)]

    def entries(self) -> Iterator[tuple[bytes, int, int]]:
        """The id, start and end of each entry, in order."""
        order = sorted(self.offsets, key=self.offsets.__getitem__)
        bounds = [*map(self.offsets.__getitem__, order), len(self.data) - _TRAILER]
        return zip(order, bounds, bounds[1:], strict=False)


def inflate(packed: bytes, limit: int) -> bytes:
    """At most `limit` bytes of a zlib stream."""
    return _inflate([packed], limit)


def _inflate(pieces: Iterable[bytes], limit: int) -> bytes:
    inflater, out = zlib.decompressobj(), BytesIO()  # whose value is taken without a copy
    try:
        for piece in pieces:
            while (room := min(limit - out.tell(), MIB)) and out.write(inflater.decompress(piece, room)):
                piece = inflater.unconsumed_tail
            if inflater.eof or not room:
                break
        return out.getvalue()
    except zlib.error as error:
        raise StoreError("an object does not decompress") from error


def _parse_index(index: bytes, room: int) -> dict[bytes, int]:
    count = int.from_bytes(index[_IDS_START - 4 : _IDS_START])
    small, large = _IDS_START + 24 * count, _IDS_START + 28 * count
    if not index.startswith(_INDEX_MAGIC) or len(index) < large + 2 * _TRAILER:
        raise StoreError("a pack's index is malformed")
    if count > room:
        raise StoreError("it holds too many objects")
    offsets = [
        value if value < _LARGE else int.from_bytes(index[(at := large + 8 * (value - _LARGE)) : at + 8])
        for value in struct.unpack_from(f">{count}I", index, small)
    ]
    ids = [index[at : at + 20] for at in range(_IDS_START, _IDS_START + 20 * count, 20)]
    return dict(zip(ids, offsets, strict=True))


class PackBuilder:
    """A pack that grows in memory and can be written out more than once."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.entries: dict[bytes, tuple[int, int]] = {}
        """Each object's offset and checksum."""

    def add(self, oid: bytes, kind: Kind, data: bytes) -> None:
        """Add a whole object."""
        self.add_raw(
            oid, _encode_entry(kind, len(data), (data[at : at + MIB] for at in range(0, len(data), MIB)))
        )

    def add_delta(self, oid: bytes, base: bytes, delta: bytes) -> None:
        """Add an object as a delta against `base`, which this pack holds."""
        distance = _HEADER + len(self.body) - self.entries[base][0]
        header = _entry_header(_OFFSET_DELTA, len(delta)) + encode_offset(distance)
        self.add_raw(oid, [header, zlib.compress(delta, 1)])

    def add_raw(self, oid: bytes, pieces: Iterable[bytes]) -> None:
        """Add an entry that is already encoded."""
        offset, checksum = _HEADER + len(self.body), 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
            self.body += piece
        self.entries[oid] = (offset, checksum)

    def write(self, folder: Path) -> bytes:
        """Write the pack and then its index, which makes it visible. Returns their name."""
        head = b"PACK" + struct.pack(">II", 2, len(self.entries))
        digest = hashlib.sha1(head)
        digest.update(self.body)
        name = f"pack-{digest.hexdigest()}"
        write_whole(folder / f"{name}.pack", head, self.body, digest.digest())
        write_whole(folder / f"{name}.idx", _encode_index(self.entries, digest.digest()))
        return name.encode()


class PackFile:
    """A pack that is streamed to a temporary file in `folder`, for objects of any size."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"tmp_pack_{os.urandom(8).hex()}"
        self._file: BufferedRandom | None = None
        self._entries: dict[bytes, tuple[int, int]] = {}

    def add(self, oid: bytes, kind: Kind, size: int, chunks: Iterable[bytes]) -> None:
        """Add a whole object. If `chunks` raises, the pack stays as it was."""
        if self._file is None:
            self._path.parent.mkdir(exist_ok=True)
            self._file = self._path.open("x+b")
            self._file.write(bytes(_HEADER))
        start, checksum = self._file.tell(), 0
        try:
            for piece in _encode_entry(kind, size, chunks):
                checksum = zlib.crc32(piece, checksum)
                self._file.write(piece)
        except StoreError:
            self._file.truncate(self._file.seek(start))
            raise
        self._entries[oid] = (start, checksum)

    def publish(self, *, promisor: bool = False) -> None:
        """Sync the pack and make it visible to git. `promisor` marks it as fetched by a partial clone."""
        if self._file is None or not self._entries:
            return
        self._file.seek(0)
        self._file.write(b"PACK" + struct.pack(">II", 2, len(self._entries)))
        self._file.seek(0)
        digest = hashlib.file_digest(self._file, "sha1").digest()
        self._file.write(digest)
        self._publish(self._file, digest, ".pack")
        if promisor:
            self._path.with_name(f"pack-{digest.hex()}.promisor").touch()
        with self._path.open("xb") as index:
            index.write(_encode_index(self._entries, digest))
            self._publish(index, digest, ".idx")

    def close(self) -> None:
        """Remove whatever was not published."""
        self._path.unlink(missing_ok=True)
        if self._file:
            self._file.close()

    def _publish(self, file: BufferedIOBase, digest: bytes, suffix: str) -> None:
        file.flush()
        os.fsync(file.fileno())
        self._path.replace(self._path.with_name(f"pack-{digest.hex()}{suffix}"))


def _encode_entry(kind: Kind, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    deflater = zlib.compressobj(1)
    yield _entry_header(_CODES[kind], size)
    yield from map(deflater.compress, chunks)
    yield deflater.flush()


def _encode_index(entries: Mapping[bytes, tuple[int, int]], pack_digest: bytes) -> bytes:
    ids = sorted(entries)
    counts = [0] * 256
    checksums, small, large = [], [], list[int]()
    for oid in ids:
        offset, checksum = entries[oid]
        counts[oid[0]] += 1
        checksums.append(checksum)
        small.append(offset if offset < _LARGE else _LARGE + len(large))
        if offset >= _LARGE:
            large.append(offset)
    tables = struct.pack(f">{2 * len(ids)}I{len(large)}Q", *checksums, *small, *large)
    index = _INDEX_MAGIC + struct.pack(">256I", *accumulate(counts)) + b"".join(ids) + tables + pack_digest
    return index + hashlib.sha1(index).digest()


def _entry_header(code: int, size: int) -> bytes:
    if size < 16:
        return bytes([code << 4 | size])
    return bytes([0x80 | code << 4 | size & 15]) + encode_size(size >> 4)


def write_whole(path: Path, *parts: bytes | bytearray) -> None:
    """Write a private file that appears complete or not at all."""
    partial = path.with_name(f"tmp_{os.urandom(8).hex()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(parts)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
