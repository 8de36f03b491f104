"""Flows. A flow is one request of the agent's, and as much of its reply as has been sent."""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from orca.net.http import HttpRequest, Responder, error_body
from orca.wire.dialect import Dialect
from orca.wire.jsonrpc import RpcMessage, Send
from orca.wire.model import Json, Reply, Request, Usage

Source = Literal["", "live", "trace", "orca"]

KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
"""The headers of a model's reply that are recorded, because they change what a client does next."""
_TOOL_CALL = re.compile(rb'"(?:tool_use|tool_calls|function_call|custom_tool_call|functionCall|toolUse)"')
_EVENTS = re.compile(rb".*?\n\r?\n", re.DOTALL)


@dataclass(eq=False, kw_only=True)
class Flow:
    """What flows of every kind have in common."""

    side: bool
    """True if the conversation does not depend on it, such as a request for a title or a list of tools."""
    label: str = ""
    """How messages name the request. A model call has no label."""
    seq: int = -1
    """The seq of the request's event, once that is written."""
    source: Source = ""
    """Who answered: a server, the recording, or orca itself."""
    source_seq: int | None = None
    """The seq of the recorded request that it matches."""
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None

    @property
    def duration_ms(self) -> int:
        """The time from the request's arrival to the reply's end, or to now."""
        return round(((self.ended or time.monotonic()) - self.started) * 1000)


@dataclass(eq=False, kw_only=True)
class HttpFlow(Flow):
    """An HTTP call. The reply goes to the agent through this object, which keeps a copy for the trace."""

    MAX_KEPT: ClassVar[float] = 128 << 20
    """The largest reply that is kept. A larger one passes through, and cannot be replayed."""

    http: HttpRequest
    responder: Responder
    side: bool = True
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    length: int | None = None
    """The Content-Length that was announced."""
    body: bytearray = field(default_factory=bytearray)
    size: int = 0
    ending: Literal["finished", "aborted", "abandoned"] = "abandoned"
    """`aborted` if the server broke off. `abandoned` means that the agent left, and holds until it ends."""
    error: str = ""
    decoded_from: str = ""
    """The content encoding that the server used and orca removed."""
    dropped_headers: list[str] | None = None
    """The recorded headers that were not served, because they hold a secret that is not known."""

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """Send the status and headers."""
        self.status, self.headers, self.length = status, headers, length
        await self.responder.start(status, headers, length)

    async def write(self, chunk: bytes) -> None:
        """Send part of the body."""
        self.size += len(chunk)
        if self.size <= self.MAX_KEPT:
            self.body += chunk
        else:
            self.body.clear()
        await self.responder.write(chunk)

    async def fail(self, status: int, reason: str) -> None:
        """Answer with an error of orca's own."""
        self.source = "orca"
        await self.start(status, {"content-type": "application/json"})
        await self.write(self._error_body(status, reason))
        self.ending = "finished"

    async def finish(self) -> None:
        """End the reply. If it was aborted, drop the connection, as the server did."""
        if self.ending == "aborted":
            self.responder.abort()
        else:
            await self.responder.finish()

    def _error_body(self, status: int, reason: str) -> bytes:
        return error_body(reason)


@dataclass(eq=False, kw_only=True)
class ModelFlow(HttpFlow):
    """An HTTP call to a model. `document` is its JSON body, and `request` is what `dialect` read from it."""

    MAX_KEPT: ClassVar[float] = math.inf

    dialect: Dialect
    document: Json
    request: Request
    side: bool = False
    model: str = ""
    """The model that answered, if the reply itself may not say."""
    usage: Usage | None = None
    """The provider's own token counts, if the agent was sent a translated reply."""
    upstream: str = ""
    seller: str = ""
    """The server whose prices apply, which a replayed call has too."""
    retries: int = 0
    withheld_tools: list[str] | None = None
    awaited: bool = False
    """Whether the model is still at work in the background, and a later poll brings its reply."""
    edit_tool_calls: Callable[[str], str] | None = None
    """If set, a live reply is held back from its first tool call on, and `release` sends that part edited."""
    _held: bytearray = field(default_factory=bytearray)

    async def write(self, chunk: bytes) -> None:
        """Send part of the body, or as many whole events of it as need no editing."""
        if not self.edit_tool_calls or self.source != "live":
            return await super().write(chunk)
        self._held += chunk
        while (event := _EVENTS.match(self._held)) and not _TOOL_CALL.search(data := bytes(event[0])):
            del self._held[: len(data)]
            await super().write(data)

    async def release(self) -> None:
        """Send what `write` has held back."""
        if self.edit_tool_calls and self._held:
            text = self.edit_tool_calls(self._held.decode(errors="surrogateescape"))
            self._held.clear()
            await super().write(text.encode(errors="surrogateescape"))

    async def answer(self, content_type: str, body: bytes) -> None:
        """Answer in the model's place."""
        self.source = "orca"
        await self.start(200, {"content-type": content_type})
        await self.write(body)
        self.ending = "finished"

    @property
    def reply_text(self) -> str:
        """The reply so far. A stream can be cut inside a character, and those bytes are kept."""
        return self.body.decode(errors="surrogateescape")

    def reply(self) -> Reply:
        """Parse the reply so far."""
        return self.dialect.parse_reply(self.status or 0, self.reply_text)

    def _error_body(self, status: int, reason: str) -> bytes:
        return self.dialect.error_body(status, f"orca: {reason}")


class McpResponder(Protocol):
    """The way back to an agent that is connected to an MCP server."""

    def deliver(
        self, message: RpcMessage, flow: "McpFlow | None", source: Source, source_seq: int | None = None
    ) -> None:
        """Write a server's message to the trace and send it. `flow` is the request that it belongs to."""

    def exited(self, code: int) -> None:
        """Tell the agent that the server has ended."""


@dataclass(eq=False, kw_only=True)
class McpFlow(Flow):
    """A message to the MCP server named `server`. `send` writes to the stream on which it arrived."""

    server: str
    message: RpcMessage
    headers: Mapping[str, str]
    responder: McpResponder
    send: Send


@dataclass(frozen=True)
class Halt:
    """Why orca ended a run. An error reply is not enough: an agent would retry it, or exit with 0."""

    kind: Literal["unmatched", "truncated", "limit", "refused", "failed"]
    reason: str
    details: tuple[str, ...] = ()


CUT_OFF = Halt("truncated", "the recording was cut off here")
