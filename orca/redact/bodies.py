"""Edit the decoded text of a body: each JSON string is unescaped, and streamed fragments are joined."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any, Protocol

import orjson

from orca.base.openings import Openings
from orca.redact.edits import Edit, apply, into_string, quote_offsets, split_at_quotes
from orca.redact.protocol import Strings

_OPENS_JSON = re.compile(r"\ufeff?\s*+(?=[{\[])")
_OPENS_STREAM = re.compile(r"\ufeff?\s*+(?:data|event|id|retry|):")
_DATA_LINES = re.compile(r"data:(?<![^\r\n\ufeff]data:)([^\r\n]*+(?:(?:\r\n?|\n)data:[^\r\n]*+)*+)")
_DATA_FIELD = re.compile(r"(?<=[\r\n])data:")
_LINE = re.compile(r"([^\r\n]+)")
_TORN_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?\Z")


class TextEditor(Protocol):
    """Decides which edits to make in each text of a body."""

    @property
    def clean(self) -> Container[str]:
        """Texts that are known to need no edits."""

    def text(self, text: str) -> Sequence[Edit]:
        """Edits for a decoded string, or for anything that is not JSON."""

    def opaque(self, text: str) -> Sequence[Edit]:
        """Edits for an id, a signature or inline media."""

    def streamed(self, text: str) -> Sequence[Edit]:
        """Edits for the joined fragments of a stream, which may have been cut off."""


_Document = tuple[int, int, int]
"""Where some JSON starts and ends in the body, and the position of its first string among all."""


def rewrite(body: str, editor: TextEditor) -> str:
    """Edit JSON, a stream of JSON events or plain text. All but the edits stays byte for byte."""
    strings = Strings()
    return apply(body, _edits(body, _read(body, strings), strings, editor))


def rewrite_request(body: str, editor: TextEditor, openings: Openings[list[Edit]]) -> str:
    """Do as `rewrite` does, but take the edits of the messages that were sent before from `openings`."""
    known = openings.of(body)
    rest = known.cut_from(body)
    if not rest.startswith("{") or not (value := _parse(rest)):
        return rewrite(body, editor)
    strings, skipped = Strings(), len(body) - len(rest)
    strings.add(value)
    edits = list(known.learned)
    for start, end, new in _edits(rest, [(0, len(rest), 0)], strings, editor):
        shift = skipped if start >= known.first else 0
        edits.append((start + shift, end + shift, new))
    edits.sort()
    openings.extend(known, body, lambda span, _: [edit for edit in edits if edit[0] in span])
    return apply(body, edits)


def _edits(body: str, documents: list[_Document], strings: Strings, editor: TextEditor) -> list[Edit]:
    edits = list(_edits_between(body, documents, editor))
    quotes: dict[int, list[int]] = {}
    for position, inner in edit_strings(strings, editor).items():
        start, end, first = documents[bisect_right(documents, position, key=itemgetter(2)) - 1]
        if start not in quotes:
            quotes[start] = quote_offsets(body[start:end], start)
        n = 2 * (position - first)
        edits += into_string(body, quotes[start][n] + 1, quotes[start][n + 1], inner)
    return sorted(edits)


def edit_strings(strings: Strings, editor: TextEditor) -> dict[int, Sequence[Edit]]:
    """The edits of each string that has any, by its position."""
    texts, clean = strings.texts, editor.clean
    edits: dict[int, Sequence[Edit]] = {}
    fragments: set[int] = set()
    for lane in strings.lanes.values():
        fragments.update(lane)
        pieces = [texts[position] for position in lane]
        if joined := editor.streamed("".join(pieces)):
            edits.update((lane[n], shares) for n, shares in _share_out(joined, pieces).items())
    for position in [n for n, text in enumerate(texts) if text not in clean and n not in fragments]:
        read = editor.opaque if position in strings.opaque else editor.text
        if found := read(texts[position]):
            edits[position] = found
    return edits


def _share_out(edits: Sequence[Edit], pieces: list[str]) -> dict[int, list[Edit]]:
    """Split edits of a joined text among its pieces. New text goes into the piece where the edit starts."""
    starts = [0, *accumulate(map(len, pieces))]
    shares: dict[int, list[Edit]] = defaultdict(list)
    for start, end, new in edits:
        n = bisect_right(starts, start) - 1
        while starts[n] < end:
            shares[n].append((max(start - starts[n], 0), min(end, starts[n + 1]) - starts[n], new))
            n, new = n + 1, ""
    return shares


def _edits_between(body: str, documents: list[_Document], editor: TextEditor) -> Iterator[Edit]:
    """Edit what is not JSON: a stream's framing and comments, or the whole of a plain body."""
    gap, clean = 0, editor.clean
    for start, end, _ in [*documents, (len(body), 0, 0)]:
        if (text := body[gap:start]) not in clean:
            yield from ((gap + first, gap + last, new) for first, last, new in editor.text(text))
        gap = end


