"""Find secrets that have no known format and can be recognised only because they look random.

Counting distinct characters cannot tell `convertUtf8ToBase64String` from a key. So a token is judged by its
*surprise*: how many more bits it takes to encode as source code, each character given the one before, than as
a random draw from its alphabet. Identifiers score well below zero.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import log2

from orca.redact.bigrams import ALPHABET, HALF_BITS
from orca.redact.shapes import Span

MIN_LENGTH = 20
MIN_SURPRISE = 14.0
_MIN_DISTINCT = 10
_MAX_PATH = 4096

_BITS = {
    (before, after): int(digit, 36) / 2
    for before, row in zip(ALPHABET, HALF_BITS.split(), strict=True)
    for after, digit in zip(ALPHABET, row, strict=True)
}
_IN_TOKEN = bytes(chr(byte) in ALPHABET + "-+/" for byte in range(256))
_LONG_ENOUGH = b"\1" * MIN_LENGTH
_PART = re.compile(r"[A-Za-z0-9]{1,64}")
_COMPONENT = re.compile(r"[^/]+")
_HEX = re.compile(r"(?:0x)?(?:[0-9a-f]+|[0-9A-F]+)")
_PADDING = re.compile(r"={1,2}(?![\w=\"'$({\[/])|={1,2}(?=[\"'](?!\w))", re.ASCII)

# Random by nature and no secret: ids that providers make, digests, and folders that systems name.
_PUBLIC = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"(?:(?:srv|mcp)?toolu|call|msg|msgbatch|req|resp|fc|ctc|rs|ws|file|container)_[A-Za-z0-9_]{16,}"
    r"|(?:chatcmpl|cmpl|file)-[A-Za-z0-9]{16,}"
    r"|grounding-api-redirect/[\w-]+|(?:cachedContents|fileSearchStores)/[a-z0-9-]+"  # Gemini's
    r"|sha(?:1|256|384|512)-[A-Za-z0-9+/]{27,86}"
    r"|var/folders/\w\w/\w{20,32}|nix/store/[a-z0-9]{32}"
    r")"
)
_PUBLIC_AFTER = (";base64,", "sha256=", "sha384=", "sha512=", "SHA256:", "h1:", "orca-base64:")


def runs(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has enough of base64's characters in a row to hold a token."""
    marks = text.encode("ascii", "replace").translate(_IN_TOKEN) + b"\0"
    end = 0
    while (start := marks.find(_LONG_ENOUGH, end)) >= 0:
        end = marks.find(0, start)
        yield start, end


def spellings(path: str) -> re.Pattern[str] | None:
    """A pattern for `path` with any separators, as agents name folders after it. None for a short path."""
    parts = _PART.findall(path[:_MAX_PATH])
    return re.compile("[^A-Za-z0-9]*+".join(parts)) if len("/".join(parts)) >= MIN_LENGTH - 4 else None


def random_tokens(text: str) -> Iterator[Span]:
    """The tokens that look drawn at random."""
    for start, end in runs(text):
        if text.endswith(_PUBLIC_AFTER, 0, start):
            continue
        run = _PUBLIC.sub(lambda public: "/" * len(public[0]), text[start:end])
        for first, last in _candidates(run):
            if last - first >= MIN_LENGTH and _is_random(token := run[first:last]):
                first = last - len(token.lstrip("+-"))  # leave out a diff's leading + or -
                padding = _PADDING.match(text, start + last)
                yield start + first, padding.end() if padding else start + last, "high_entropy"


def _candidates(run: str) -> Iterator[tuple[int, int]]:
    """Split a run into candidate tokens: at the slashes of a path, but not at those inside base64."""
    if "/" not in run:
        yield 0, len(run)
        return
    for is_name, group in groupby(_COMPONENT.finditer(run), lambda component: _is_name(component[0])):
        spans = [component.span() for component in group]
        stretch = run[spans[0][0] : spans[-1][1]]
        if is_name or _is_one_case(stretch) or "_" in stretch or "-" in stretch or "///" in stretch:
            yield from spans
        else:
            yield spans[0][0], spans[-1][1]


def _is_name(component: str) -> bool:
    return len(component) >= 3 and sum(_surprise(part, 64) for part in _PART.findall(component)) < -5


def _is_random(token: str) -> bool:
    """Whether some stretch of the token's parts is long and surprising enough."""
    if len(set(token)) < _MIN_DISTINCT:
        return False
    total, start = 0.0, 0
    for part in _PART.finditer(token):
        if total <= 0:
            total, start = 0.0, part.start()
        total += _surprise(part[0], 36 if len(part[0]) > 8 and _is_one_case(part[0]) else 64)
        # A few characters of a random token look like a word by chance, so the stretch may be shorter.
        if total >= MIN_SURPRISE and part.end() - start >= MIN_LENGTH - 4:
            return not _is_alphabet(token)
    return False


def _is_alphabet(token: str) -> bool:
    """Whether a token is mostly consecutive characters, such as the "abc...xyz" that code often holds."""
    return len(token) < 100 and sum(ord(b) - ord(a) == 1 for a, b in pairwise(token)) > 0.8 * len(token)


def _surprise(part: str, alphabet: int) -> float:
    if _HEX.fullmatch(part):  # hex and digits are neutral, but a long run of them ends a stretch
        return 0.0 if len(part) < 8 else -MIN_SURPRISE
    return sum(map(_BITS.__getitem__, pairwise(f"_{part}"))) - len(part) * log2(alphabet)


def bits_per_character(text: str) -> float:
    """What a short text costs to encode as source code: about 4 for words, and 6 to 8 for random ones."""
    parts = _PART.findall(text)
    bits = sum(_BITS[pair] for part in parts for pair in pairwise(f"_{part}"))
    return bits / max(1, sum(map(len, parts)))


def _is_one_case(text: str) -> bool:
    return text.islower() or text.isupper()
