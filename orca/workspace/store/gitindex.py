"""Git's index file, versions 2 to 4. No I/O."""

import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple

from orca.workspace.store.delta import decode_offset
from orca.workspace.store.objects import MAX_ENTRIES, StoreError

SKIP_WORKTREE = 0x4000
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


def parse_index(data: bytes) -> list[IndexEntry]:
    """The entries of an index. Raises `ValueError` if it is damaged."""
    try:
        return _parse(data) if data else []
    except (struct.error, StoreError) as error:
        raise ValueError("its index is damaged") from error


def _parse(data: bytes) -> list[IndexEntry]:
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
    return entries


def encode_index(entries: Iterable[IndexEntry]) -> bytes:
    """An index of these entries, which are in git's order."""
    records = []
    for each in entries:
        flags = each.flags | min(len(each.path), _NAME_LENGTH) | (_EXTENDED if each.extended else 0)
        record = _FIXED.pack(each.times, each.mode, each.owner, each.oid, flags)
        record += (each.extended.to_bytes(2) if each.extended else b"") + each.path
        records.append(record + bytes(8 - len(record) % 8))
    body = struct.pack(">4sII", b"DIRC", 3, len(records)) + b"".join(records)
    return body + hashlib.sha1(body).digest()
