"""One model call on its way through the proxy, and what the proxy needs from the run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from orca.net.http import HttpRequest, Responder
from orca.record.journal import Journal
from orca.wire.dialect import Dialect
from orca.wire.model import Json, Request, Usage

KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
"""The reply headers that change what a client does next, and so are recorded."""


@dataclass(eq=False)
class OpenExchange:
    """A parsed request, and as much of its reply as the agent has been sent."""

    call: HttpRequest
    dialect: Dialect
    document: Json
    request: Request
    side: bool
    responder: Responder
    started: float = field(default_factory=time.monotonic)
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    ending: Literal["finished", "aborted", "abandoned"] = "abandoned"
    """`aborted` by the origin; `abandoned` by the agent, which it is until something else ends it."""
    usage: Usage | None = None
    """The provider's own figures, where the agent was sent a translation."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """More for the `model.response` event."""

    @property
    def reply_text(self) -> str:
        """The reply so far. A stream can be cut inside a character, and those bytes are kept."""
        return b"".join(self.chunks).decode(errors="surrogateescape")

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the status and headers."""
        self.status = status
        self.headers = {name: headers[name] for name in KEPT_HEADERS if name in headers}
        await self.responder.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        """Send part of the reply."""
        if chunk:
            self.chunks.append(chunk)
            await self.responder.write(chunk)

    async def fail(self, status: int, message: str) -> None:
        """Answer with an error of orca's own, in the envelope that the agent expects."""
        self.attrs["source"] = "orca"
        await self.start(status, {"content-type": "application/json"})
        await self.write(self.dialect.error_body(status, f"orca: {message}"))
        self.ending = "finished"


@dataclass(frozen=True)
class Halt:
    """Why orca ended a run itself. An agent would retry a refusal, or exit 0 after one."""

    kind: Literal["unmatched", "truncated", "limit", "refused", "failed"]
    reason: str
    details: tuple[str, ...] = ()


CUT_OFF = Halt("truncated", "the recording was cut off here")


class RunSide(Journal, Protocol):
    """The run, as the model proxy sees it."""

    async def opened(self, exchange: OpenExchange, *, source_seq: int | None) -> int:
        """Snapshot the files and write the request. `source_seq` is the recorded one, or None if live."""

    def ended(self, exchange: OpenExchange) -> None:
        """Write the reply and the tool calls in it."""

    def halt(self, halt: Halt) -> None:
        """End the run."""
