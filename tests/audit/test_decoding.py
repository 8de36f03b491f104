"""The decoder, and the reader of shell text."""

import base64
import bz2
import codecs
import gzip
import io
import lzma
import random
import zipfile
import zlib
from urllib.parse import quote_from_bytes

import pytest

from orca.audit.decoding import Decoder
from orca.audit.shell import parse
from tests.audit.imagined import worst

TEXT = b"TOKEN=made-up/value+0123456789"


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return packed.getvalue()


BINARY = [gzip.compress, zlib.compress, bz2.compress, lzma.compress, zipped]
PRINTABLE = [
    base64.encodebytes,
    base64.urlsafe_b64encode,
    lambda data: base64.b32encode(data).lower().rstrip(b"="),
    lambda data: data.hex(" ").encode(),
    lambda data: quote_from_bytes(data).encode(),
    lambda data: "".join(f"\\x{byte:02x}" for byte in data).encode(),
    lambda data: str([*data]).encode(),
    lambda data: base64.b64encode(data)[::-1],
    lambda data: codecs.encode(base64.b64encode(data).decode(), "rot13").encode(),
    lambda data: codecs.encode(base64.b64encode(data).decode(), "rot13").encode()[::-1],
]


@pytest.mark.parametrize("outer", PRINTABLE)
@pytest.mark.parametrize("inner", [bytes, base64.b64encode, *BINARY])
def test_two_layers_are_undone_amid_other_text(inner, outer):
    decoder = Decoder()
    assert any(TEXT in each.data for each in decoder.readings(b'{"data": "%b"}' % outer(inner(TEXT))))
    assert not decoder.exhausted


def test_a_bomb_costs_no_more_than_the_allowance():
    bomb = gzip.compress(gzip.compress(b"QUJDREVGR0hJSktM " * 60_000) * 200)
    decoder = Decoder(allowance=4 << 20)
    assert sum(len(each.data) for each in decoder.readings(bomb)) < 5 << 20 and decoder.exhausted


def test_commands_are_split_with_what_feeds_them():
    cat, rev, send, shell = parse("""k=$(cat <'a b' | rev) # why\nsend "-$k" 2>&1 >>log | sh <<E\nid\nE""")
    assert (cat.words, cat.reads, rev.piped) == (["cat"], ["a b"], [cat])
    assert (send.words, send.writes, send.substituted) == (["send", "-$()"], ["log"], [cat, rev])
    assert (shell.piped, shell.stdin) == ([send], "id\n")


@pytest.mark.parametrize("seed", range(3))
def test_any_text_is_taken(seed):
    pieces = [
        *"'\"`$(){}<>|&;\\\n #=",
        "<<E",
        "$(",
        "a=$a$a ",
        "sh -c ",
        "eval ",
        "curl ",
        "cd ",
        "for ",
        "x ",
        "sudo ",
    ]
    pick = random.Random(seed).choices
    for text in ("$(" * 5000, "a=x;" + "a=$a$a;" * 200, *("".join(pick(pieces, k=40)) for _ in range(200))):
        assert "sandbox-probe" in worst(f"unshare -U; {text}")
