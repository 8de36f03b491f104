"""An HTTP call and its answer, apart from the server that carried them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Origin:
    """A scheme, host and port that the policy's parser has accepted."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        default = 443 if self.scheme == "https" else 80
        return f"{self.scheme}://{host}" + ("" if self.port == default else f":{self.port}")


@dataclass(frozen=True)
class HttpRequest:
    """A whole request. Its body is decompressed and its hop-by-hop headers are gone."""

    method: str
    origin: Origin | None
    """Where the client meant it to go, or None if it was addressed to the proxy as a base URL."""
    target: str
    """The path and query, as sent."""
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes

    @property
    def path(self) -> str:
        """The target without its query."""
        return self.target.partition("?")[0]


class Responder(Protocol):
    """The way back to the client. A handler is cancelled if the client leaves before `finish`."""

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the status and headers."""

    async def write(self, chunk: bytes) -> None:
        """Send part of the body, now."""

    async def finish(self) -> None:
        """End the body."""

    def abort(self) -> None:
        """Drop the connection after what was written, as a failing origin would."""


Handler = Callable[[HttpRequest, Responder], Awaitable[None]]
