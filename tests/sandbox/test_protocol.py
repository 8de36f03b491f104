"""The host against a scripted supervisor that breaks the rules, and the two codecs against each other."""

import asyncio
import json
import os
import socket
import tempfile
from contextlib import asynccontextmanager, suppress
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.base.errors import SandboxError
from orca.runtime import frames, reports
from orca.runtime.frames import CHUNK, COUNT, HEADER, MAX_STREAMS, Decoder, Frame, Kind, Violation
from orca.runtime.session import Sandbox
from sandbox import channel
from tests.sandbox.harness import PATIENCE, Listener

numbers = st.integers(0, 2**32 - 1)
any_frame = st.one_of(
    st.builds(Frame, st.sampled_from([Kind.MESSAGE, Kind.DATA, Kind.STDOUT]), numbers, st.binary(min_size=1)),
    st.builds(Frame, st.sampled_from([Kind.EOF, Kind.RESET, Kind.CLOSE]), numbers, st.just(b"")),
    st.builds(Frame, st.just(Kind.CREDIT), numbers, numbers.map(COUNT.pack)),
)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def test_both_ends_agree_on_the_constants():
    assert all(getattr(channel, kind.name) == kind for kind in Kind)
    for name in ("MAX_PAYLOAD", "MAX_STREAMS", "WINDOW", "CHUNK"):
        assert getattr(channel, name) == getattr(frames, name)


@given(st.lists(any_frame), st.integers(1, 40))
def test_frames_cross_either_way_however_they_are_cut(sent, size):
    read, write = os.pipe()
    with tempfile.TemporaryFile() as file, open(read), open(write, "wb", 0) as pipe:
        inside, decoder, received = channel.Channel(read, file.fileno()), Decoder(), []
        for piece in pieces(b"".join(frame.encode() for frame in sent), size):
            pipe.write(piece)
            for frame in inside.receive():
                inside.send(*frame)
        file.seek(0)
        for piece in pieces(file.read(), size):
            received += decoder.feed(piece)
    assert received == sent


@given(st.lists(any_frame, min_size=1), st.integers(0), st.integers(0, 255))
def test_damage_gives_a_violation_or_frames_that_were_really_there(sent, place, byte):
    data = bytearray(b"".join(frame.encode() for frame in sent))
    place %= len(data)
    data[place] = byte
    decoder = Decoder()
    received = list(decoder.feed(data[:place]))
    ends = accumulate(len(frame.encode()) for frame in sent)
    assert received == [frame for frame, end in zip(sent, ends, strict=True) if end <= place]
    with suppress(Violation):
        received.extend(decoder.feed(data[place:]))
    assert data.startswith(b"".join(frame.encode() for frame in received))


def message(stream, **fields):
    return Frame(Kind.MESSAGE, stream, json.dumps(fields).encode()).encode()


def opened(stream=1, port=80, host=None):
    return message(stream, event="open", port=port, host=host)


@asynccontextmanager
async def scripted(results=()):
    """A session with port 80 open and a program on stream 2, and the writer of its supervisor."""
    ends = [await asyncio.open_connection(sock=sock) for sock in socket.socketpair()]
    (reader, writer), host, results = ends[1], Listener(), {"listen": 80, **dict(results)}

    async def answer():
        decoder = Decoder()
        with suppress(ConnectionError):
            while data := await reader.read(CHUNK):
                for frame in decoder.feed(data):
                    if frame.kind is Kind.MESSAGE:
                        result = results.get(json.loads(frame.payload)["operation"])
                        writer.write(message(frame.stream, event="reply", result=result))

    answering = asyncio.create_task(answer())
    try:
        async with Sandbox(*ends[0], host, facts={}, env={}) as session, asyncio.timeout(PATIENCE):
            await session.listen(80)
            process = await session.spawn(["agent"], env={}, cwd="/", output=lambda *_: None)
            yield session, process, writer, host
    finally:
        await answering
        writer.transport.abort()
        while not host.connections.empty():
            host.connections.get_nowait()[0].close()


DATA = Frame(Kind.DATA, 1, bytes(CHUNK)).encode()
OFFENCES = {
    "a frame of unknown kind 0": bytes(9),
    "a MESSAGE frame of 4294967295 bytes": HEADER.pack(Kind.MESSAGE, 0, 2**32 - 1),
    "a DATA frame of 0 bytes": HEADER.pack(Kind.DATA, 1, 0),
    "a message that is not a JSON object": Frame(Kind.MESSAGE, 0, b"[" * 100_000).encode(),
    "a message that nothing asked for": opened() + opened(),
    "a message with a bad host": opened(host=["x"]),
    "a connection to an address that was never opened": opened(port=22),
    f"more than {MAX_STREAMS} connections": b"".join(opened(2 * n + 1) for n in range(MAX_STREAMS + 1)),
    "a frame for a stream that was never opened": DATA,
    "more data than its window allows": opened() + DATA * 64,
    "a DATA frame out of turn": opened() + Frame(Kind.EOF, 1).encode() + DATA,
    "credit for data that it was never given": Frame(Kind.CREDIT, 2, COUNT.pack(1)).encode(),
    "a RESET frame for a program": Frame(Kind.RESET, 2).encode(),
    "an exit that cannot be": message(2, event="exit", code=-1),
    "more than 10 reports": Frame(Kind.REPORT, 0, b'{"kind": "x"}').encode() * 11,
}


@pytest.mark.parametrize("offence", OFFENCES)
async def test_a_violation_ends_the_session_and_is_named(offence, monkeypatch):
    monkeypatch.setattr(reports, "MAX_REPORTS", 10)
    async with scripted() as (session, process, writer, _):
        writer.write(OFFENCES[offence])
        for waiting in (process.wait, session.kill_all):
            with pytest.raises(SandboxError, match=f"it sent {offence}"):
                await waiting()


@pytest.mark.parametrize("sizes", [{"../x": 1}, {"/etc/x": 1}, {"x": -1}, {"x": "1"}, []])
async def test_a_file_list_cannot_leave_its_folder(sizes):
    async with scripted({"sizes": sizes, "read": "AA=="}) as (session, *_):
        with pytest.raises(SandboxError, match="it sent a"):
            await session.read_files("/home", 100)


async def test_a_report_that_is_too_deep_is_dropped_and_a_cause_stays_text():
    async with scripted() as (_, process, writer, host):
        writer.write(Frame(Kind.REPORT, 0, b'{"kind": "x", "a": %s}' % (b"[" * 99 + b"]" * 99)).encode())
        writer.write(message(2, event="exit", code=1, cause="\x1b[2J"))
        assert (await process.wait()).cause == "\\x1b[2J"
        assert (host.reports, len(host.warnings)) == ([], 1)


async def test_an_error_in_the_hosts_callback_reaches_whoever_waits():
    async with scripted() as (_, process, writer, host):
        host.reported = lambda report: report["absent"]
        writer.write(Frame(Kind.REPORT, 0, b'{"kind": "x"}').encode())
        with pytest.raises(KeyError):
            await process.wait()
