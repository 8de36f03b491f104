"""`bodies.zst`: large payloads, stored by what is new in them.

Every request resends the conversation. A body is therefore cut into chunks at places that depend on its
content, and a chunk that is already in the file is not written again. The list of a body's chunks would
still grow with every turn, so it is cut and shared the same way, level by level, up to a single root.

New chunks go through one zstd stream, which removes the repeats that chunking misses: a tool's output is
in its shell event, its result event and the next request. The stream is flushed after every body, and
begins a new frame every so often, so any body can be read without those before it.
"""

import sys
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from orca.base.openings import shared_start
from orca.trace import files
from orca.trace.layout import BODIES, MIB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Span = tuple[int, int, int]  # a frame's offset in the file; an offset and a length in its decoded bytes
Entry = tuple[bytes, bytes]  # a chunk's digest, and its line in an index

LONG = range(64 * 1024, 16 * MIB)
"""The sizes of a body that is kept in memory, since the next request may begin as it does."""
MIN_CHUNK = 2048
MAX_CHUNK = 32768
MAX_FRAME = MIB
MAX_LEVELS = 32
MAX_FANOUT = 64
_SEAMS = (b"},", b"\\n", b"\n")  # best first: between JSON objects, between lines in a string, between lines
_REMEMBERED_CHUNKS = 200_000
_CACHED_BYTES = 48 * MIB


class BodyWriter:
    """Appends to a run's `bodies.zst`."""

    def __init__(self, folder: Path) -> None:
        self._file = files.create(folder / BODIES)
        self._stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 20})
        self._known: dict[bytes, bytes] = {}  # a chunk's digest -> its line in an index
        self._size = self._frame = self._filled = 0
        self._failure: OSError | None = None
        self._long: list[bytes] = []
        self._long_entries: list[Entry] = []

    def put(self, data: bytes) -> list[int]:
        """Store non-empty `data`. Returns its root's span and the number of index levels below the root."""
        if self._failure:
            raise self._failure
        if len(self._known) > _REMEMBERED_CHUNKS:
            self._known.clear()
        entries, levels = self._store_chunks(data), 0
        while len(entries) > 1:
            entries, levels = [self._store(index) for index in _indexes(entries)], levels + 1
        self._write(self._stream.flush(self._stream.FLUSH_BLOCK))
        return [*map(int, entries[0][1].split()), levels]

    def close(self) -> None:
        """End the last frame."""
        with self._file:
            if not self._failure:
                self._end_frame()

    def _store_chunks(self, data: bytes) -> list[Entry]:
        """The chunks that the last long body began with too are not cut and hashed again."""
        same, start = shared_start(data, self._long)
        chunks = [*self._long[:same], *_chunks(data, start)]
        entries = [*self._long_entries[:same], *map(self._store, chunks[same:])]
        if len(data) in LONG:  # the last chunk ends with the body, and so may be too short for another
            self._long, self._long_entries = chunks[:-1], entries[:-1]
        return entries

    def _store(self, chunk: bytes) -> Entry:
        digest = sha256(chunk).digest()
        line = self._known.get(digest)
        if line is None:
            if self._filled + len(chunk) > MAX_FRAME:
                self._end_frame()
            line = self._known[digest] = b"%d %d %d\n" % (self._frame, self._filled, len(chunk))
            self._write(self._stream.compress(chunk))
            self._filled += len(chunk)
        return digest, line

    def _end_frame(self) -> None:
        self._write(self._stream.flush(self._stream.FLUSH_FRAME))
        self._frame, self._filled = self._size, 0

    def _write(self, data: bytes) -> None:
        try:
            files.write_all(self._file, data)
        except OSError as error:
            self._failure = error  # the stream now has a hole, and nothing after it could be decoded
            raise
        self._size += len(data)


def _chunks(data: bytes, start: int) -> Iterator[bytes]:
    while start < len(data):
        end = start + MAX_CHUNK
        for seam in _SEAMS:
            found = data.find(seam, start + MIN_CHUNK, end)
            if found >= 0:
                end = found
                break
        yield data[start:end]
        start = end


def _indexes(entries: list[Entry]) -> Iterator[bytes]:
    lines: list[bytes] = []
    for digest, line in entries:
        lines.append(line)
        if len(lines) == MAX_FANOUT or (len(lines) > 1 and digest[0] < 16):
            yield b"".join(lines)
            lines = []
    if lines:
        yield b"".join(lines)


class BodyReader:
    """Reads an untrusted `bodies.zst`. Raises ValueError or OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._chunks: dict[Span, bytes] = {}
        self._cached = 0
        self._last_frame = (-1, b"")

    def chunks(self, root: Span, levels: int, size: int) -> list[bytes]:
        """The `size` bytes under `root`. The work is bounded by `size`, whatever the indexes claim."""
        most = size // MIN_CHUNK + 1
        spans = [root]
        for _ in range(levels):
            if sum(span[2] for span in spans) > most * 64:
                raise ValueError("its index is larger than its size allows")
            spans = list(map(_span, b"".join(self._read(spans)).splitlines()))
            if len(spans) > most:
                raise ValueError("it has more chunks than its size allows")
        if sum(span[2] for span in spans) != size:
            raise ValueError("its chunks do not add up to its size")
        return self._read(spans)

    def _read(self, spans: list[Span]) -> list[bytes]:
        if self._cached > _CACHED_BYTES:
            self._chunks, self._cached = {}, 0
        chunks = self._chunks
        missing = sorted(set(spans).difference(chunks))
        for offset, wanted in groupby(missing, key=lambda span: span[0]):
            frame = self._frame(offset)
            for span in wanted:
                _, start, length = span
                if start + length > len(frame):
                    raise ValueError(f"{BODIES} is cut short")
                chunks[span] = frame[start : start + length]
                self._cached += length
        return list(map(chunks.__getitem__, spans))

    def _frame(self, offset: int) -> bytes:
        last_offset, frame = self._last_frame
        if last_offset != offset:
            frame = self._decode(offset)
            self._last_frame = (offset, frame)
        return frame

    def _decode(self, offset: int) -> bytes:
        stream = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 23})
        frame = bytearray()
        with files.open_inside(self._folder, BODIES) as file:
            file.seek(offset)
            while not stream.eof and len(frame) < MAX_FRAME and file.tell() - offset < 2 * MAX_FRAME:
                data = file.read(1 << 16)
                if not data:
                    break  # a run that was killed leaves its last frame open
                try:
                    frame += stream.decompress(data, MAX_FRAME - len(frame))
                except zstd.ZstdError as error:
                    raise ValueError(f"{BODIES} does not decompress") from error
        return bytes(frame)


@lru_cache(1 << 14)  # each request's index repeats the last one's
def _span(line: bytes) -> Span:
    fields = line.split(b" ")
    if len(fields) != 3 or not all(field.isdigit() and len(field) < 16 for field in fields):
        raise ValueError("its index is damaged")
    return int(fields[0]), int(fields[1]), int(fields[2])
