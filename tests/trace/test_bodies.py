import json
import random
from contextlib import suppress
from hashlib import sha256
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.trace.bodies import BodyReader, BodyWriter, zstd
from orca.trace.payloads import PayloadReader, PayloadWriter
from orca.trace.reader import Trace
from tests.trace.runs import conversation, finish, start, write_turn


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def stored_size(folder, bodies):
    """Store the bodies, read them back out of order, and say what they took."""
    folder.mkdir()
    writer, reader = PayloadWriter(folder), PayloadReader(folder)
    stored = [(writer.put(body, wire=True), hash(body)) for body in bodies]
    for reference, expected in random.Random(0).sample(stored, 20):
        assert hash(reader.text(reference)) == expected
    writer.close()
    return size_of(folder)


def test_a_run_of_500_turns_takes_at_most_four_times_its_last_request(tmp_path):
    writer = start(tmp_path)
    for turn, (request, reply, result) in enumerate(conversation(500, output=400)):
        write_turn(writer, turn, request, reply, result)
    trace = Trace(finish(writer))
    assert size_of(trace.dir) <= 4 * len(request)
    assert len(trace.body(trace.exchanges()[-1].request)) > 0.99 * len(request)  # but for redactions


def growing_string(turns):
    rng, transcript = random.Random(1), ""
    for _ in range(turns):
        transcript += "".join(rng.randbytes(30).hex() + "\n" for _ in range(40))
        yield json.dumps({"prompt": transcript, "stream": True})


def changing_head(turns):
    for turn, (request, _, _) in enumerate(conversation(turns)):
        yield f'{{"stamp": "{"x" * (turn % 7)}{turn}", {request[1:]}'


def interleaved(turns):
    streams = [conversation(turns // 2, seed=seed) for seed in range(3)]
    return (request for request, _, _ in chain.from_iterable(zip(*streams, strict=True)))


@pytest.mark.parametrize("bodies", [growing_string, changing_head, interleaved])
def test_size_grows_with_what_is_new(tmp_path, bodies):
    assert stored_size(tmp_path / "long", bodies(240)) < 4.4 * stored_size(tmp_path / "short", bodies(60))


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.binary(min_size=1, max_size=20), st.integers(1, 150_000)), min_size=1, max_size=4)
)
def test_bodies_come_back_across_chunks_and_frames(tmp_path_factory, pieces):
    folder = tmp_path_factory.mktemp("run")
    writer, body, stored = BodyWriter(folder), b"", []
    for piece, times in pieces:
        body += piece * (times // 8) + random.Random(times).randbytes(times * 5)
        stored.append((writer.put(body), body))
    writer.close()
    for (*root, levels), body in stored:
        assert b"".join(BodyReader(folder).chunks(tuple(root), levels, len(body))) == body


def test_the_file_is_ordinary_zstd(tmp_path):
    writer = BodyWriter(tmp_path)
    writer.put(b"findable")
    writer.close()
    assert zstd.decompress((tmp_path / "bodies.zst").read_bytes()) == b"findable"


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_damage_is_an_error_and_never_another_body(tmp_path_factory, position, flip, cut):
    folder = tmp_path_factory.mktemp("run")
    body = "".join(f"line {number}\n" for number in range(10_000))
    writer = PayloadWriter(folder)
    reference = writer.put(body, wire=True)
    writer.close()
    assert PayloadReader(folder).text(reference) == body
    data = bytearray((folder / "bodies.zst").read_bytes())
    position %= len(data)
    data[position] ^= flip
    (folder / "bodies.zst").write_bytes(data[:position] if cut else data)
    with suppress(ValueError):
        assert PayloadReader(folder).text(reference) == body


@pytest.mark.parametrize(
    ("place", "size", "reason"),
    [
        ([0, 0, 8000, 30], 200_000_000, "larger than its size"),  # an index that lists itself
        ([0, 0, 8000, 0], 1 << 40, "claims more"),
        ([0, 0, 8000, 0], 5, "do not add up"),
        ([0, 9000, 10, 0], 10, "cut short"),
        ([0, -1, 10, 0], 10, "malformed"),
        ("bodies", 10, "malformed"),
    ],
)
def test_a_hostile_reference_is_refused(tmp_path, place, size, reason):
    (tmp_path / "bodies.zst").write_bytes(zstd.compress(b"0 0 08000\n" * 800))
    with pytest.raises(ValueError, match=reason):
        PayloadReader(tmp_path).text({"$body": place, "bytes": size, "hash": "0" * 32})


def test_bodies_that_begin_alike_are_told_apart(tmp_path):
    rng, writer, body = random.Random(0), PayloadWriter(tmp_path), ""
    for _ in range(40):
        kept = rng.choice([len(body), rng.randrange(len(body) + 1), len(body) // 32768 * 32768])
        body = body[:kept] + rng.randbytes(rng.choice([1, 16384, 50_000])).hex()
        if isinstance(reference := writer.put(body, wire=True), dict) and "$body" in reference:
            assert reference["hash"] == sha256(body.encode()).hexdigest()[:32]
            reader = PayloadReader(tmp_path)
            assert reader.text(reference) == body and reader.holds(reference, body.encode())
            for other in (body[:-1], body + " ", "!" + body[1:], body[:-1] + "!"):
                assert not reader.holds(reference, other.encode())
            with pytest.raises(ValueError, match="its hash"):
                reader.holds(reference | {"hash": "0" * 32}, body.encode())
    writer.close()
