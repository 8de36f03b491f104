"""Bedrock's frames stop at the proxy's two edges. Between them a stream is server-sent events."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from orca.net.http import HttpRequest, Responder
from orca.net.upstream import UpstreamError, UpstreamReply
from orca.wire import frames
from orca.wire.model import WireError

_EVENTS = "text/event-stream"


def framing(http: HttpRequest, responder: Responder) -> Responder:
    """The way back to a client, which gets frames if it asked for them."""
    return _Framed(responder, http.path) if frames.is_framed(http.path) else responder


@asynccontextmanager
async def unframing(
    url: str, sending: AbstractAsyncContextManager[UpstreamReply]
) -> AsyncIterator[UpstreamReply]:
    """The reply to a request for `url`, with its frames decoded."""
    async with sending as reply:
        framed = reply.headers.get("content-type", "").startswith(frames.CONTENT_TYPE)
        yield _Unframed(reply) if framed and frames.is_framed(url.partition("?")[0]) else reply


class _Framed:
    def __init__(self, responder: Responder, path: str) -> None:
        self._responder, self._path = responder, path
        self._encoder: frames.FrameEncoder | None = None
        self.finish, self.abort = responder.finish, responder.abort

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        if headers.get("content-type", "").startswith(_EVENTS):
            self._encoder = frames.FrameEncoder(self._path)
            headers, length = {**headers, "content-type": frames.CONTENT_TYPE}, None
        await self._responder.start(status, headers, length)

    async def write(self, chunk: bytes) -> None:
        await self._responder.write(self._encoder.feed(chunk) if self._encoder else chunk)


class _Unframed(UpstreamReply):
    def __init__(self, reply: UpstreamReply) -> None:
        self.status, self.decoded_from, self.length = reply.status, reply.decoded_from, None
        self.headers = reply.headers | {"content-type": _EVENTS}
        self._framed = reply

    async def chunks(self) -> AsyncIterator[bytes]:
        decoder = frames.FrameDecoder()
        try:
            async for chunk in self._framed.chunks():
                for event in decoder.feed(chunk):
                    yield event
            decoder.finish()
        except WireError as error:
            raise UpstreamError(f"the reply broke off: {error}") from None
