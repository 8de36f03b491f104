"""Put live values where a recorded body has placeholders or the recording's own ids."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orca.redact.bodies import rewrite
from orca.redact.edits import Edit, through_json
from orca.redact.placeholder import PLACEHOLDER

_UNMISTAKABLE = 8  # a shorter id is replaced only as a whole word


class Restored(NamedTuple):
    """A body with its values back, and the placeholders that had none, once each."""

    text: str
    missing: list[str]


def restore(body: str, values: Mapping[str, str]) -> Restored:
    """Swap each key of `values`, a placeholder or a plain id, for its value.

    A key is found at any depth of JSON and across a stream's deltas, and its value is escaped to
    suit. What has been put in is not looked at again, so two ids can change places.
    """
    swapper = _Swapper(values)
    return Restored(rewrite(body, swapper), list(swapper.missing))


class _Swapper:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.clean: set[str] = set()
        self.missing: dict[str, None] = {}
        self._values = values
        ids = sorted((key for key in values if key and not PLACEHOLDER.fullmatch(key)), key=len, reverse=True)
        self._pattern = re.compile("|".join([PLACEHOLDER.pattern, *map(_id_pattern, ids)]))

    def text(self, text: str) -> Sequence[Edit]:
        if not (edits := through_json(text, self._swap, whole=lambda _: False)):
            self.clean.add(text)
        return edits

    opaque = streamed = text

    def _swap(self, text: str) -> list[Edit]:
        edits = []
        for match in self._pattern.finditer(text):
            if (value := self._values.get(match[0])) is None:
                self.missing[match[0]] = None
            elif value != match[0]:
                edits.append((match.start(), match.end(), value))
        return edits


def _id_pattern(token: str) -> str:
    if len(token) >= _UNMISTAKABLE:
        return re.escape(token)
    return rf"(?<![A-Za-z0-9]){re.escape(token)}(?![A-Za-z0-9])"
