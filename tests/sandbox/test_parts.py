import ast
import struct
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orca.base.dirs import bundled
from sandbox.dns import Names
from sandbox.excerpt import HALF, Excerpt


def excerpt(data, size=5000):
    kept = Excerpt()
    for start in range(0, len(data), size):
        kept.add(data[start : start + size])
    assert kept.size == len(data)
    return kept.text()


@given(st.integers(0, 2 * HALF), st.integers(100, 3 * HALF))
def test_output_that_fits_is_kept_whole(length, size):
    data = b"".join(b"%d," % n for n in range(9000))[:length]
    assert excerpt(data, size) == data.decode()


@given(st.integers(0, 60), st.sampled_from(["\n", " "]), st.integers(100, 3 * HALF))
def test_a_cut_leaves_no_part_of_a_token(shift, separator, size):
    token = "sk-" + "é" * 20
    head, _, tail = excerpt(
        f"{'.' * shift}{separator}{(token + separator) * 3000}{'.' * shift}".encode(), size
    ).partition("[...")
    assert set((head + tail.partition("...]\n")[2]).replace(".", "").split()) == {token}


def test_one_endless_word_is_left_out():
    assert excerpt(b"x" * 3 * HALF) == f"[... {3 * HALF} bytes left out ...]\n"


def test_a_cut_leaves_no_part_of_a_key_block():
    block = b"-----BEGIN PRIVATE KEY-----\n" + b"c2VjcmV0\n" * 300 + b"-----END PRIVATE KEY-----\n"
    filler = b"line\n" * (HALF // 5 - 200)
    text = excerpt(filler + block + filler + block + filler)
    assert "c2VjcmV0" not in text and text.count("line\n") == 2 * filler.count(b"\n")


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


def test_each_name_keeps_its_own_address():
    names = Names()
    first, second, again = (names.answer(query(name))[-4:] for name in (b"a.test", b"b.test", b"A.TEST"))
    assert first == again != second and first[0] == second[0] == 127
    assert names.name_of(".".join(map(str, second))) == "b.test"


@pytest.mark.parametrize(("asked", "code"), [(query(b"a.test", 28), 0), (query(b"a\x00b.test"), 3)])
def test_other_questions_get_no_address(asked, code):
    _, flags, _, answers = struct.unpack_from(">4H", Names().answer(asked))
    assert (flags & 15, answers) == (code, 0)


@example(24, b"trailing bytes")
@given(st.integers(0, 24), st.binary())
def test_a_damaged_query_gets_its_own_id_back_or_nothing(keep, rest):
    asked = query(b"a.test")[:keep] + rest
    reply = Names().answer(asked)
    if keep == len(query(b"a.test")):  # the question is whole, whatever follows it
        assert reply == Names().answer(query(b"a.test")) is not None
    assert reply is None or (reply[:2] == asked[:2] and reply[2] & 0x80)


def test_the_code_inside_needs_only_python_3_9():
    for path in bundled("sandbox").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert {name.split(".")[0] for name in names} <= {*sys.stdlib_module_names, "sandbox"}, path
