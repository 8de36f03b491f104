"""The redactor of one run."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any
from urllib.parse import quote, quote_plus

from orca.base.openings import Openings
from orca.redact import entropy, shapes
from orca.redact.bodies import edit_strings, rewrite_request
from orca.redact.detect import Detector, Form
from orca.redact.edits import Edit, apply, escape, is_json, through_json
from orca.redact.names import is_secret_name
from orca.redact.placeholder import PLACEHOLDER, placeholder_for
from orca.redact.protocol import Strings, with_strings

POLICY_VERSION = 7
"""Names the rules in redactions.json. Versions up to 5 are OrcaReplay's."""
_KEEPS_PAYLOADS = 7

MIN_KNOWN = 6
"""A shorter known value would be found all over ordinary text."""

_CACHE_SIZE = 16_000_000  # characters
_LONG_TEXT = 8192
_ENTRY_SIZE = 100  # what an entry costs beyond its text

# NAME=VALUE, or a header as curl takes it. A prompt that begins "Token: ..." is neither.
_NAMED_ARGUMENT = re.compile(
    r"([\w-]+(?==)|\w+-[\w-]+|authorization|cookie)(?:=|: *(?:bearer |basic )?)(.+)",
    re.IGNORECASE | re.DOTALL,
)


class Redactor:
    """Replaces secrets with placeholders, using a random salt that is never stored.

    `literals` are replaced whatever their length, as the kind "scrub". With `detectors` off, only they and
    known values are. `workdir` is exempt from the entropy rule, since the manifest holds it anyway. Not
    thread-safe.
    """

    def __init__(
        self,
        literals: Iterable[str] = (),
        detectors: bool = True,
        workdir: str = "",
        policy: int = POLICY_VERSION,
    ) -> None:
        decodes = policy >= _KEEPS_PAYLOADS
        self.policy = POLICY_VERSION if decodes else _KEEPS_PAYLOADS - 1
        """The version of the rules in use. A rerun matches only if it redacts as its recording did."""
        self._finder = _Finder(Detector(guess=detectors, decodes=decodes, public=entropy.spellings(workdir)))
        for literal in filter(None, literals):
            self._finder.learn(literal, "scrub")

    @property
    def values(self) -> Mapping[str, str]:
        """The secret behind each placeholder so far. Never to be stored."""
        return MappingProxyType(self._finder.values)

    def know(self, value: str, kind: str = "known") -> None:
        """Redact this value from now on, whatever it looks like, if it has six characters or more."""
        if len(value := value.strip()) >= MIN_KNOWN:
            self._finder.learn(value, kind)

    def text(self, text: str) -> str:
        """Redact plain text, such as a command, its output or a file."""
        return apply(text, self._finder.text(text))

    def json(self, value: Any) -> Any:
        """Redact the strings and keys of a JSON value. It is copied if it changes."""
        strings = Strings()
        strings.add(value)
        if not (edits := edit_strings(strings, self._finder)):
            return value
        return with_strings(value, (apply(text, edits.get(n, ())) for n, text in enumerate(strings.texts)))

    def body(self, body: str) -> str:
        """Redact a request or reply: JSON, a stream or plain text. Only the secrets' bytes change."""
        return rewrite_request(body, self._finder, self._finder.openings)

    def binary(self, data: bytes) -> bytes:
        """Redact known values and key shapes in bytes that are not text."""
        text = data.decode("utf-8", "surrogateescape")
        return apply(text, self._finder.plain(text, "binary")).encode("utf-8", "surrogateescape")

    def url(self, url: str) -> str:
        """Redact a URL or a request target. Its user name goes too, since that may be a token."""
        if self._finder.detector.guess and (userinfo := shapes.USER_OF_URL.match(url)):
            url = self._hide(url, *userinfo.span(1), "url_credential")
        return self.text(url)

    def argv(self, argv: Sequence[str]) -> list[str]:
        """Redact a command line, and the value of any option such as `--api-key` or `--password`."""
        redacted = []
        for before, argument in zip(["", *argv], map(self.text, argv), strict=False):
            if self._finder.detector.guess:
                if _is_secret_option(before) and not argument.startswith("-"):
                    argument = self._hide(argument, 0, len(argument), "argument")
                elif (named := _NAMED_ARGUMENT.fullmatch(argument)) and is_secret_name(named[1], sure=True):
                    argument = self._hide(argument, *named.span(2), "argument")
            redacted.append(argument)
        return redacted

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Drop credentials and cookies, and redact the rest."""
        return {
            self.text(name): self.text(value) for name, value in headers.items() if not is_secret_name(name)
        }

    def _hide(self, text: str, start: int, end: int, kind: str) -> str:
        secret = text[start:end]
        if not secret or PLACEHOLDER.search(secret):
            return text
        return apply(text, [(start, end, self._finder.name(secret, kind))])


def _is_secret_option(word: str) -> bool:
    return word.startswith("--") and "=" not in word and is_secret_name(word, sure=True)


class _Finder:
    """Finds the edits for a text. It caches them, since each request repeats the conversation."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.values: dict[str, str] = {}
        self.clean: set[str] = set()
        self.openings = Openings[list[Edit]]([])
        self._salt = os.urandom(32)
        self._names: dict[str, str] = {}
        self._unquoted: list[str] = []
        self._edits: dict[tuple[object, ...], Sequence[Edit]] = {}
        self._cached = 0

    def learn(self, value: str, kind: str) -> None:
        kind = re.sub("[^a-z0-9_]", "_", kind.lower())
        self.name(value, kind)
        raw = value.encode("utf-8", "surrogatepass")
        for spelling in (value, quote(raw, safe=""), quote_plus(raw)):
            self.detector.know(spelling, kind)
        if '"' in value or (kind == "scrub" and value.isdigit() and len(value) >= MIN_KNOWN):
            self._unquoted.append(value)
        self.openings.clear()
        self._forget()

    def name(self, secret: str, kind: str) -> str:
        """The placeholder of a secret. It is stable within the run, and unique to that secret."""
        if secret not in self._names:
            salt = self._salt
            while (placeholder := placeholder_for(secret, kind, salt)) in self.values:
                salt += b"\0"
            self._names[secret], self.values[placeholder] = placeholder, secret
        return self._names[secret]

    def plain(self, text: str, form: Form = "text", *, cut_off: bool = False) -> list[Edit]:
        spans = self.detector.find(text, form, cut_off=cut_off)
        edits = [(start, end, self.name(text[start:end], kind)) for start, end, kind in spans]
        needs_escapes = any(escape(text[start:end]) != text[start:end] for start, end, _ in spans)
        if needs_escapes and is_json(apply(text, edits)):
            # The text is JSON once redacted, so restoring would escape the secret. Hide the whole text.
            return [(0, len(text), self.name(text, spans[0][2]))]
        return edits

    def text(self, text: str) -> Sequence[Edit]:
        return () if text in self.clean else self._remembered(text, "text")

    def opaque(self, text: str) -> Sequence[Edit]:
        return self._remembered(text, "opaque")

    def streamed(self, text: str) -> Sequence[Edit]:
        return through_json(text, partial(self.plain, cut_off=True), self._outside_strings)

    def _outside_strings(self, text: str) -> bool:
        """Whether the text holds a known value that is itself JSON, and so lies in no one string."""
        return any(value in text for value in self._unquoted)

    def _remembered(self, text: str, form: Form) -> Sequence[Edit]:
        # A long text is known by its length and keyed 64-bit hash, so that no image is kept alive.
        short = len(text) <= _LONG_TEXT
        key = (form, text) if short else (form, len(text), hash(text))
        if (edits := self._edits.get(key)) is None:
            edits = through_json(text, partial(self.plain, form=form), self._outside_strings)
            if self._cached > _CACHE_SIZE:
                self._forget()
            self._cached += (len(text) if short else 0) + _ENTRY_SIZE * (1 + len(edits))
            if short and form == "text" and not edits:
                self.clean.add(text)
            else:
                self._edits[key] = edits
        return edits

    def _forget(self) -> None:
        self.clean.clear()
        self._edits.clear()
        self._cached = 0
