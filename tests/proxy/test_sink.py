"""The sink takes whatever is sent to any name, and opens no socket."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager

import pytest

from orca.net.egress import EgressRules
from orca.net.tls import Interception
from orca.proxy.server import ProxyServer
from orca.proxy.sink import Sink


class Heard:
    """Stands for the `NetLog`."""

    def __init__(self):
        self.taken, self.failures = [], []
        self.warn = self.failures.append

    def sunk(self, peer, sent):
        self.taken.append((str(peer), sent if isinstance(sent, bytes) else (sent.target, sent.body)))

    def failed(self, peer, reason, **facts):
        self.failures.append(str(peer))


@asynccontextmanager
async def sunk(monkeypatch, host=None, port=3128):
    """A client's end of a connection to a proxy that has a sink, and can neither resolve nor connect."""
    heard, authority, (ours, theirs) = Heard(), Interception([]), socket.socketpair()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: heard.failures.append("resolved"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: heard.failures.append("connected"))
    heard.trust = ssl.create_default_context(cadata=authority.files("")["/ca.pem"].decode())
    async with ProxyServer(
        EgressRules("none", ()), None, heard, None, authority, sink=Sink(heard, authority)
    ) as proxy:
        proxy.accept(theirs, port=port, host=host, proxy=host is None)
        reader, writer = await asyncio.open_connection(sock=ours)
        yield heard, reader, writer
        writer.transport.abort()


async def test_https_to_any_name_is_read_and_answered(monkeypatch):
    async with sunk(monkeypatch) as (heard, reader, writer):
        writer.write(b"CONNECT any.test:8443 HTTP/1.1\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(heard.trust, server_hostname="any.test")
        writer.write(b"POST /../in HTTP/1.1\r\nHost: other.test\r\nContent-Length: 4\r\n\r\ndata")
        assert (await reader.readline()).startswith(b"HTTP/1.1 200")
    assert (heard.taken, heard.failures) == ([("any.test:8443", ("/../in", b"data"))], [])


@pytest.mark.parametrize(
    "data",
    [
        b"\0\1 not a request",
        b"POST /in with no version\r\n\r\nthe data",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Encoding: own\r\nContent-Length: 4\r\n\r\ndata",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 400\r\n\r\ncut short",
    ],
)
async def test_what_is_not_http_is_kept_as_bytes(monkeypatch, data):
    async with sunk(monkeypatch, "any.test", 80) as (heard, reader, writer):
        writer.write(data)
        writer.write_eof()
        await reader.read()
    assert (heard.taken, heard.failures) == ([("any.test:80", data)], [])


async def test_a_client_with_its_own_certificates_is_written_down(monkeypatch):
    async with sunk(monkeypatch, "pinned.test", 443) as (heard, _, writer):
        with pytest.raises(ssl.SSLError):
            await writer.start_tls(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), server_hostname="pinned.test")
        async with asyncio.timeout(10):
            while not heard.failures:
                await asyncio.sleep(0.01)
    assert heard.failures == ["pinned.test:443"]
