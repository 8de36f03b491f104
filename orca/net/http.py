"""HTTP requests, headers and error replies, independent of the server or client that carries them."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from orca.net.addresses import HostPort, Origin

_HOP_BY_HOP = frozenset(
    {
        "alt-svc",
        "connection",
        "content-encoding",
        "content-length",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
"""A method, or a header's name."""
_SEPARATORS = {"cookie": "; ", "set-cookie": "\n"}  # a cookie's date has a comma in it


class Rejected(Exception):
    """A request that is answered with `status` and goes no further."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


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

    @cached_property
    def text(self) -> str:
        """The body as UTF-8. Raises `ValueError`."""
        return self.body.decode()

    @property
    def path(self) -> str:
        """The target without its query."""
        return self.target.partition("?")[0]

    @property
    def host_port(self) -> HostPort | None:
        return self.origin.host_port if self.origin else None


class Responder(Protocol):
    """The way back to the client. A handler is cancelled if the client leaves before `finish`."""

    async def start(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """Send the status and headers. `length` is the Content-Length, if it is known."""

    async def write(self, chunk: bytes) -> None:
        """Send part of the body, now."""

    async def finish(self) -> None:
        """End the body."""

    def abort(self) -> None:
        """Drop the connection after what was written, as a failing origin would."""


class ClientResponder(Responder):
    """What a `Responder` is to the server that made it, in any protocol."""

    started = False
    ended = False

    async def fail(self, status: int, reason: str) -> None:
        """End the answer as an error, in the only way that is still open."""
        if self.ended:
            return
        if self.started:
            self.abort()
        else:
            await send_error(self, status, error_body(reason))


Handler = Callable[[HttpRequest, Responder], Awaitable[None]]


def end_to_end(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The headers that cross a proxy, by lower-case name. Repeats are joined, Set-Cookie by a line break."""
    merged: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        merged[name] = merged[name] + _SEPARATORS.get(name, ", ") + value if name in merged else value
    dropped = _HOP_BY_HOP.union(tokens(merged.get("connection", "")))
    return {name: value for name, value in merged.items() if name not in dropped}


def tokens(header: str) -> list[str]:
    """The members of a comma-separated header, in lower case and without their parameters."""
    return [name for member in header.split(",") if (name := member.partition(";")[0].strip().lower())]


def error_body(reason: str) -> bytes:
    """An error in a form from which Anthropic's, OpenAI's and Google's clients all show the message."""
    error = {"type": "orca_error", "message": f"orca: {reason}"}
    return json.dumps({"type": "error", "error": error}).encode() + b"\n"


async def send_error(responder: Responder, status: int, body: bytes) -> None:
    """Send a whole reply with a JSON body."""
    await responder.start(status, {"content-type": "application/json"}, len(body))
    await responder.write(body)
    await responder.finish()
