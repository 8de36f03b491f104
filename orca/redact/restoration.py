"""Put live values where a recorded body has placeholders, or values that belong to the recording."""

import re
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from orca.redact.bodies import rewrite
from orca.redact.edits import Edit, apply, is_json, through_json
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.search import ValueSearch

HERE = "\0"
"""Stands for the number in the text that a cue is searched in."""
_UNMISTAKABLE = 8  # a shorter id is replaced only as a whole word
_CUE_REACH = 80
_SHORT_HASH = 6
_HASH = re.compile(r"[0-9a-f]{7,}")
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # source code holds escaped line ends
_HASH_PREFIX = re.compile(rf"{_WORD_START}[0-9a-f]{{{_SHORT_HASH},}}(?![A-Za-z0-9])")
_STARTS_WORD = re.compile(_WORD_START)
_GOES_ON = re.compile(r"[A-Za-z0-9]|(?<=\d)\.\d")
_JSON_NUMBER = re.compile(r'(?<!\\)("\w{1,40}"\s*:\s*)("?)(\d{1,19})\2(?=\s*[,}])')


class Restored(NamedTuple):
    """A body with its values back, and the placeholders that had none, once each."""

    text: str
    missing: list[str]


def restore(body: str, values: Mapping[str, str], cues: Mapping[str, str] = MappingProxyType({})) -> Restored:
    """Swap each key of `values` for its value. `cues` holds the cue of each key that has one.

    A key is found at any depth of JSON and across a stream's deltas, and its value is escaped to
    suit. What has been put in is not looked at again, so two ids can change places.
    """
    substitution = Substitution()
    for old, new in values.items():
        substitution.add(old, new, cues.get(old, ""))
    editor = _BodyEditor(substitution)
    text = rewrite(body, editor)
    return Restored(apply(text, substitution.json_numbers(text)), list(editor.missing))


def fits_cue(cue: str, text: str, start: int, end: int) -> bool:
    """Whether the text around the number at `start:end` shows that it is what the cue describes."""
    around = text[max(0, start - _CUE_REACH) : start] + HERE + text[end : end + _CUE_REACH]
    return re.search(cue, around) is not None


class Substitution:
    """Replaces placeholders, ids, hashes and their prefixes, and numbers in plain text.

    A short number can mean anything, so it comes with a *cue*: a pattern that the text around it must match.
    """

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self._cues: dict[str, str] = {}
        self._ids = ValueSearch()
        self._hashes: dict[str, str] = {}
        """The longest known hash that begins with each short prefix."""

    def add(self, old: str, new: str, cue: str = "") -> None:
        """Replace `old` with `new` from now on."""
        self.values[old] = new
        if old and not PLACEHOLDER.fullmatch(old):
            self._ids.add(old)
        if cue:
            self._cues[old] = cue
        elif _HASH.fullmatch(old) and _HASH.fullmatch(new) and not (old + new).isdigit():
            head = old[:_SHORT_HASH]
            self._hashes[head] = max(self._hashes.get(head, ""), old, key=len)

    def applied(self, text: str) -> str:
        """The text with its values replaced."""
        return apply(text, self.edits(text)) if self.values else text

    def edits(self, text: str) -> list[Edit]:
        """The replacements to make. Of two that overlap, the earlier wins, and then the longer."""
        edits: list[Edit] = []
        reached = 0
        for start, end, new in sorted(self._candidates(text), key=lambda edit: (edit[0], -edit[1])):
            if start >= reached:
                reached = end
                if new != text[start:end]:
                    edits.append((start, end, new))
        return edits

    def json_numbers(self, document: str) -> list[Edit]:
        """The replacements of numbers in JSON, where the key is the cue: `"session_id": 4711`."""
        return [
            (*found.span(3), self.values[found[3]])
            for found in (_JSON_NUMBER.finditer(document) if self._cues else ())
            if found[3] in self._cues and re.search(self._cues[found[3]], found[1] + HERE)
        ]

    def _candidates(self, text: str) -> Iterator[Edit]:
        for found in PLACEHOLDER.finditer(text):
            yield *found.span(), self.values.get(found[0], found[0])
        for start, end in self._ids.spans(text):
            if self._is_meant(text, start, end):
                yield start, end, self.values[text[start:end]]
        for found in _HASH_PREFIX.finditer(text) if self._hashes else ():
            if (whole := self._hashes.get(found[0][:_SHORT_HASH], "")).startswith(found[0]):
                yield *found.span(), self.values[whole][: len(found[0])]

    def _is_meant(self, text: str, start: int, end: int) -> bool:
        old = text[start:end]
        if len(old) >= _UNMISTAKABLE and not old.isdigit():
            return True
        if not _STARTS_WORD.match(text, start) or _GOES_ON.match(text, end):
            return False
        return old not in self._cues or fits_cue(self._cues[old], text, start, end)


class _BodyEditor:
    def __init__(self, substitution: Substitution) -> None:
        self.clean: set[str] = set()
        self.missing: dict[str, None] = {}
        self._substitution = substitution

    def text(self, text: str) -> Sequence[Edit]:
        edits = through_json(text, self._swap, whole=lambda _: False)
        if (numbers := self._substitution.json_numbers(text)) and is_json(text):
            edits = sorted([*edits, *numbers])
        if not edits:
            self.clean.add(text)
        return edits

    opaque = streamed = text

    def _swap(self, text: str) -> list[Edit]:
        edits = self._substitution.edits(text)
        kept = apply(text, [(start, end, " ") for start, end, _ in edits])  # an id may hold a placeholder
        known = self._substitution.values
        self.missing |= dict.fromkeys(name for name in placeholders(kept) if name not in known)
        return edits
