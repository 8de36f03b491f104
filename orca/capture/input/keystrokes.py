"""Parse the bytes that a terminal sends into text and keys. No I/O.

A terminal also answers questions, and reports focus, mouse motion and released keys. None of that is
typing, so it is dropped: in the middle of a secret it would hide the secret from the redactor.
"""

import codecs
import re
from typing import Literal, NamedTuple

Kind = Literal["text", "paste", "key"]

ENTER, ESCAPE, BACKSPACE, LEFT, RIGHT = "\r", "\x1b", "\x7f", "\x1b[D", "\x1b[C"
CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"

_PLAIN = r"[^\x00-\x1f\x7f]+"
_STRING = r"\x1b[\]P_][^\x07\x1b]{1,4096}"
_TOKEN = re.compile(
    rf"""
      (?P<text>{_PLAIN}(?:[\r\n\t]+{_PLAIN})*)  # lines that come at once were pasted
    | \x1b\[200~(?P<paste>.*?)\x1b\[201~
    | (?P<unfinished>\x1b\[200~.*|{_STRING}\x1b?|\x1b\[[0-?]{{0,64}}[ -/]?)\Z
    | (?P<answer>{_STRING}(?:\x07|\x1b\\))
    | \x1b\[M...|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Z]|\x1b[^\x1b]|.
    """,
    re.VERBOSE | re.DOTALL,
)
_REPORT = re.compile(
    r"\x1b\[(?:[?>=].*|[\d;]*[Rnt]|[\d;]*\$y|[IO]|<(?:35|39|43|51);.*|MC..|[\d:]*;\d+:3[\d;:]*[A-Zu~])",
    re.DOTALL,
)
# The kitty keyboard protocol, and xterm's modifyOtherKeys.
_CODED = re.compile(
    r"\x1b\[(?P<code>\d{1,6})(?::(?P<shifted>\d{0,6})(?::\d*)?)?(?:;(?P<held>\d{0,3})(?::\d)?(?:;[\d:]*)?)?u"
)
_OTHER = re.compile(r"\x1b\[27;(\d+);(\d+)~")
_ARROW = re.compile(r"\x1b\[1;(?:1|65|129|193)(?::\d)?([A-D])")
_SHIFT, _CTRL, _LOCKS = 1, 4, 64 | 128
_MOVES = {"A": "Up", "B": "Down", "C": "Right", "D": "Left", "H": "Home", "F": "End"}
_NAMES = {ENTER: "Enter", ESCAPE: "Esc", BACKSPACE: "Backspace", "\t": "Tab", "\x1b[Z": "Shift-Tab"}
_NAMES |= {"\x1b[3~": "Delete", "\x1b[13;2u": "Shift-Enter", "\x1b\r": "Alt-Enter"}
_NAMES |= {f"\x1b{mode}{letter}": name for mode in "[O" for letter, name in _MOVES.items()}


class Key(NamedTuple):
    """Text, with line feeds as its line ends, or one other key in a plain terminal's encoding."""

    kind: Kind
    data: str


class KeyReader:
    """Parses input that may be split anywhere. An Escape at the end of a chunk is the Escape key."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> list[Key]:
        """The keys that are now complete."""
        text, self._held = self._held + self._decoder.decode(data), ""
        keys = []
        for token in _TOKEN.finditer(text):
            if token.lastgroup == "unfinished":
                self._held = token[0]
            elif token.lastgroup == "text":
                keys.append(Key("text", _with_line_feeds(token[0])))
            elif token.lastgroup == "paste":
                keys.append(Key("paste", _with_line_feeds(token["paste"])))
            elif token.lastgroup is None and not _REPORT.fullmatch(token[0]):
                keys.append(_plain_encoding(token[0]))
        return keys


def name_of(key: str) -> str:
    """A key's name for people, such as `<Ctrl-C>`."""
    if key not in _NAMES and len(key) == 1 and key < " ":
        return f"<Ctrl-{chr(ord(key) + 64)}>"
    mouse = key.startswith(("\x1b[<", "\x1b[M"))
    return f"<{_NAMES.get(key, 'Mouse' if mouse else 'Key')}>"


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _plain_encoding(key: str) -> Key:
    if arrow := _ARROW.fullmatch(key):
        return Key("key", f"\x1b[{arrow[1]}")
    if coded := _CODED.fullmatch(_OTHER.sub(r"\033[\2;\1u", key)):
        held = (int(coded["held"] or 1) - 1) & ~_LOCKS
        character = chr(int(coded["shifted"] or coded["code"]))
        if character.isprintable() and held in (0, _SHIFT):
            return Key("text", character.upper() if held and not coded["shifted"] else character)
        if held == _CTRL and "a" <= character <= "z":
            return Key("key", chr(ord(character) & 31))
        if not held and character.isascii():
            return Key("key", character)
    return Key("key", key)
