"""MCP over HTTP: the server that the agent is given, and the client that reaches the real one.

The client runs on the host and adds the config's headers, so their secrets never enter the sandbox.
"""

import asyncio
import hmac
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from aiohttp import web

from orca.capture.mcp.mcp_session import Headers, McpServerState, McpSession
from orca.capture.mcp_configs import ServerConfig
from orca.net.addresses import parse_url
from orca.net.http import Rejected
from orca.net.serving import HttpConnection, HttpResponder, RequestBodies, rejection, serve_socket
from orca.net.upstream import Upstream, UpstreamError, UpstreamReply
from orca.record.flow import McpFlow
from orca.wire import sse
from orca.wire.jsonrpc import MAX_MESSAGE, RpcMessage, parse

MAX_SESSIONS = 1000
_KEEP_ALIVE = 15.0
SESSION = "mcp-session-id"
STREAM = "text/event-stream"
_POSTING = {"content-type": "application/json", "accept": f"application/json, {STREAM}"}
_GOODBYE_SECONDS = 2


@dataclass
class _HttpSession:
    session: McpSession
    remote: "McpHttpClient | None"
    aside: asyncio.Queue[RpcMessage]


class McpHttpServer:
    """Serves `/TOKEN/N` for the Nth server. `upstream` is None in a replay."""

    def __init__(self, servers: Sequence[McpServerState], token: str, upstream: Upstream | None) -> None:
        self._servers = {
            f"/{token}/{n}": server for n, server in enumerate(servers) if server.transport != "stdio"
        }
        self._upstream = upstream
        self._bodies = RequestBodies()
        self._clients: dict[str, _HttpSession] = {}

    async def serve(self, sock: socket.socket) -> None:
        """Serve one connection."""
        await serve_socket(sock, None, lambda _: HttpConnection(self._request, lambda reason: None))

    async def close(self) -> None:
        """End every session."""
        await asyncio.gather(*map(self._end, list(self._clients)))

    async def _request(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            server, answer = self._server_at(request.path), HttpResponder(request)
            key = request.headers.get(SESSION) or request.query.get("session", "")
            if key and (key not in self._clients or self._clients[key].session.server is not server):
                raise Rejected(404, "there is no such session")
            if request.method == "POST":
                await self._post(server, key, request, answer)
            elif request.method == "GET" and (key or server.transport == "sse"):
                await self._get(server, key, request, answer)
            elif request.method == "DELETE" and key:
                await self._end(key)
                await answer.start(204, {})
            else:
                raise Rejected(405, "that needs a session")
        except Rejected as error:
            return rejection(error.status, str(error))
        await answer.finish()
        return answer.response

    async def _post(
        self, server: McpServerState, key: str, request: web.BaseRequest, answer: HttpResponder
    ) -> None:
        async with self._bodies.read(request) as body:
            if len(body) > MAX_MESSAGE:
                raise Rejected(413, f"the message is over {MAX_MESSAGE >> 20} MiB")
            if not (messages := parse(body)):
                raise Rejected(400, "the body is no JSON-RPC message")
        if server.transport == "sse" and not key:
            raise Rejected(405, "this server speaks the older transport, which begins with a GET")
        lasting = bool(key) or messages[0].method == "initialize"
        key = key or self._begin(server)
        headers = {
            name: value
            for name, value in ((name.lower(), value) for name, value in request.headers.items())
            if (name.startswith("mcp-") and name != SESSION) or name == "user-agent"
        }
        try:
            await self._exchange(
                self._clients[key], messages, headers, answer, {SESSION: key} if lasting else {}
            )
        finally:
            if not lasting:
                await self._end(key)

    async def _exchange(
        self,
        client: _HttpSession,
        messages: list[RpcMessage],
        headers: dict[str, str],
        answer: HttpResponder,
        session: dict[str, str],
    ) -> None:
        due = {message.id for message in messages if message.kind == "request"}
        if not due or client.session.server.transport == "sse":
            for message in messages:
                if (task := client.session.from_agent(message, None, headers)) and not due:
                    await asyncio.wait([task])  # or the next message could overtake it
            return await answer.start(202, {"content-length": "0"})
        outbox: asyncio.Queue[RpcMessage] = asyncio.Queue()

        def send(message: RpcMessage) -> None:
            (outbox if due else client.aside).put_nowait(message)
            if message.kind == "response":
                due.discard(message.id)

        for message in messages:
            client.session.from_agent(message, send, headers)
        await answer.start(200, {"content-type": STREAM, **session})
        await _stream(outbox, answer, lambda: bool(due) or not outbox.empty())

    async def _get(
        self, server: McpServerState, key: str, request: web.BaseRequest, answer: HttpResponder
    ) -> None:
        own = None if key else self._begin(server)
        try:
            aside = self._clients[own or key].aside
            await answer.start(200, {"content-type": STREAM})
            await answer.write(sse.encode(f"{request.path}?session={own}", "endpoint") if own else b":\n\n")
            await _stream(aside, answer, lambda: True)
        finally:
            if own:
                await self._end(own)

    def _server_at(self, path: str) -> McpServerState:
        for known, server in self._servers.items():
            if hmac.compare_digest(ascii(path), ascii(known)):
                return server
        raise Rejected(404, "there is no MCP server here")

    def _begin(self, server: McpServerState) -> str:
        if len(self._clients) >= MAX_SESSIONS:
            raise Rejected(429, f"more than {MAX_SESSIONS} MCP sessions are open")
        aside: asyncio.Queue[RpcMessage] = asyncio.Queue()
        session, remote, key = McpSession(server, aside.put_nowait), None, secrets.token_hex(16)
        if server.config and self._upstream:
            session.backend = remote = McpHttpClient(session, server.config, self._upstream)
        self._clients[key] = _HttpSession(session, remote, aside)
        return key

    async def _end(self, key: str) -> None:
        if client := self._clients.pop(key, None):
            await client.session.close()
            if client.remote:
                await client.remote.leave()


async def _stream(queue: asyncio.Queue[RpcMessage], answer: HttpResponder, more: Callable[[], bool]) -> None:
    while more():
        try:
            async with asyncio.timeout(_KEEP_ALIVE):
                message = await queue.get()
        except TimeoutError:
            await answer.write(b":\n\n")
        else:
            await answer.write(b"event: message\ndata: %b\n\n" % message.wire)


class McpHttpClient:
    """The `RealServer` for Streamable HTTP, and for the older SSE transport."""

    def __init__(self, session: McpSession, config: ServerConfig, upstream: Upstream) -> None:
        self._session = session
        self._config = config
        self._upstream = upstream
        self._headers: dict[str, str] = {}
        self._endpoint: asyncio.Future[str] | None = None

    async def send(self, flow: McpFlow) -> None:
        """Post a message, and pass on all that comes back."""
        try:
            await self._post(flow)
        except UpstreamError as error:
            self._session.server.context.recorder.warn(
                f"the MCP server {self._session.server.name}: {error.message}"
            )
            if self._session.is_open(flow):
                self._session.refuse(flow, error.message)

    async def leave(self) -> None:
        """Tell the server that the session is over."""
        if SESSION in self._headers:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS), self._request("DELETE", self._config.url, {}):
                    pass

    async def _post(self, flow: McpFlow) -> None:
        message, old = flow.message, self._config.transport == "sse"
        url = await self._posting_url() if old else self._config.url
        if version := flow.headers.get("mcp-protocol-version"):
            self._headers["mcp-protocol-version"] = version
        async with self._request("POST", url, {**flow.headers, **_POSTING}, message.wire) as reply:
            if SESSION in reply.headers and message.method == "initialize":
                self._headers[SESSION] = reply.headers[SESSION]
            async for event in _events(reply):
                for answer in parse(event.data) if reply.status not in (401, 403) else ():
                    self._heard(answer, flow)
        if reply.status in (401, 403):
            raise UpstreamError(
                f"it answered {reply.status}; orca sends its config's headers, and no OAuth login"
            )
        if not old and message.method == "notifications/initialized":
            self._session.spawn(self._listen())
        elif message.kind == "request" and self._session.is_open(flow) and not (old and reply.status < 300):
            self._session.refuse(flow, f"the server answered {reply.status}, with no response")

    def _heard(self, message: RpcMessage, flow: McpFlow) -> None:
        if message.kind != "response":
            self._session.from_server(message, flow)
        elif flow.message.kind == "request" and self._session.is_open(flow):
            # A server that turns a request down unread does not know its id.
            self._session.from_server(message.replacing(("id",), flow.message.id), flow)

    async def _posting_url(self) -> str:
        if self._endpoint is None:
            self._endpoint = asyncio.get_running_loop().create_future()
            self._session.spawn(self._listen())
        if not (url := await asyncio.shield(self._endpoint)):
            raise UpstreamError("it opened no stream that names where to post")
        return url

    async def _listen(self) -> None:
        """Pass on the messages that the server sends unasked, if it offers a stream of them."""
        endpoint = self._endpoint
        with suppress(UpstreamError):
            async with self._request("GET", self._config.url, {"accept": STREAM}) as reply:
                async for event in _events(reply):
                    if event.name == "endpoint" and endpoint and not endpoint.done():
                        endpoint.set_result(self._same_origin_url(event.data))
                    for message in parse(event.data) if reply.status == 200 else ():
                        self._session.from_server(message)
        if endpoint and not endpoint.done():
            endpoint.set_result("")

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, headers: Headers, body: bytes = b""
    ) -> AsyncIterator[UpstreamReply]:
        """Send a request. One redirect is followed, as from /mcp to /mcp/."""
        headers = {**self._headers, **headers, **self._config.headers}
        async with self._upstream.request(method, url, headers, body, granted=False) as reply:
            if reply.status not in (307, 308):
                yield reply
                return
        url = self._same_origin_url(reply.headers.get("location", ""))
        async with self._upstream.request(method, url, headers, body, granted=False) as reply:
            yield reply

    def _same_origin_url(self, reference: str) -> str:
        """Resolve a URL that the server names. Another origin is refused, since it would get the headers."""
        with suppress(ValueError):
            url = urljoin(self._config.url, reference)
            if parse_url(url)[0] == parse_url(self._config.url)[0]:
                return url
        raise UpstreamError("it points to another origin; put that URL in the config")


async def _events(reply: UpstreamReply) -> AsyncIterator[sse.SseEvent]:
    """A stream's events, or any other body as one event."""
    streamed = reply.headers.get("content-type", "").lower().startswith(STREAM)
    decoder, body, unfinished = sse.SseDecoder(), bytearray(), 0
    async for chunk in reply.chunks():
        if (unfinished := unfinished + len(chunk)) > MAX_MESSAGE:
            raise UpstreamError(f"it sent a message of over {MAX_MESSAGE >> 20} MiB")
        if not streamed:
            body += chunk
        elif events := decoder.feed(chunk):
            unfinished = 0
            for event in events:
                yield event
    for event in decoder.finish() if streamed else [sse.SseEvent("message", body.decode(errors="replace"))]:
        yield event
