"""Reads the objects of a git store that may be hostile.

No config, alternates or links are followed, sizes are capped before anything is allocated, and every
object is checked against its id.
"""

import hashlib
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.nofollow import MAX_FILE
from orca.workspace.store.delta import apply_delta, result_size
from orca.workspace.store.objects import EMPTY_TREE, MIB, Kind, StoreError, object_id
from orca.workspace.store.packs import KINDS, Header, Pack, inflate

MAX_OBJECTS = 2_000_000
_MAX_PACKS = 900
_MAX_CHAIN = 4096
_MAX_CHAIN_BYTES = 2048 * MIB
_RECENT_BYTES = 32 * MIB
_MAX_DELTA = 512 * MIB
"""Git stores no larger file as a delta."""
_ANY_SIZE = 1 << 62
_CHUNK = 1 << 16
_LOOSE_HEADER = re.compile(rb"(commit|tree|blob|tag) (\d{1,19})\0")
_LOOSE_KINDS = {kind.encode(): kind for kind in KINDS.values()}


class ObjectReader:
    """The objects below `root`/objects, loose or packed. The store may still be growing."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._packs: dict[bytes, Pack] = {}
        self._where: dict[bytes, Pack] = {}
        self._recent: dict[tuple[Pack, int], tuple[Kind, bytes]] = {}
        self._recent_bytes = 0

    def __contains__(self, oid: bytes) -> bool:
        return oid == EMPTY_TREE or self._pack_of(oid) is not None or self._loose(oid) is not None

    def read(self, oid: bytes, kind: Kind) -> bytes:
        """The content of an object that must be of this kind."""
        found, data = self.read_any(oid)
        if found != kind:
            raise StoreError(f"object {oid.hex()} is a {found}, not a {kind}")
        return data

    def read_any(self, oid: bytes) -> tuple[Kind, bytes]:
        """An object's kind and content."""
        if oid == EMPTY_TREE:
            return "tree", b""
        if pack := self._pack_of(oid):
            kind, data = self._unpack(pack, pack.offsets[oid])
        else:
            packed, kind, start, size = self._loose_header(oid)
            data = inflate(packed, start + size)[start:]
        if object_id(kind, data) != oid:
            raise StoreError(f"object {oid.hex()} does not match its id")
        return kind, data

    def stream(self, oid: bytes) -> tuple[Kind, int, Iterator[bytes]]:
        """The kind, size and content of an object of any size. The content is checked at its end."""
        if pack := self._pack_of(oid):
            header = pack.header(pack.offsets[oid], _ANY_SIZE)
            if header.kind is None:
                kind, data = self._unpack(pack, pack.offsets[oid], _MAX_DELTA)
                return kind, len(data), _checked(oid, kind, len(data), [data])
            pieces = (pack.data[at : at + _CHUNK] for at in range(header.start, len(pack.data), _CHUNK))
            return header.kind, header.size, _checked(oid, header.kind, header.size, _inflated(pieces))
        chunks = _inflated(self._loose_pieces(oid))
        found = _LOOSE_HEADER.match(first := next(chunks, b""))
        if found is None:
            raise StoreError(f"object {oid.hex()} is malformed")
        kind, size = _LOOSE_KINDS[found[1]], int(found[2])
        return kind, size, _checked(oid, kind, size, itertools.chain([first[found.end() :]], chunks))

    def stored_bytes(self) -> int:
        """The size of the store's files on disk."""
        size = 0
        with suppress(OSError), nofollow.opened(self.root, b"objects") as objects:
            for _, folder, names in nofollow.walk(objects):
                size += sum(os.lstat(name, dir_fd=folder).st_size for name in names if not names[name])
        return size

    def size(self, oid: bytes) -> int:
        """The size that an object claims, which reading it never exceeds."""
        if oid == EMPTY_TREE:
            return 0
        pack = self._pack_of(oid)
        if pack is None:
            return self._loose_header(oid)[3]
        header = pack.header(pack.offsets[oid])
        return header.size if header.kind else result_size(pack.inflate(header, 18))

    def packs(self) -> list[Pack]:
        """The packs that are on disk now."""
        try:
            with nofollow.opened(self.root, b"objects/pack") as folder:
                self._open_packs(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"a pack cannot be read: {error.strerror}") from error
        return list(self._packs.values())

    def opened_packs(self) -> list[Pack]:
        """The packs that were on disk when last looked for. They stay readable if they are removed."""
        return list(self._packs.values()) or self.packs()

    def ids(self) -> Iterator[bytes]:
        """Every object, whether or not anything refers to it, with deltas soon after their bases."""
        for pack in self.packs():
            yield from sorted(pack.offsets, key=pack.offsets.__getitem__)
        with suppress(FileNotFoundError), nofollow.opened(self.root, b"objects") as objects:
            for prefix, _, names in nofollow.walk(objects):
                for name in names:
                    if re.fullmatch(rb"[0-9a-f]{2}/[0-9a-f]{38}", prefix + name):
                        yield bytes.fromhex((prefix[:2] + name).decode())

    def _open_packs(self, folder: int) -> None:
        names = {name[:-4] for name in nofollow.listing(folder) if name.endswith(b".idx")}
        if len(names) > _MAX_PACKS:
            raise StoreError(f"it holds more than {_MAX_PACKS} packs")
        self._packs = {name: pack for name, pack in self._packs.items() if name in names}
        for name in sorted(names - self._packs.keys()):
            room = MAX_OBJECTS - sum(len(pack.offsets) for pack in self._packs.values())
            try:
                pack = self._packs[name] = Pack(folder, name, room)
            except FileNotFoundError:
                if name + b".idx" in nofollow.listing(folder):
                    continue
                return self._open_packs(folder)  # A live recording has replaced it with a longer one.
            self._where.update(dict.fromkeys(pack.offsets, pack))
        return None

    def _pack_of(self, oid: bytes) -> Pack | None:
        if oid not in self._where and not os.path.lexists(os.fsencode(self.root) + b"/" + _loose_path(oid)):
            self.packs()
        return self._where.get(oid)

    def _loose(self, oid: bytes) -> bytes | None:
        return nofollow.read_path(self.root, _loose_path(oid), MAX_FILE + MIB)

    def _loose_pieces(self, oid: bytes) -> Iterator[bytes]:
        folder, name = os.path.split(_loose_path(oid))
        try:
            with nofollow.opened(self.root, folder) as parent:
                descriptor = nofollow.open_file(parent, name)[0]
        except OSError as error:
            raise StoreError(f"object {oid.hex()} cannot be read: {error.strerror}") from error
        with open(descriptor, "rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")

    def _loose_header(self, oid: bytes) -> tuple[bytes, Kind, int, int]:
        packed = self._loose(oid)
        if packed is None:
            raise StoreError(f"object {oid.hex()} is missing")
        header = _LOOSE_HEADER.match(inflate(packed[:1024], 32))
        if header is None:
            raise StoreError(f"object {oid.hex()} is malformed")
        if int(header[2]) > MAX_FILE:
            raise StoreError(f"an object is larger than {MAX_FILE // MIB} MiB")
        return packed, _LOOSE_KINDS[header[1]], header.end(), int(header[2])

    def _unpack(self, pack: Pack, offset: int, max_size: int = MAX_FILE) -> tuple[Kind, bytes]:
        chain: list[tuple[int, Header]] = []
        while (found := self._recent.get((pack, offset))) is None:
            header = pack.header(offset, max_size)
            if header.kind:
                found = header.kind, pack.inflate(header, max_size)
                break
            if len(chain) == _MAX_CHAIN:
                raise StoreError("a chain of deltas is too long")
            chain.append((offset, header))
            offset = header.base
        kind, data = found
        del found  # or the base, which may be large, would outlive the delta that replaces it
        work = 0
        for offset, header in reversed(chain):
            data = apply_delta(data, pack.inflate(header, max_size), max_size)
            if (work := work + header.size + len(data)) > _MAX_CHAIN_BYTES:
                raise StoreError("a chain of deltas is too large")
            self._remember(pack, offset, kind, data)
        return kind, data

    def _remember(self, pack: Pack, offset: int, kind: Kind, data: bytes) -> None:
        """Keep a delta's result, so that reading a file's versions in order takes one step for each."""
        self._recent[pack, offset] = (kind, data)
        self._recent_bytes += len(data) + 200
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= len(self._recent.pop(next(iter(self._recent)))[1]) + 200


def _inflated(pieces: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    while not inflater.eof and (piece := inflater.unconsumed_tail or next(pieces, b"")):
        try:
            yield inflater.decompress(piece, MIB)
        except zlib.error as error:
            raise StoreError("an object does not decompress") from error


def _checked(oid: bytes, kind: Kind, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha1(b"%s %d\0" % (kind.encode(), size))
    for chunk in chunks:
        if (size := size - len(chunk)) < 0:
            break
        digest.update(chunk)
        yield chunk
    if size or digest.digest() != oid:
        raise StoreError(f"object {oid.hex()} does not match its id")


def _loose_path(oid: bytes) -> bytes:
    return f"objects/{oid[:1].hex()}/{oid[1:].hex()}".encode()