def _read(body: str, strings: Strings) -> list[_Document]:
    """Find the JSON in a body and collect its strings."""
    if _OPENS_STREAM.match(body):
        return _read_events(body, _DATA_LINES, strings)
    if not (opening := _OPENS_JSON.match(body)):
        return []
    text = body[opening.end() :]
    if (value := _parse(text) or _parse_torn(text)) is None:
        return _read_events(body, _LINE, strings)
    strings.add(value, event=isinstance(value, list))  # without alt=sse, Gemini streams one long array
    return [(opening.end(), len(body), 0)]


def _read_events(body: str, pattern: re.Pattern[str], strings: Strings) -> list[_Document]:
    documents = []
    for match in pattern.finditer(body):
        data, first = match[1], len(strings.texts)
        if "\n" in data or "\r" in data:
            data = _DATA_FIELD.sub("     ", data)
        if (value := _parse(data)) is not None:
            strings.add(value, event=True)
        elif match.end() == len(body) and (value := _parse_torn(data)) is not None:
            _add_torn(value, strings)
        else:
            continue
        documents.append((match.start(1), match.end(), first))
    return documents


def _add_torn(value: Any, strings: Strings) -> None:
    """Add an event that was cut off. If it lost its indexes, it continues the latest text of its kind."""
    lanes = strings.lanes
    earlier = list(lanes)
    strings.add(value, event=True)
    for lane in list(lanes)[len(earlier) :]:
        if alike := [lanes[other] for other in earlier if other[-1] == lane[-1]]:
            max(alike, key=lambda positions: positions[-1]).extend(lanes.pop(lane))


def _parse(text: str) -> Any:
    """Parse a JSON object or array. None if it is invalid, or if a repeated key would hide a string."""
    try:
        value = orjson.loads(text)
        # A repeated key drops the earlier value, which shows as a lower count of quotes.
        if orjson.dumps(value).count(b'"') == text.count('"') and "u0022" not in text:
            return value if isinstance(value, (dict, list)) else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    try:  # slower, but it takes lone surrogates
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, (dict, list)) else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("repeated key")
    return value


def _parse_torn(text: str) -> Any:
    """Parse JSON whose end is missing, by closing what is open."""
    pieces = split_at_quotes(text)
    if len(pieces) % 2 == 0:
        torn = _TORN_ESCAPE.search(pieces[-1][-6:])
        text = text[: len(text) - (len(torn[0]) if torn else 0)] + '"'
    else:
        text = text.rstrip(", \r\n")
    closers: list[str] = []
    for bracket in re.findall(r"[][{}]", "".join(pieces[::2])):
        if bracket in "[{":
            closers.append("]" if bracket == "[" else "}")
        elif closers:
            closers.pop()
    for filler in ("", "0", ":0") if closers else ():
        if (value := _parse(text + filler + "".join(reversed(closers)))) is not None:
            return value
    return None
