"""Find the secrets in one plain text. Where rules overlap, the first to match wins."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from orca.redact import entropy, payloads, shapes
from orca.redact.edits import apply, lift, unescape
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.search import ValueSearch
from orca.redact.shapes import Span

Form = Literal["text", "opaque", "binary"]
"""The kind of input. The entropy rule applies only to "text"."""

GUESSED = frozenset({*shapes.KINDS, "high_entropy", payloads.NAMED})
"""The kinds of secret that are found by their looks alone, and so may be no secret."""

_MAX_ESCAPES = 4  # levels of escapes and encodings that are undone in text that is not JSON
_MIN_SHAPE = 8  # nothing shorter has a secret's form
_MIN_PREFIX = 12
_DATA_URL = re.compile(r";base64,[A-Za-z0-9+/]{200,}+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200,}+=*")
_FREE = re.compile(b"\0+")


class _Claims:
    """The secrets of a text. Each character goes to the first that claims it."""

    def __init__(self, text: str) -> None:
        self.spans: list[Span] = []
        self._text = text
        self._taken = bytearray(len(text))

    def add(self, spans: Iterable[Span]) -> None:
        for start, end, kind in spans:
            self.spans += [(*free.span(), kind) for free in _FREE.finditer(self._taken, start, end)]
            self._taken[start:end] = b"\1" * (end - start)

    def rest(self) -> str:
        """The text with all that is claimed blanked out."""
        return apply(self._text, [(start, end, "\0" * (end - start)) for start, end, _ in sorted(self.spans)])


@dataclass
class Detector:
    """Finds known secret values and, if `guess` is set, anything else that looks like a secret."""

    guess: bool = True
    decodes: bool = True
    """Whether encoded text is searched, and kept if it is a payload."""
    public: re.Pattern[str] | None = None
    """Text that the entropy rule must skip, however random it looks."""
    _known: dict[str, str] = field(default_factory=dict)
    """The kind of each known value."""
    _search: ValueSearch = field(default_factory=ValueSearch)

    def know(self, value: str, kind: str) -> None:
        """Find this value from now on. It keeps the first kind that it is given."""
        self._known.setdefault(value, kind)
        self._search.add(value)

    def find(self, text: str, form: Form = "text", *, cut_off: bool = False, depth: int = 0) -> list[Span]:
        """Find the secrets in a text, in order. With `cut_off`, it may end in part of a known value."""
        claims = _Claims(text)
        if "<secret:" in text:
            claims.add((*match.span(), "") for match in PLACEHOLDER.finditer(text))
            text = claims.rest()
        claims.add(self._known_in(text))
        if cut_off:
            claims.add(self._known_at_end(text))
        # Search twice. With known values in place, to find keys that contain one. With them blanked out,
        # since that can expose the start of a word or the end of a URL.
        for view in dict.fromkeys((text, claims.rest())):
            if depth < _MAX_ESCAPES and (decoded := unescape(view)) != view:
                claims.add(lift(view, self.find(decoded, form, depth=depth + 1)))
            elif self.guess and len(view) >= _MIN_SHAPE:
                self._guess(view, claims, form, depth)
        return sorted(span for span in claims.spans if span[2])

    def _guess(self, text: str, claims: _Claims, form: Form, depth: int) -> None:
        def in_decoded(content: str, is_text: bool) -> list[Span]:
            return self.find(content, "text" if is_text else "binary", depth=depth + 1)

        claims.add(_keys(text, form))
        if claims.spans:  # taking one secret out can leave another at the start of a word
            claims.add(_keys(claims.rest(), form))
        claims.add(shapes.url_credentials(claims.rest()))
        if form == "text":
            if self.decodes and depth < _MAX_ESCAPES:  # Each level that is inflated multiplies the work.
                claims.add(payloads.in_payloads(claims.rest(), in_decoded, inflate=depth < 2))
            claims.add(entropy.random_tokens(_without(self.public, claims.rest())))

    def _known_in(self, text: str) -> Iterator[Span]:
        for start, end in sorted(self._search.spans(text), key=lambda span: (span[0] - span[1], span[0])):
            yield start, end, self._known[text[start:end]]

    def _known_at_end(self, text: str) -> Iterator[Span]:
        for value, kind in self._known.items():
            head = value[: max(_MIN_PREFIX, len(value) // 2)]
            start = text.find(head, max(len(text) - len(value), 0))
            if start >= 0 and value.startswith(text[start:]):
                yield start, len(text), kind


def _without(pattern: re.Pattern[str] | None, text: str) -> str:
    return pattern.sub(lambda found: "\0" * len(found[0]), text) if pattern else text


def _keys(text: str, form: Form) -> Iterator[Span]:
    """Find keys by their format, skipping chance matches inside long base64 data."""
    if ";base64," in text:
        text = _without(_DATA_URL, text)
    if form == "opaque" and _BASE64.fullmatch(text):
        return (span for span in shapes.keys(text) if span[0] == 0)
    return shapes.keys(text)
