"""Decompress HTTP bodies in bounded pieces, so that a small body cannot fill the memory. No I/O."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Protocol

import brotli

from orca.net.http import Rejected

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE = 1 << 20


class _Member(Protocol):
    """One compressed stream. gzip and zstd allow several in a row."""

    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class _Zlib:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # a gzip or a zlib header
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        piece = self._stream.decompress(self._stream.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._stream.eof, self._stream.unused_data
        return piece


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        piece: bytes = self._stream.process(data, output_buffer_limit=max_length)
        self.eof = self._stream.is_finished()
        return piece


CODINGS: dict[str, Callable[[], _Member]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": _Zlib,
    "br": _Brotli,
    "zstd": zstd.ZstdDecompressor,
}


def coding_of(header: str) -> str:
    """The coding that a Content-Encoding header names, if any."""
    name = header.strip().lower()
    return "" if name == "identity" else name


class Decompressor:
    """Decodes one body as it arrives. With no coding, it passes the bytes on."""

    def __init__(self, coding: str) -> None:
        if coding and coding not in CODINGS:
            raise Rejected(415, f"orca cannot decode the content encoding {coding!a}")
        self._coding = coding
        self._member: _Member | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """All that can be decoded so far, about a `PIECE` at a time."""
        if not self._coding:
            yield data
            return
        while data:
            member = self._member = self._member or CODINGS[self._coding]()
            yield from self._drain(member, data)
            if not member.eof:
                return
            data, self._member = member.unused_data, None

    def finish(self) -> None:
        """Raise if the body stopped short."""
        if self._member is not None:
            raise Rejected(400, f"the {self._coding} body is truncated")

    def _drain(self, member: _Member, data: bytes) -> Iterator[bytes]:
        try:
            while not member.eof and (piece := member.decompress(data, PIECE)):
                data = b""
                yield piece
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise Rejected(400, f"the body is not valid {self._coding}") from None
