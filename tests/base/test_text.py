import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.base.text import Sanitizer, printable, printable_block

PARTS = [
    "\x1b",
    "[",
    "]",
    "\\",
    "31",
    ";",
    "m",
    "\x07",
    "\r",
    "\n",
    "\t",
    "\x9b",
    "\u202e",
    "北",
    "🦀",
    " ",
    "P",
]
tricky = st.lists(st.sampled_from(PARTS)).map("".join)


@pytest.mark.parametrize(
    ("text", "line", "block"),
    [
        ("naïve 北🦀 a\\b", "naïve 北🦀 a\\b", "naïve 北🦀 a\\b"),
        ("a\tb\r\nc\rd", "a\\tb\\r\\nc\\rd", "a\tb\nc\nd"),
        ("\x1b[31mred\x1b[0m", "\\x1b[31mred\\x1b[0m", "red"),
        ("\x1b]52;c;aGk=\x07ok", "\\x1b]52;c;aGk=\\x07ok", "ok"),
        ("\x1b]0;open\nseen", "\\x1b]0;open\\nseen", "0;open\nseen"),
        ("\x9b2J\u202e\udcff", "\\x9b2J\\u202e\\udcff", "\\x9b2J\\u202e\\udcff"),
    ],
)
def test_examples(text, line, block):
    assert (printable(text), printable_block(text)) == (line, block)


@given(tricky | st.text(st.characters()))
def test_nothing_is_left_that_a_terminal_acts_on(text):
    for character in printable(text) + printable_block(text).replace("\n", "").replace("\t", ""):
        assert unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp") and character != "\u202e"
    assert printable(f"a{text}").startswith("a") and printable_block(f"a{text}").startswith("a")


@given(tricky, st.integers(1, 9))
def test_a_stream_reads_the_same_however_it_is_cut(text, size):
    data, sanitizer = text.encode(), Sanitizer()
    parts = [sanitizer.feed(data[start : start + size]) for start in range(0, len(data), size)]
    assert "".join(parts) + sanitizer.finish() == printable_block(text)


def test_an_open_sequence_holds_back_only_so_much():
    assert Sanitizer().feed(b"\x1b]" + b"x" * 5000) == "x" * 5000
