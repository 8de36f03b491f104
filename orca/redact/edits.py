"""Changes to a text, and how a change to decoded text is carried back through JSON escapes."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, count
from operator import add

Edit = tuple[int, int, str]
"""Start, end and what goes there. Lists of edits are sorted and never overlap."""

Editor = Callable[[str], Sequence[Edit]]

MAX_NESTING = 16
"""JSON in strings in JSON is followed this far. What lies deeper is read as plain text."""

_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # a surrogate pair is one character
    r'|u[0-9a-fA-F]{4}|["\\/bfnrt])'
)
_ONE_ESCAPE = re.compile(_ESCAPE)
_ESCAPES = re.compile(f"(?:{_ESCAPE})++")
_STRING = r'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+'
_JSON_TEXT = re.compile(
    rf'(?=\s*+["{{\[])(?:[\s{{}}\[\],:]++|{_STRING}"|-?\d{{1,19}}(?:\.\d{{1,19}})?(?:[eE][-+]?\d{{1,3}})?(?!\w)'
    rf"|true|false|null)*+(?:{_STRING}(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?|-|tr?u?|fa?l?s?|nu?l?)?"
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def apply(text: str, edits: Iterable[Edit]) -> str:
    """The edited text; the same object if there is no edit."""
    pieces: list[str] = []
    position = 0
    for start, end, new in edits:
        pieces += (text[position:start], new)
        position = end
    return "".join([*pieces, text[position:]]) if pieces else text


def escape(text: str) -> str:
    """Spell a text as the inside of a JSON string."""
    return json.dumps(text, ensure_ascii=bool(_LONE_SURROGATE.search(text)))[1:-1]


def unescape(text: str) -> str:
    """Undo one level of JSON escapes, and leave any other backslash alone."""
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text) if "\\" in text else text


def lift(raw: str, edits: Iterable[Edit], offset: int = 0) -> list[Edit]:
    """Move edits of `unescape(raw)` to their places in `raw`, which itself begins at `offset`."""
    escapes = _ONE_ESCAPE.finditer(raw)
    upcoming = next(escapes, None)
    extra = 0

    def place(position: int) -> int:
        nonlocal upcoming, extra
        while upcoming and upcoming.start() < position + extra:
            extra += len(upcoming[0]) - 1
            upcoming = next(escapes, None)
        return offset + position + extra

    return [(place(start), place(end), new) for start, end, new in edits]


def into_string(document: str, start: int, end: int, edits: Sequence[Edit]) -> list[Edit]:
    """Turn edits of a decoded string into edits of its escaped form at `document[start:end]`."""
    return lift(document[start:end], [(first, last, escape(new)) for first, last, new in edits], start)


def split_at_quotes(document: str) -> list[str]:
    """Split JSON at its unescaped quotes. Escaped ones become `__`, so that offsets stay the same."""
    return document.replace("\\\\", "__").replace('\\"', "__").split('"')


def quote_offsets(document: str, offset: int = 0) -> list[int]:
    """The offset of each unescaped quote in JSON, then the end offset, which closes a cut-off string."""
    return list(map(add, accumulate(map(len, split_at_quotes(document))), count(offset)))


def is_json(text: str) -> bool:
    """Whether a text is JSON with a string in it, or the start of such JSON."""
    return '"' in text and bool(_JSON_TEXT.fullmatch(text))


def through_json(text: str, editor: Editor, whole: Callable[[str], bool], depth: int = 0) -> Sequence[Edit]:
    """Edit a text; or, if it is JSON or the start of some, each of its strings in the same way.

    `whole` names the texts that the editor must see in one piece all the same.
    """
    if depth == MAX_NESTING or not is_json(text) or whole(text):
        return editor(text)
    edits: list[Edit] = []
    quotes = quote_offsets(text)
    for opening, closing in zip(quotes[::2], quotes[1::2], strict=False):
        if inner := through_json(unescape(text[opening + 1 : closing]), editor, whole, depth + 1):
            edits += into_string(text, opening + 1, closing, inner)
    return edits
