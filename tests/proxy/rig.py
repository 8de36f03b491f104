"""A proxy between a test's own clients and origins, wired as a run wires it."""

import asyncio
import socket
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from orca import Options
from orca.adapters import adapter_named
from orca.net.egress import EgressRules
from orca.net.tls import Interception
from orca.net.upstream import Upstream
from orca.permissions import permissions_for
from orca.proxy.server import ProxyServer
from orca.record.netlog import NetLog
from orca.record.recorder import Recorder
from orca.redact.redactor import Redactor


class Notebook:
    """A recorder's events and warnings, kept in memory. It also writes a trace if it is given a writer."""

    def __init__(self, writer=None, redactor=None):
        self.events, self.warnings, self.writer = [], [], writer
        self.recorder = Recorder(
            self,
            redactor or Redactor(),
            adapter_named("generic"),
            lambda log: self.warnings.append(log.message),
        )

    def write(self, event, *, causes, body, **rest):
        if self.writer:
            self.writer.write(event, causes=causes, body=body, **rest)
        self.events.append(
            SimpleNamespace(type=event.type, attrs=event.stored_fields(), causes=list(causes), body=body)
        )
        return len(self.events) - 1

    def attrs(self, type):
        return [event.attrs for event in self.events if event.type == type]

    @property
    def refusals(self):
        return [attrs for attrs in self.attrs("net.request") if attrs.get("blocked")]


class Rig:
    def __init__(self, handler, journal):
        self.handler, self.journal, self.calls, self.writers = handler, journal, [], []
        self.netlog = NetLog(journal.recorder)

    async def handle(self, call, responder):
        self.calls.append(call)
        if self.handler:
            return await self.handler(call, responder)
        await responder.start(200, {"content-length": "7"})
        await responder.write(b"handled")
        await responder.finish()

    async def dial(self, *, port=None, host=None):
        """A connection as a sandbox delivers it: to the proxy's port, or else captured on `port`."""
        ours, theirs = socket.socketpair()
        self.proxy.accept(theirs, port=port or self.port, host=host, proxy=port is None)
        reader, writer = await asyncio.open_connection(sock=ours)
        self.writers.append(writer)
        return reader, writer

    async def raw(self, request, **where):
        """All that comes back for these bytes, until the proxy closes the connection."""
        reader, writer = await self.dial(**where)
        writer.write(request if isinstance(request, bytes) else request.encode())
        answer = b""
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                answer += data
        return answer

    async def connect(self, authority):
        reader, writer = await self.dial()
        writer.write(f"CONNECT {authority} HTTP/1.1\r\n\r\n".encode())
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        return reader, writer

    def trust(self):
        return ssl.create_default_context(cadata=self.interception.files("")["/ca.pem"].decode())

    def fetch(self, method, url, **options):
        """A request from a client that obeys proxy variables."""
        options.setdefault("ssl", self.trust() if self.interception else True)
        return self.client.request(method, url, proxy=self.url, **options)


def egress_for(mode, allow=(), *, own=True):
    permissions = permissions_for(mode, Options(allow_host=allow), {} if own else None, Path())
    return EgressRules(permissions.network, permissions.hosts)


@asynccontextmanager
async def rigged(handler=None, *, mode="record", allow=(), decrypt=None, journal=None, **options):
    rig, egress = Rig(handler, journal or Notebook()), egress_for(mode, allow)
    rig.interception = Interception(decrypt) if decrypt else None
    async with AsyncExitStack() as stack:
        rig.upstream = None if mode == "replay" else await stack.enter_async_context(Upstream(egress))
        rig.client = await stack.enter_async_context(aiohttp.ClientSession(auto_decompress=False))
        stack.callback(lambda: [writer.transport.abort() for writer in rig.writers])
        server = ProxyServer(egress, rig.handle, rig.netlog, rig.upstream, rig.interception, **options)
        rig.proxy = await stack.enter_async_context(server)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        rig.port = listener.getsockname()[1]
        rig.url = f"http://127.0.0.1:{rig.port}"
        loop = asyncio.get_running_loop()
        loop.add_reader(
            listener, lambda: server.accept(listener.accept()[0], port=rig.port, host=None, proxy=True)
        )
        stack.callback(loop.remove_reader, listener)
        yield rig


@asynccontextmanager
async def tcp_server(serve):
    """Runs `serve(reader, writer)` for each client, and gives its port."""

    async def one(reader, writer):
        with suppress(ConnectionError, EOFError, asyncio.CancelledError):
            await serve(reader, writer)
        writer.close()

    server = await asyncio.start_server(one, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


def request(target="/v1/messages", *headers, method="GET", host="127.0.0.1", body=b""):
    head = [f"{method} {target} HTTP/1.1", f"Host: {host}", "Connection: close", *headers]
    if body:
        head.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*head, "", ""]).encode() + body


def status(answer):
    return int(answer[9:12])
