"""Make untrusted text safe to print: it cannot move the cursor, set the clipboard or reorder a line."""

import codecs
import re

# Controls but for tab and newline, line separators, direction overrides, and lone surrogates.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# An unterminated command string (a title or link) stops at the line's end, so it hides no later text.
_STRING = r"\x1b[\]PX^_][^\x07\x1b\n]{0,4096}"
_CONTROL = r"\x1b\[[0-?]{0,64}[ -/]{0,4}"
_SEQUENCE = re.compile(rf"{_STRING}(?:\x07|\x1b\\)|{_CONTROL}[@-~]|\x1b[ -/]{{0,4}}[0-~]")
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|{_CONTROL}|\x1b[ -/]{{0,4}}|\r)\Z")


def printable(text: str) -> str:
    r"""Make text safe as one line. Control characters are shown as escapes, such as `\x1b` or `\n`."""
    return _spell_out(text).replace("\n", "\\n").replace("\t", "\\t")


def printable_block(text: str) -> str:
    """Make a program's output safe: keep newlines and tabs, drop escape sequences, escape other controls."""
    return _spell_out(_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


class Sanitizer:
    """`printable_block` for a UTF-8 stream that may be cut anywhere."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        """The text that is safe to show so far."""
        text = self._held + self._decoder.decode(data)
        unfinished = _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return printable_block(text[:end])

    def finish(self) -> str:
        """What was held back when the stream ended."""
        text, self._held = self._held + self._decoder.decode(b"", final=True), ""
        return printable_block(text)


def _spell_out(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
