"""Undo the encodings that hide data, layer by layer, within a fixed allowance of work."""

import base64
import binascii
import bz2
import codecs
import io
import lzma
import re
import tarfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from orca.net.codings import CODINGS

MAX_DEPTH = 4
MAX_UNPACKED = 4 << 20
"""Of one compressed stream, or one member of an archive."""
MAX_MEMBERS = 500
ALLOWANCE = 64 << 20
_LEAST_COST = 64  # so that many small pieces count too
_PIECE = 1 << 14

_LEGIBLE = re.compile(rb"[ -~\n\t]{12}|\A[ -~\n\t]{6,}\Z")
_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bzip2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<zlib>\x78[\x9c\xda]|\A\x78[\x01\x5e])|(?P<zip>PK\x03\x04)"
)
_STREAMS: dict[str, Callable[[], Any]] = {
    "gzip": CODINGS["gzip"],
    "zlib": CODINGS["deflate"],
    "zstd": CODINGS["zstd"],
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=128 << 20),
}
_BREAKS = re.compile(rb"""\\[nr]|[\r\n]|["']\s*+[+,]?\s*+["']""")  # also between strings that are joined
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|u00([0-9a-fA-F]{2})|([0-3][0-7]{2}))")
_TAGS = re.compile(
    rb"\xf3\xa0([\x80\x81])([\x80-\xbf])"
)  # U+E0000 and up, which mirror ASCII and are not drawn
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Reading(NamedTuple):
    """Data, and what was undone to get it, the outermost first."""

    data: bytes
    encodings: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Decoder:
    """Decodes until it has handled `allowance` bytes in all. `exhausted` tells that something was left."""

    def __init__(self, allowance: int = ALLOWANCE) -> None:
        self._left = allowance
        self.exhausted = False

    def readings(self, data: bytes, wanted: Callable[[bytes], bool] = lambda _: False) -> Iterator[Reading]:
        """The data, and all that it decodes to, the simplest first. Noise is left out unless `wanted`."""
        waiting, seen = deque([Reading(data)]), {data}
        while waiting:
            yield (reading := waiting.popleft())
            if len(reading.encodings) < MAX_DEPTH and self._spend(len(reading.data)):
                for name, decoded in self._peeled(reading):
                    if not self._spend(len(decoded)):
                        break
                    is_new = decoded not in seen
                    if is_new and (_LEGIBLE.search(decoded) or _PACKED.search(decoded) or wanted(decoded)):
                        seen.add(decoded)
                        waiting.append(Reading(decoded, (*reading.encodings, name)))

    def members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        """The names and contents of the files in a zip or tar archive, as far as it can be read."""
        with suppress(Exception):  # Each format has its own errors for damage, and not all are documented.
            for number, (name, content) in enumerate(self._members(data)):
                self.exhausted |= number == MAX_MEMBERS or len(content) == MAX_UNPACKED
                if number == MAX_MEMBERS or not self._spend(len(content)):
                    return
                yield name, content

    def _members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        packed = _PACKED.match(data)
        if packed and packed.lastgroup == "zip":
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                for entry in archive.infolist():
                    # zipfile inflates in bounded steps, but unpacks the other methods all at once.
                    if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        yield entry.filename, archive.open(entry).read(MAX_UNPACKED)
            return
        plain = self._unpacked(str(packed.lastgroup), data) if packed else data
        with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
            for member in tar:
                if member.isreg() and (file := tar.extractfile(member)):
                    yield member.name, file.read(MAX_UNPACKED)

    def _peeled(self, reading: Reading) -> Iterator[tuple[str, bytes]]:
        data = reading.data
        for packed in _PACKED.finditer(data):
            if packed.lastgroup != "zip":
                yield str(packed.lastgroup), self._unpacked(str(packed.lastgroup), data, packed.start())
        if (start := data.find(b"PK\x03\x04")) >= 0:
            yield from (("zip", content) for _, content in self.members(data[start:]))
        yield from _alphabets(data)
        yield from _escapes(data)
        if "reversal" not in reading.encodings and data.isascii():
            if "rot13" not in reading.encodings:
                yield "rot13", codecs.encode(data.decode(), "rot13").encode()
            if "rot13" not in reading.encodings[:-1]:  # The two commute, so one order is enough.
                yield "reversal", data[::-1]

    def _unpacked(self, format: str, data: bytes, first: int = 0) -> bytes:
        """Decompress a stream up to its end, or up to where it is damaged."""
        stream, out = _STREAMS[format](), b""
        with suppress(Exception):  # as in `members`
            for start in range(first, len(data), _PIECE):
                if stream.eof or len(out) >= MAX_UNPACKED or not self._spend(min(len(data), _PIECE)):
                    break
                out += stream.decompress(data[start : start + _PIECE], MAX_UNPACKED - len(out))
        self.exhausted |= len(out) >= MAX_UNPACKED
        return out

    def _spend(self, size: int) -> bool:
        self._left -= max(size, _LEAST_COST)
        self.exhausted |= self._left < 0
        return self._left >= 0


def _base64(run: bytes) -> bytes:
    return binascii.a2b_base64(run[: len(run) - (len(run) % 4 == 1)].translate(_URL_SAFE) + b"==")


def _base32(run: bytes) -> bytes:
    return base64.b32decode(run.upper() + b"A" * (-len(run) % 8))


def _hex(run: bytes) -> bytes:
    return binascii.a2b_hex(run[: len(run) // 2 * 2])


# Each has its runs, the marks that may be strewn among its digits, and how many digits make a group.
_ALPHABETS: list[tuple[str, re.Pattern[bytes], bytes, int, Callable[[bytes], bytes]]] = [
    ("hex", re.compile(rb"(?:[0-9a-fA-F]{2}[ .:-]?){6,}+[0-9a-fA-F]?"), b" .:-", 2, _hex),
    ("base64", re.compile(rb"[\w+/-]{12,}+(?:\.[\w+/-]++)*+"), b".", 4, _base64),
    (
        "base32",
        re.compile(rb"[A-Z2-7]{16,}+(?:\.[A-Z2-7]++)*+|[a-z2-7]{16,}+(?:\.[a-z2-7]++)*+"),
        b".",
        8,
        _base32,
    ),
]


def _alphabets(data: bytes) -> Iterator[tuple[str, bytes]]:
    joined = _BREAKS.sub(b"", data)
    for name, pattern, marks, group, decode in _ALPHABETS:
        for run in dict.fromkeys(run for view in {data: 0, joined: 0} for run in pattern.findall(view)):
            digits = run.translate(None, marks)
            for skipped in range(group):  # What stands before the payload may be in the same alphabet.
                yield name, decode(digits[skipped:])


def _escapes(data: bytes) -> Iterator[tuple[str, bytes]]:
    if b"%" in data:
        yield "percent", unquote_to_bytes(data)
    if _ESCAPE.search(data):
        yield "escapes", _ESCAPE.sub(lambda m: bytes([int(m[m.lastindex or 0], 8 if m[3] else 16)]), data)
    if tags := _TAGS.findall(data):
        yield "invisible characters", bytes((high[0] & 1) << 6 | low[0] & 63 for high, low in tags)
    for numbers in re.findall(
        rb"\b(?:(?:0x[0-9a-fA-F]{2}|0|[1-9]\d{0,2})[,\s]\s{0,8}){6,}+(?:0x[0-9a-fA-F]{2}|0|[1-9]\d{0,2})?",
        data,
    ):
        yield "character codes", bytes(int(each, 0) & 255 for each in numbers.replace(b",", b" ").split())
