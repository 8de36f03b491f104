"""Untrusted text, made safe for a terminal: it can move no cursor, set no clipboard, reorder no line."""

import codecs
import re

# Controls but for tab and newline, line separators, direction overrides, and lone surrogates.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A command string (a title, a link) ends at its line, so that one left open cannot hide what follows.
_STRING = r"\x1b[\]PX^_][^\x07\x1b\n]{0,4096}"
_CONTROL = r"\x1b\[[0-?]{0,64}[ -/]{0,4}"
_SEQUENCE = re.compile(rf"{_STRING}(?:\x07|\x1b\\)|{_CONTROL}[@-~]|\x1b[ -/]{{0,4}}[0-~]")
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|{_CONTROL}|\x1b[ -/]{{0,4}}|\r)\Z")


def printable(text: str) -> str:
    """One line. What a terminal would act on is spelled out, as in `\\x1b` or `\\n`."""
    return _spell_out(text).replace("\n", "\\n").replace("\t", "\\t")


def printable_block(text: str) -> str:
    """A program's output. Lines and tabs stay, escape sequences go, other controls are spelled out."""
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
