"""The host as a client of an HTTP server. It holds the headers, so their secrets never enter the sandbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urljoin

from orca.capture.mcp.line import Headers
from orca.capture.mcp.servers import ServerConfig
from orca.capture.mcp.session import McpSession
from orca.net.addresses import parse_url
from orca.net.upstream import Upstream, UpstreamError, UpstreamReply
from orca.record.flow import McpFlow
from orca.wire import sse
from orca.wire.jsonrpc import MAX_MESSAGE, Message, parse

SESSION = "mcp-session-id"
STREAM = "text/event-stream"
_POSTING = {"content-type": "application/json", "accept": f"application/json, {STREAM}"}
_GOODBYE_SECONDS = 2


class McpHttpClient:
    """The `Backend` for Streamable HTTP, and for the older transport with one stream and a URL to post to."""

    def __init__(self, session: McpSession, server: ServerConfig, upstream: Upstream) -> None:
        self._session = session
        self._server = server
        self._upstream = upstream
        self._headers: dict[str, str] = {}
        self._endpoint: asyncio.Future[str] | None = None

    async def send(self, flow: McpFlow) -> None:
        """Post a message, and pass on all that comes back."""
        try:
            await self._post(flow)
        except UpstreamError as error:
            self._session.line.run.recorder.warn(f"the MCP server {self._session.line.name}: {error.message}")
            if self._session.is_open(flow):
                self._session.refuse(flow, error.message)

    async def leave(self) -> None:
        """Tell the server that the session is over."""
        if SESSION in self._headers:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS), self._request("DELETE", self._server.url, {}):
                    pass

    async def _post(self, flow: McpFlow) -> None:
        message, old = flow.message, self._server.transport == "sse"
        url = await self._posting_url() if old else self._server.url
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

    def _heard(self, message: Message, flow: McpFlow) -> None:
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
        """What the server says by itself. It need not offer such a stream."""
        endpoint = self._endpoint
        with suppress(UpstreamError):
            async with self._request("GET", self._server.url, {"accept": STREAM}) as reply:
                async for event in _events(reply):
                    if event.name == "endpoint" and endpoint and not endpoint.done():
                        endpoint.set_result(self._beside(event.data))
                    for message in parse(event.data) if reply.status == 200 else ():
                        self._session.from_server(message)
        if endpoint and not endpoint.done():
            endpoint.set_result("")

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, headers: Headers, body: bytes = b""
    ) -> AsyncIterator[UpstreamReply]:
        """One redirect is followed, as from /mcp to /mcp/."""
        headers = {**self._headers, **headers, **self._server.headers}
        async with self._upstream.request(method, url, headers, body, granted=False) as reply:
            if reply.status not in (307, 308):
                yield reply
                return
        url = self._beside(reply.headers.get("location", ""))
        async with self._upstream.request(method, url, headers, body, granted=False) as reply:
            yield reply

    def _beside(self, reference: str) -> str:
        """A URL that the server names. The headers are for its own origin alone."""
        with suppress(ValueError):
            url = urljoin(self._server.url, reference)
            if parse_url(url)[0] == parse_url(self._server.url)[0]:
                return url
        raise UpstreamError("it points to another origin; put that URL in the config")


async def _events(reply: UpstreamReply) -> AsyncIterator[sse.Event]:
    """A stream's events, or any other body as one event."""
    streamed = reply.headers.get("content-type", "").lower().startswith(STREAM)
    decoder, body, unfinished = sse.Decoder(), bytearray(), 0
    async for chunk in reply.chunks():
        if (unfinished := unfinished + len(chunk)) > MAX_MESSAGE:
            raise UpstreamError(f"it sent a message of over {MAX_MESSAGE >> 20} MiB")
        if not streamed:
            body += chunk
        elif events := decoder.feed(chunk):
            unfinished = 0
            for event in events:
                yield event
    for event in decoder.finish() if streamed else [sse.Event("message", body.decode(errors="replace"))]:
        yield event
