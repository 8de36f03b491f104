"""From a terminal's bytes to what is stored, and from an agent's bytes to its screen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.capture.input.entries import Cue, DraftEntry
from orca.capture.input.keystrokes import KeyReader
from orca.capture.input.screen import MAX_COLUMNS, Screen
from orca.redact.redactor import Redactor

SECRET = "sk-ant-api03-Zq7xK2mP9vL4nR8tW1yB6cD3"
HEAD, TAIL = SECRET[:10], SECRET[10:]
LEFT, RIGHT = "\x1b[D", "\x1b[C"


def entry_of(*chunks, calling=False):
    reader, draft = KeyReader(), DraftEntry()
    for chunk in chunks:
        for key in reader.feed(chunk if isinstance(chunk, bytes) else chunk.encode()):
            draft.add(key, lambda: Cue(0, False, calling, (24, 80)))
    return draft.finish(Redactor())


@pytest.mark.parametrize(
    "chunks",
    [
        [*SECRET],
        [HEAD, "x", "\x7f", TAIL],
        [HEAD, TAIL[1], LEFT, TAIL[0], RIGHT, TAIL[2:]],
        [HEAD, "\x1b[O", "\x1b[<35;10;4M", "\x1b[I", TAIL],
        [HEAD, "\x1b]11;rgb:11", "11/1111/1111\x07\x1b[?62;4c\x1b[12;1R", TAIL],
        [HEAD, f"\x1b[200~{TAIL[:5]}", f"{TAIL[5:]}\x1b[20", "1~"],
        [HEAD, "\x01", "\x05", TAIL],
        [f"{key}\x1b[{ord(key.lower())};1:3u" for key in SECRET],
        [f"\x1b[{ord(key.lower())};{1 + key.isupper()}u" for key in SECRET],
    ],
    ids=["keys", "typo", "arrows", "focus", "answers", "paste", "home", "releases", "codes"],
)
def test_a_secret_is_found_however_it_is_typed(chunks):
    entry = entry_of("use ", *chunks, "\r")
    assert [step.keys.partition(":")[0] for step in entry.steps] == ["use <secret", "\r"]
    assert entry.steps[0].keys.endswith(">")


@pytest.mark.parametrize(
    ("chunks", "calling", "kind", "text"),
    [
        (["fix it", "\x1b[13u"], False, "prompt", "fix it"),
        ([b"caf\xc3", b"\xa9\r"], False, "prompt", "café"),
        (["\x1b[200~a\rb\x1b[201~", "\r"], False, "prompt", "a\nb"),
        (["a\rb", "\r"], False, "prompt", "a\nb"),
        (["\x1b[1;1:1B", "\x1b[1;1:3B", "\r"], True, "answer", "<Down><Enter>"),
        (["y\r"], True, "answer", "y<Enter>"),
        (["do it another way\r"], True, "prompt", "do it another way"),
        (["\x1b[99;5u"], True, "keys", "<Ctrl-C>"),
        (["\x1b[27;5;100~"], False, "keys", "<Ctrl-D>"),
        (["\x1b"], False, "keys", "<Esc>"),
    ],
)
def test_an_entry_reads_as_it_was_meant(chunks, calling, kind, text):
    entry = entry_of(*chunks, calling=calling)
    assert (entry.kind, entry.text) == (kind, text)


def screen_after(*chunks, size=(4, 20)):
    screen = Screen(size)
    for chunk in chunks:
        screen.feed(chunk)
    return screen.lines()


def test_the_screen_shows_cells_and_no_sequence():
    chunks = (
        b"one\r\ntwo\x1b_Gi=31;AA",
        b"AA\x1b\\\x1b[>7u\x1b[?u\x1b[",
        b"1Gw\x1b[1mh\x1b]0;title\x07\x1b[S",
    )
    assert screen_after(*chunks) == ["who", "", "", ""]
    assert Screen((0, 1 << 40)).size == (1, MAX_COLUMNS)


PIECES = st.sampled_from(
    [*"\x1b[];?:0123456789\r\n\x07\bé漢\u0301", "\x1b[", "\x1b[9999", *"@ABCHJLMPSTXhlnru~"]
)


@given(st.lists(PIECES, max_size=40).map("".join))
def test_no_bytes_break_the_screen_or_the_reader(text):
    assert len(screen_after(text.encode())) == 4
    assert all(key.kind in ("text", "paste", "key") for key in KeyReader().feed(text.encode()))
