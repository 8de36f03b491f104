"""Git's index file, versions 2 to 4. No I/O."""

import hashlib
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from orca.workspace.store.delta import decode_offset
from orca.workspace.store.objects import FOLDER, MAX_ENTRIES, StoreError

SKIP_WORKTREE, INTENT_TO_ADD = 0x4000, 0x2000
STAGE = 0x3000
_FIXED = struct.Struct(">24sI12s20sH")
_EXTENDED, _NAME_LENGTH = 0x4000, 0xFFF
_MAX_PATH = 4096


class IndexEntry(NamedTuple):
    """One staged path. `times` and `owner` are the status fields before and after the mode."""

    path: bytes
    mode: int
    oid: bytes
    times: bytes = bytes(24)
    owner: bytes = bytes(12)
    flags: int = 0
    extended: int = 0


def parse_index(data: bytes, read: Callable[[bytes], bytes | None] = lambda name: None) -> list[IndexEntry]:
    """The entries of an index. `read` gives the shared part of a split one, by its file name.

    Raises `ValueError` if it is damaged.
    """
    try:
        entries, position = _parse(data) if data else ([], 0)
        while position + 28 <= len(data):
            name, size = struct.unpack_from(">4sI", data, position)
            if name == b"link" and any(link := data[position + 8 : position + 8 + size]):
                shared = _parse(read(b"sharedindex." + link[:20].hex().encode()) or b"")[0]
                return _join_split(shared, entries, link[20:])
            position += 8 + size
        return entries
    except (struct.error, StoreError, IndexError) as error:
        raise ValueError("its index is damaged") from error


def _join_split(shared: list[IndexEntry], own: list[IndexEntry], bitmaps: bytes) -> list[IndexEntry]:
    """Apply a split index to its shared part. Two bitmaps mark the deleted and the replaced entries."""
    second = 12 + 8 * int.from_bytes(bitmaps[4:8])
    deleted, replaced = (list(_set_bits(each, len(shared))) for each in (bitmaps, bitmaps[second:]))
    for number, place in enumerate(replaced):
        shared[place] = own[number]._replace(path=shared[place].path)
    gone = set(deleted)
    kept = [entry for place, entry in enumerate(shared) if place not in gone] + own[len(replaced) :]
    by_key = {(entry.path, entry.flags & STAGE): entry for entry in kept}
    return [by_key[key] for key in sorted(by_key)]


def _set_bits(bitmap: bytes, limit: int) -> Iterator[int]:
    """The positions of the ones in an EWAH-compressed bitmap, up to `limit`."""
    words = iter(struct.unpack_from(f">{int.from_bytes(bitmap[4:8])}Q", bitmap, 8) if bitmap else ())
    position = 0
    for marker in words:
        end = position + 64 * (marker >> 1 & 0xFFFFFFFF)
        yield from range(position, min(end, limit)) if marker & 1 else ()
        position = end
        for word in islice(words, marker >> 33):
            yield from (position + bit for bit in range(64) if word >> bit & 1 and position + bit < limit)
            position += 64


def _parse(data: bytes) -> tuple[list[IndexEntry], int]:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or version not in (2, 3, 4) or count > MAX_ENTRIES:
        raise ValueError("its index is of an unknown kind, or too large")
    entries = []
    position, path = 12, b""
    for _ in range(count):
        times, mode, owner, oid, flags = _FIXED.unpack_from(data, position)
        start, extended, shared = position + _FIXED.size, 0, b""
        if flags & _EXTENDED:
            start, extended = start + 2, int.from_bytes(data[start : start + 2])
        if version == 4:
            dropped, start = decode_offset(data, start)
            shared = path[: min(len(path) - dropped, _MAX_PATH)]
        end = data.index(b"\0", start)
        path = shared + data[start:end]
        position = end + 1 if version == 4 else position + ((end - position) // 8 + 1) * 8
        flags &= ~(_EXTENDED | _NAME_LENGTH)
        entries.append(IndexEntry(path, mode, oid, times, owner, flags, extended))
    return entries, position


def encode_index(entries: Iterable[IndexEntry]) -> bytes:
    """An index of these entries, which are in git's order."""
    records, is_sparse = [], False
    for each in entries:
        flags = each.flags | min(len(each.path), _NAME_LENGTH) | (_EXTENDED if each.extended else 0)
        record = _FIXED.pack(each.times, each.mode, each.owner, each.oid, flags)
        record += (each.extended.to_bytes(2) if each.extended else b"") + each.path
        records.append(record + bytes(8 - len(record) % 8))
        is_sparse |= each.mode == FOLDER
    body = struct.pack(">4sII", b"DIRC", 3, len(records)) + b"".join(records) + b"sdir\0\0\0\0" * is_sparse
    return body + hashlib.sha1(body).digest()
