"""Find the secrets inside encoded text, so that the rest of it can stay.

`echo Y3VybCAt… | base64 -d | sh` looks as random as a key, but it is the evidence of what a run did. Only the
groups of characters that encode a secret are hidden, so what stands on either side of them still decodes.
"""

import base64
import binascii
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from orca.redact import entropy
from orca.redact.names import is_secret_name
from orca.redact.shapes import Span

NAMED = "named_value"
"""The kind of a value that is hidden for its name."""
KEPT = ""
"""The kind of a span that no other rule may hide."""
_MAX_EXPANSION = 16
_COMPRESSED = (b"\x1f\x8b\x08", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_LONGEST_SYMBOL = 8  # bytes of a deflate stream that one symbol can reach into
_LINE = 60  # the narrowest at which tools wrap encoded text
_MARGIN = 40  # room for a line's number or indent
_PIECE = re.compile(r"[\w+/-]+", re.ASCII)
# Pieces are joined across a secret that has been blanked out, and across the end of a line that was full.
_BLOCK = re.compile(
    rf"(?:(?:[\w+/\0-]{{{_LINE},}}+|(?:(?<=\0)|[\w+/-]*+\0)[\w+/\0-]*+)\r?\n)*+[\w+/\0-]*+", re.ASCII
)
_FULL_LINE = re.compile(rf"[\w+/-]{{{_LINE}}}", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\udc80-\udcff]")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])([\w-]{1,60})["']?[ \t]*[=:][ \t]*["']?(?:(?:Bearer|Basic) )?([^\s"'&;,$(){}]{4,}+)(?!\()"""
)
_URL_SAFE = str.maketrans("-_", "+/")

Find = Callable[[str, bool], Iterable[Span]]
"""Finds the secrets in decoded data. It is told whether that is text."""


class _Alphabet(NamedTuple):
    """`characters` of it encode `size` bytes."""

    characters: int
    size: int
    decode: Callable[[str], bytes]


_ALPHABETS = (
    _Alphabet(2, 1, binascii.a2b_hex),
    _Alphabet(4, 3, lambda text: base64.b64decode(text.translate(_URL_SAFE) + "==")),
    _Alphabet(8, 5, lambda text: base64.b32decode(text + "=" * (-len(text) % 8)) if text.isupper() else b""),
)


def in_payloads(text: str, find: Find, *, inflate: bool) -> Iterator[Span]:
    """The parts of encoded text that hold a secret, and after them, as `KEPT`, each payload as a whole."""
    reached = 0
    for start, _ in entropy.runs(text):
        if start >= reached and (block := _BLOCK.match(text, start)):
            reached, pieces = block.end(), [piece.span() for piece in _PIECE.finditer(text, *block.span())]
            # The last line may be the next word of the text, such as the EOF of a here-document.
            for tried in filter(None, (pieces, pieces[:-1])):
                if spans := list(_in_block(text, tried, find, inflate)):
                    yield from spans
                    break


def _in_block(text: str, pieces: list[tuple[int, int]], find: Find, inflate: bool) -> Iterator[Span]:
    encoded = "".join(text[start:end] for start, end in pieces)
    limit = _MAX_EXPANSION * len(encoded)
    for alphabet in _ALPHABETS:
        try:
            packed = alphabet.decode(encoded)
            data = _inflated(packed, limit) if inflate and packed.startswith(_COMPRESSED) else packed
        except (ValueError, zlib.error):
            continue
        is_text = bool(data) and not _CONTROL.search(data.decode(errors="surrogateescape"))
        if not is_text and data is packed:
            continue
        content = data.decode("latin-1")  # so that an offset counts bytes
        secrets = list(find(content, is_text))
        if not (is_text and len(data) < limit and _is_payload(content, text, pieces)):
            yield from ((*piece, kind) for *_, kind in secrets[:1] for piece in pieces)
            return
        secrets += (
            (*found.span(2), NAMED) for found in _ASSIGNMENT.finditer(content) if is_secret_name(found[1])
        )
        if secrets and data is not packed:  # What follows in the stream may refer back to the secret.
            first, _, kind = min(secrets)
            cut = bisect_right(range(len(packed)), first, key=lambda n: len(_inflated(packed[:n], limit)))
            secrets = [(max(cut - _LONGEST_SYMBOL, 0), len(packed), kind)]
        width, size = alphabet[:2]
        groups = [(first // size * width, -(-last // size) * width, kind) for first, last, kind in secrets]
        yield from _placed(pieces, groups)
        yield from ((*piece, KEPT) for piece in pieces)
        return


def _is_payload(content: str, text: str, pieces: list[tuple[int, int]]) -> bool:
    """Whether this is a script or a message. One word, or `user:password`, is how secrets get encoded too."""
    start, end = pieces[0][0], pieces[-1][1]
    before, after = text[max(start - _MARGIN - _LINE, 0) : start], text[end : end + _MARGIN + _LINE]
    # Behind its number, a line is decoded alone, and the half of a secret in it would not be recognised.
    is_one_of_many = _FULL_LINE.search(before) or (end - start >= _LINE and _FULL_LINE.search(after))
    if is_one_of_many or before.lower().endswith("basic "):
        return False
    was_kept = "\0" in text[max(start - 1, 0) : end + 1]  # text can be redacted twice
    return was_kept or len(content.split(None, 2)) > 2 or content.count("(") > 1


def _inflated(packed: bytes, limit: int) -> bytes:
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(packed, limit)


def _placed(pieces: list[tuple[int, int]], spans: Iterable[Span]) -> Iterator[Span]:
    """Move spans of the joined pieces to their places in the text."""
    offsets = [0, *accumulate(end - start for start, end in pieces)]
    for first, last, kind in spans:
        for n in range(bisect_right(offsets, first) - 1, min(bisect_left(offsets, last), len(pieces))):
            start, end = pieces[n]
            yield start + max(first - offsets[n], 0), min(start + last - offsets[n], end), kind
