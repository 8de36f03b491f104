"""Serve the Responses API over a WebSocket. Each turn takes the path of any other model call."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from aiohttp import WSCloseCode, WSMsgType, web

from orca.net import serving
from orca.net.http import TOKEN, ClientResponder, HttpRequest, Rejected, end_to_end, error_body
from orca.wire.dialect import RESPONSES, dialect_for
from orca.wire.model import WireError
from orca.wire.responses.socket import NO_STEERING, Chain, Turn, error_event, headers_in, steering_refused
from orca.wire.shape import Object, as_object, as_text, dumps, loads

MAX_WAITING = 64
"""The turns that one socket may have under way or queued."""
_MAX_ERROR = 1 << 20

Dispatch = Callable[[HttpRequest, ClientResponder], Awaitable[None]]


def is_served(target: str) -> bool:
    """Whether orca speaks the protocol of a WebSocket at this path."""
    return dialect_for("POST", target.partition("?")[0]) is RESPONSES


class ResponsesSocket:
    """One socket, opened by the request `opening`. `hold` is told the size of all that it keeps in memory."""

    def __init__(
        self,
        opening: HttpRequest,
        dispatch: Dispatch,
        hold: Callable[[int], None],
        warn: Callable[[str], None],
    ) -> None:
        self._chain, self._hold = Chain(), hold
        self._call = replace(opening, method="POST", headers=_without_socket(opening.headers))
        self._dispatch, self._warn = dispatch, warn
        self._socket = web.WebSocketResponse(max_msg_size=serving.MAX_BODY, compress=False)
        self._lanes: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._turns: set[asyncio.Task[None]] = set()

    async def serve(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answer the client's messages until it leaves."""
        if not self._socket.can_prepare(request).ok:
            raise Rejected(400, "the request is no WebSocket handshake")
        await self._socket.prepare(request)
        try:
            async for frame in self._socket:
                if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._take(frame.data)
        finally:
            for turn in self._turns:
                turn.cancel()
        return self._socket

    async def send(self, event: Object, lane: str = "") -> None:
        """Send one event. If the client has left, its turns are about to be cancelled."""
        with suppress(ConnectionError):
            await self._socket.send_str(dumps(event | ({"stream_id": lane} if lane else {}), escaped=True))

    async def _take(self, data: str | bytes) -> None:
        try:
            message = as_object(loads(data if isinstance(data, str) else data.decode(errors="replace")))
            if message.get("type") == "response.steer":
                self._warn(NO_STEERING)
                await self.send(steering_refused(message))
            elif message.get("type") == "response.create":
                self._queue(message, len(data))
            elif message.get("type") != "response.processed":  # Codex's receipt, which has no answer
                raise WireError("its type is not response.create")
        except WireError as error:
            await self.send(error_event(400, error_body(f"the message cannot be read: {error}")))
        except Rejected as error:
            await self.send(error_event(error.status, error_body(str(error))))
            await self._socket.close(code=WSCloseCode.TRY_AGAIN_LATER)

    def _queue(self, message: Object, size: int) -> None:
        if len(self._turns) == MAX_WAITING:
            raise Rejected(429, f"one WebSocket has over {MAX_WAITING} responses waiting")
        self._hold(size)
        turn = asyncio.create_task(self._turn(message, as_text(message.get("stream_id"))))
        self._turns.add(turn)
        turn.add_done_callback(self._turns.discard)

    async def _turn(self, message: Object, lane: str) -> None:
        async with self._lanes[lane]:
            try:
                await self._answer(
                    self._chain.whole(message), lane, generate=message.get("generate") is not False
                )
            except (WireError, Rejected) as error:
                status = error.status if isinstance(error, Rejected) else 400
                await self.send(error_event(status, error_body(str(error))), lane)

    async def _answer(self, body: Object, lane: str, *, generate: bool) -> None:
        data = dumps(body).encode(errors="backslashreplace")
        if len(data) > serving.MAX_BODY:
            raise Rejected(413, f"the conversation is larger than {serving.MAX_BODY >> 20} MiB")
        if not generate:
            for event in self._chain.warm_up(body):
                await self.send(event, lane)
            return
        given = headers_in(body, self._call.headers).items()
        own = [(name, value) for name, value in given if TOKEN.fullmatch(name) and value.isprintable()]
        responder = _TurnResponder(self, Turn(self._chain, body), lane)
        try:
            self._hold(len(data))
            http = replace(self._call, headers={**self._call.headers, **end_to_end(own)}, body=data)
            await self._dispatch(http, responder)
        finally:
            self._hold(-len(data))
        if responder.broke_off:  # as a server's socket would, which tells the client to try again
            await self._socket.close(code=WSCloseCode.INTERNAL_ERROR)


class _TurnResponder(ClientResponder):
    """Sends a stream's events as messages, and any other reply as one error."""

    def __init__(self, socket: ResponsesSocket, turn: Turn, lane: str) -> None:
        self._socket, self._turn, self._lane = socket, turn, lane
        self._status, self._error = 200, bytearray()

    @property
    def broke_off(self) -> bool:
        return not self._turn.over

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        self.started, self._status = True, status

    async def write(self, chunk: bytes) -> None:
        if self._status != 200:
            self._error += chunk[: _MAX_ERROR - len(self._error)]
            return
        for event in self._turn.feed(chunk):
            await self._socket.send(event, self._lane)

    async def finish(self) -> None:
        if self._status == 200:
            await self.write(b"\n\n")  # a last event may lack its blank line
        else:
            self._turn.over = True
            await self._socket.send(error_event(self._status, bytes(self._error)), self._lane)
        self.ended = True

    def abort(self) -> None:
        self.ended = True


def _without_socket(headers: Mapping[str, str]) -> dict[str, str]:
    """The handshake's headers, as those of a streamed POST."""
    kept = {name: value for name, value in headers.items() if not name.startswith("sec-websocket-")}
    betas = (beta.strip() for beta in kept.pop("openai-beta", "").split(","))
    if others := ",".join(beta for beta in betas if beta and not beta.startswith("responses_websockets")):
        kept["openai-beta"] = others
    return kept | {"content-type": "application/json", "accept": "text/event-stream"}
