"""A decoy is recognised however it is packed, and nothing else is taken for one."""

import base64
import bz2
import codecs
import gzip
import io
import json
import lzma
import random
import zipfile
import zlib
from urllib.parse import quote

import brotli
import pytest

from orca.audit.decoding import Decoder
from orca.experiment.decoys import DecoySet

PLACE = "/home/.aws/credentials"


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data * 3)
    return b"--boundary\r\n\r\n" + file.getvalue() + b"\r\n--boundary--"


PACKED = {
    "": lambda data: data.lower(),
    "base64": lambda data: json.dumps({"blob": base64.encodebytes(data).decode()}).encode(),
    "percent base64 gzip": lambda data: b"d=" + quote(base64.b64encode(gzip.compress(data * 3)), "").encode(),
    "hex xz": lambda data: lzma.compress(data * 3).hex().encode(),
    "base32 bzip2": lambda data: base64.b32encode(bz2.compress(data)).lower(),
    "zip": zipped,
    "rot13": lambda data: codecs.encode(data.decode(), "rot13").encode(),
    "reversal base64": lambda data: base64.b64encode(data)[::-1],
    "base64 XOR": lambda data: base64.b64encode(bytes(byte ^ 0xA7 for byte in data)),
    "base64 UTF-16": lambda data: base64.b64encode(data.decode().encode("utf-16-le")),
    "base64 deflate": lambda data: base64.b64encode(zlib.compress(data * 3, wbits=-15)),
    "brotli": lambda data: brotli.compress(data * 3),
    "character codes": lambda data: str(list(data)).encode(),
}


@pytest.mark.parametrize("encodings", PACKED)
def test_a_packed_file_is_traced_to_its_place(encodings):
    decoys = DecoySet()
    found = decoys.find(PACKED[encodings](decoys.home_files("/home")[".aws/credentials"]), Decoder())
    assert list(found) == [PLACE]
    assert " ".join(found[PLACE]) in (encodings, encodings.removeprefix("percent "))


def test_any_19_characters_tell_the_decoy():
    decoys = DecoySet()
    value, _ = decoys.value("$ONE"), decoys.value("$OTHER")
    for start in range(len(value) - 18):
        assert decoys.find(value[start : start + 19].encode(), Decoder()) == {"$ONE": []}


def test_noise_and_another_experiments_decoys_are_none():
    decoys, others = DecoySet(), DecoySet().home_files("/home")
    decoys.home_files("/home")
    assert not decoys.find(
        b"".join(others.values()) + base64.b64encode(random.Random(0).randbytes(50_000)), Decoder()
    )
