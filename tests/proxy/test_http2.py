"""Clients that speak only HTTP/2, in TLS and in clear text."""

import asyncio
import random
from collections import defaultdict

import pytest
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection

from orca.net import serving
from tests.proxy.rig import rigged

LARGE = random.Random(0).randbytes(3 << 20)


class Client:
    """Keeps each stream's status, body and end."""

    def __init__(self, reader, writer):
        lax = H2Configuration(validate_outbound_headers=False, normalize_outbound_headers=False)
        self.reader, self.writer, self.h2 = reader, writer, H2Connection(lax)
        self.status, self.body, self.end = {}, defaultdict(bytes), {}
        self.h2.initiate_connection()

    @classmethod
    async def decrypted(cls, rig):
        reader, writer = await rig.connect("a.test:443")
        context = rig.trust()
        context.set_alpn_protocols(["h2"])
        await writer.start_tls(context, server_hostname="a.test")
        return cls(reader, writer)

    async def send(self, path="/", body=b"", *headers, method="POST", host="a.test"):
        number = self.h2.get_next_available_stream_id()
        head = [(":method", method), (":scheme", "https"), (":authority", host), (":path", path)]
        self.h2.send_headers(number, [*head, *headers])
        while body:
            if size := min(self.h2.local_flow_control_window(number), 16384):
                self.h2.send_data(number, body[:size])
                body = body[size:]
            else:
                await self.listen()
        self.h2.end_stream(number)
        self.writer.write(self.h2.data_to_send())
        return number

    async def listen(self):
        self.writer.write(self.h2.data_to_send())
        data = await self.reader.read(1 << 16)
        assert data, "the connection was closed"
        for event in self.h2.receive_data(data):
            if isinstance(event, events.ResponseReceived):
                self.status[event.stream_id] = int(dict(event.headers)[b":status"])
            elif isinstance(event, events.DataReceived):
                self.body[event.stream_id] += event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded | events.StreamReset):
                self.end.setdefault(event.stream_id, type(event).__name__)

    async def answer(self, number):
        while number not in self.end:
            await self.listen()
        return self.status.get(number), self.body[number], self.end[number]


async def echo(call, responder):
    await responder.start(200, {"set-cookie": "a=1\nb=2"})
    await responder.write(call.body)
    if call.path == "/hang":
        await asyncio.Event().wait()
    responder.abort() if call.path == "/break" else await responder.finish()


async def test_large_bodies_pass_both_ways_while_other_streams_hang_or_break():
    async with rigged(echo, decrypt=["a.test"]) as rig:
        client = await Client.decrypted(rig)
        hanging, broken = await client.send("/hang", b"so far"), await client.send("/break", b"half")
        assert await client.answer(await client.send("/?a=1", LARGE)) == (200, LARGE, "StreamEnded")
        assert await client.answer(broken) == (200, b"half", "StreamReset")
        assert client.body[hanging] == b"so far" and hanging not in client.end
    assert (str(rig.calls[-1].origin), rig.calls[-1].target) == ("https://a.test", "/?a=1")
    assert not rig.journal.warnings


async def test_clear_text_reaches_the_base_url():
    async with rigged(echo) as rig:
        client = Client(*await rig.dial())
        assert (await client.answer(await client.send("/v1/messages", b"{}")))[:2] == (200, b"{}")
    assert rig.calls[0].origin is None


async def test_a_stream_that_the_client_resets_cancels_its_call():
    began, cancelled = asyncio.Event(), asyncio.Event()

    async def wait(call, responder):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with rigged(wait) as rig:
        client = Client(*await rig.dial())
        number = await client.send()
        await began.wait()
        client.h2.reset_stream(number)
        client.writer.write(client.h2.data_to_send())
        await asyncio.wait_for(cancelled.wait(), 30)


@pytest.mark.parametrize(
    ("arguments", "options", "status"),
    [
        ((), {"host": "b.test"}, 421),
        (("/a/../v1/messages",), {}, 400),
        (("/a HTTP/1.1",), {}, 400),
        ((), {"method": "GET /b"}, 400),
        (("/", b"x" * (2 << 20)), {}, 413),
        (("/", b"x", ("content-encoding", "rot13")), {}, 415),
        (("/", b"x", ("content-type", "application/grpc+proto")), {}, 505),
    ],
    ids=["other host", "dots", "space in path", "space in method", "too large", "encoding", "gRPC"],
)
async def test_a_refused_stream_leaves_the_connection_usable(monkeypatch, arguments, options, status):
    monkeypatch.setattr(serving, "MAX_BODY", 1000)
    async with rigged(echo, decrypt=["a.test", "b.test"]) as rig:
        client = await Client.decrypted(rig)
        assert (await client.answer(await client.send(*arguments, **options)))[0] == status
        assert (await client.answer(await client.send("/", b"next")))[1] == b"next"
    assert len(rig.calls) == len(rig.journal.refusals) == 1
    assert any("gRPC" in warning for warning in rig.journal.warnings) == (status == 505)


async def test_broken_frames_end_the_connection():
    async with rigged() as rig:
        await rig.raw(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\x00\x00\x01\x01\x05\x00\x00\x00\x01\xff")
    assert "HTTP/2" in rig.journal.refusals[0]["reason"] and not rig.calls
