"""Git's pack files and their version 2 indexes."""

import hashlib
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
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
            self.data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        finally:
            os.close(descriptor)

    def header(self, offset: int) -> Header:
        """The header of the entry at `offset`."""
        if not _HEADER <= offset < len(self.data) - _TRAILER:
            raise StoreError("an object lies outside its pack")
        head = self.data[offset : offset + 32]
        code, size, used = head[0] >> 4 & 7, head[0] & 15, 1
        if head[0] & 0x80:
            high, used = decode_size(head, 1)
            size |= high << 4
        if size > MAX_FILE:
            raise StoreError(f"an object is larger than {MAX_FILE // MIB} MiB")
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
        packed = self.data[header.start : header.start + wanted + wanted // 4 + 512]
        return inflate(packed, wanted)

    def whole_entries(self) -> Iterator[tuple[bytes, int, int]]:
        """The id, start and end of each entry that is not a delta."""
        order = sorted(self.offsets, key=self.offsets.__getitem__)
        bounds = [*map(self.offsets.__getitem__, order), len(self.data) - _TRAILER]
        for oid, start, end in zip(order, bounds, bounds[1:], strict=False):
            if self.header(start).kind:
                yield oid, start, end


def inflate(packed: bytes, limit: int) -> bytes:
    """At most `limit` bytes of a zlib stream."""
    try:
        return zlib.decompressobj().decompress(packed, limit) if limit else b""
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
        self.add_raw(oid, _entry_header(_CODES[kind], len(data)) + zlib.compress(data, 1))

    def add_delta(self, oid: bytes, base: bytes, delta: bytes) -> None:
        """Add an object as a delta against `base`, which this pack holds."""
        distance = _HEADER + len(self.body) - self.entries[base][0]
        header = _entry_header(_OFFSET_DELTA, len(delta)) + encode_offset(distance)
        self.add_raw(oid, header + zlib.compress(delta, 1))

    def add_raw(self, oid: bytes, entry: bytes) -> None:
        """Add an entry that is already encoded."""
        self.entries[oid] = (_HEADER + len(self.body), zlib.crc32(entry))
        self.body += entry

    def write(self, folder: Path) -> bytes:
        """Write the pack and then its index, which makes it visible. Returns their name."""
        head = b"PACK" + struct.pack(">II", 2, len(self.entries))
        digest = hashlib.sha1(head)
        digest.update(self.body)
        name = f"pack-{digest.hexdigest()}"
        write_whole(folder / f"{name}.pack", head, self.body, digest.digest())
        index = self._index() + digest.digest()
        write_whole(folder / f"{name}.idx", index, hashlib.sha1(index).digest())
        return name.encode()

    def _index(self) -> bytes:
        ids = sorted(self.entries)
        counts = [0] * 256
        for oid in ids:
            counts[oid[0]] += 1
        offsets, checksums = zip(*map(self.entries.__getitem__, ids), strict=True)
        fanout = struct.pack(">256I", *accumulate(counts))
        return _INDEX_MAGIC + fanout + b"".join(ids) + struct.pack(f">{2 * len(ids)}I", *checksums, *offsets)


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
