"""Search a text for many exact values at once."""

from collections import defaultdict
from collections.abc import Iterator

_FEW = 32  # up to this many values, `str.find` for each is faster than one pass in Python
_HEAD = 4


class ValueSearch:
    """A set of values to look for. A search takes time linear in the text, however many they are."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._short: set[str] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)
        """The lengths of the values that begin with the same `_HEAD` characters."""

    def add(self, value: str) -> None:
        """Look for this value too. It must not be empty."""
        self._values.add(value)
        if len(value) < _HEAD:
            self._short.add(value)
        else:
            self._lengths[value[:_HEAD]].add(len(value))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each occurrence, in no order. Those of different values may overlap."""
        few = len(self._values) <= _FEW
        for value in self._values if few else self._short:
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield start, end
        if few:
            return
        lengths, reached = self._lengths, dict[str, int]()
        for start in [at for at in range(len(text)) if text[at : at + _HEAD] in lengths]:
            for length in lengths[text[start : start + _HEAD]]:
                value = text[start : start + length]
                if len(value) == length and value in self._values and reached.get(value, 0) <= start:
                    reached[value] = start + length
                    yield start, start + length
