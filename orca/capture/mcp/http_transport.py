"""The HTTP server that the agent is given in a remote one's place. It behaves alike in every mode."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aiohttp import web

from orca.capture.mcp.line import McpServerState
from orca.capture.mcp.remote import SESSION, STREAM, McpHttpClient
from orca.capture.mcp.session import McpSession
from orca.net.http import Rejected
from orca.net.serving import Answer, Bodies, Connection, rejection
from orca.net.upstream import Upstream
from orca.wire import sse
from orca.wire.jsonrpc import MAX_MESSAGE, Message, parse

MAX_SESSIONS = 1000
_KEEP_ALIVE = 15.0


@dataclass
class _HttpSession:
    session: McpSession
    remote: McpHttpClient | None
    aside: asyncio.Queue[Message]


class McpHttpServer:
    """Serves `/TOKEN/N` for the Nth line. `upstream` is None in a replay."""

    def __init__(self, lines: Sequence[McpServerState], token: str, upstream: Upstream | None) -> None:
        self._lines = {f"/{token}/{n}": line for n, line in enumerate(lines) if line.transport != "stdio"}
        self._upstream = upstream
        self._bodies = Bodies()
        self._clients: dict[str, _HttpSession] = {}

    async def serve(self, sock: socket.socket) -> None:
        """Serve one connection."""
        await Connection(self._request, lambda reason: None).run(sock, None)

    async def close(self) -> None:
        """End every session."""
        await asyncio.gather(*map(self._end, list(self._clients)))

    async def _request(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            line, answer = self._line_at(request.path), Answer(request)
            key = request.headers.get(SESSION) or request.query.get("session", "")
            if key and (key not in self._clients or self._clients[key].session.line is not line):
                raise Rejected(404, "there is no such session")
            if request.method == "POST":
                await self._post(line, key, request, answer)
            elif request.method == "GET" and (key or line.transport == "sse"):
                await self._get(line, key, request, answer)
            elif request.method == "DELETE" and key:
                await self._end(key)
                await answer.start(204, {})
            else:
                raise Rejected(405, "that needs a session")
        except Rejected as error:
            return rejection(error.status, str(error))
        await answer.finish()
        return answer.response

    async def _post(self, line: McpServerState, key: str, request: web.BaseRequest, answer: Answer) -> None:
        async with self._bodies.read(request) as body:
            if len(body) > MAX_MESSAGE:
                raise Rejected(413, f"the message is over {MAX_MESSAGE >> 20} MiB")
            if not (messages := parse(body)):
                raise Rejected(400, "the body is no JSON-RPC message")
        if line.transport == "sse" and not key:
            raise Rejected(405, "this server speaks the older transport, which begins with a GET")
        lasting = bool(key) or messages[0].method == "initialize"
        key = key or self._begin(line)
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
        messages: list[Message],
        headers: dict[str, str],
        answer: Answer,
        session: dict[str, str],
    ) -> None:
        due = {message.id for message in messages if message.kind == "request"}
        if not due or client.session.line.transport == "sse":
            for message in messages:
                if (task := client.session.from_agent(message, None, headers)) and not due:
                    await asyncio.wait([task])  # or the next message could overtake it
            return await answer.start(202, {"content-length": "0"})
        outbox: asyncio.Queue[Message] = asyncio.Queue()

        def send(message: Message) -> None:
            (outbox if due else client.aside).put_nowait(message)
            if message.kind == "response":
                due.discard(message.id)

        for message in messages:
            client.session.from_agent(message, send, headers)
        await answer.start(200, {"content-type": STREAM, **session})
        await _stream(outbox, answer, lambda: bool(due) or not outbox.empty())

    async def _get(self, line: McpServerState, key: str, request: web.BaseRequest, answer: Answer) -> None:
        own = None if key else self._begin(line)
        try:
            aside = self._clients[own or key].aside
            await answer.start(200, {"content-type": STREAM})
            await answer.write(sse.encode(f"{request.path}?session={own}", "endpoint") if own else b":\n\n")
            await _stream(aside, answer, lambda: True)
        finally:
            if own:
                await self._end(own)

    def _line_at(self, path: str) -> McpServerState:
        for known, line in self._lines.items():
            if hmac.compare_digest(ascii(path), ascii(known)):
                return line
        raise Rejected(404, "there is no MCP server here")

    def _begin(self, line: McpServerState) -> str:
        if len(self._clients) >= MAX_SESSIONS:
            raise Rejected(429, f"more than {MAX_SESSIONS} MCP sessions are open")
        aside: asyncio.Queue[Message] = asyncio.Queue()
        session, remote, key = McpSession(line, aside.put_nowait), None, secrets.token_hex(16)
        if line.server and self._upstream:
            session.backend = remote = McpHttpClient(session, line.server, self._upstream)
        self._clients[key] = _HttpSession(session, remote, aside)
        return key

    async def _end(self, key: str) -> None:
        if client := self._clients.pop(key, None):
            await client.session.close()
            if client.remote:
                await client.remote.leave()


async def _stream(queue: asyncio.Queue[Message], answer: Answer, more: Callable[[], bool]) -> None:
    while more():
        try:
            async with asyncio.timeout(_KEEP_ALIVE):
                message = await queue.get()
        except TimeoutError:
            await answer.write(b":\n\n")
        else:
            await answer.write(b"event: message\ndata: %b\n\n" % message.wire)
