"""JSON-RPC messages, as MCP uses them. No I/O."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

MAX_MESSAGE = 32 << 20
METHOD_NOT_FOUND, INTERNAL_ERROR, UNSUPPORTED_VERSION = -32601, -32603, -32022

HANDSHAKE = ("initialize", "notifications/initialized", "logging/setLevel")
"""The messages that a server must receive before it accepts a call."""
LISTEN = "subscriptions/listen"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_UPKEEP = (*HANDSHAKE, LISTEN, "server/discover", "ping")

Id = str | int
Send = Callable[["RpcMessage"], None]


@dataclass(frozen=True)
class RpcMessage:
    """One JSON-RPC message. `text` is its original text on one line, unless orca changed the message."""

    data: dict[str, Any]
    text: str

    @classmethod
    def of(cls, /, **fields: Any) -> "RpcMessage":
        data = {"jsonrpc": "2.0", **fields}
        return cls(data, json.dumps(data, separators=(",", ":")))

    @property
    def wire(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @property
    def id(self) -> Id | None:
        """The id that pairs a response with its request."""
        return as_id(self.data.get("id"))

    @property
    def method(self) -> str:
        """The method's name, or "" for a response."""
        return str(self.data.get("method", ""))

    @property
    def kind(self) -> Literal["request", "notification", "response"]:
        """The kind of message. Both clients and servers send all three."""
        return "response" if not self.method else "notification" if self.id is None else "request"

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, including `_meta`."""
        return _table(self.data.get("params"))

    @property
    def result(self) -> dict[str, Any]:
        """The result of a successful response, or an empty dict."""
        return _table(self.data.get("result"))

    @property
    def meta(self) -> dict[str, Any]:
        """The `_meta` parameter: protocol metadata, such as a progress token."""
        return _table(self.params.get("_meta"))

    @property
    def subject(self) -> str | None:
        """The name of the tool, prompt or resource that a request is about."""
        name = self.params.get("name") or self.params.get("uri")
        return name if isinstance(name, str) else None

    @property
    def failed(self) -> bool:
        """Whether this reports a JSON-RPC error or a failed tool call."""
        return "error" in self.data or self.result.get("isError") is True

    @property
    def is_upkeep(self) -> bool:
        """Whether this is routine traffic with no effect, such as a ping, which clients may send any time."""
        return self.kind == "notification" or self.method in _UPKEEP or self.method.endswith("/list")

    @property
    def is_call(self) -> bool:
        """Whether this is a request that does work for the agent, and not routine traffic."""
        return self.kind == "request" and not self.is_upkeep

    def replacing(self, path: tuple[str, ...], value: Any) -> "RpcMessage":
        """A copy with another value at a path that exists."""

        def changed(table: dict[str, Any], key: str, *rest: str) -> dict[str, Any]:
            return table | {key: changed(table[key], *rest) if rest else value}

        data = changed(self.data, *path)
        return self if data == self.data else RpcMessage.of(**data)

    def refusal(self, reason: str, code: int = INTERNAL_ERROR) -> "RpcMessage":
        """Build an error response from orca to this request."""
        return RpcMessage.of(id=self.id, error={"code": code, "message": f"orca: {reason}"})


def parse(raw: str | bytes) -> list[RpcMessage]:
    """Parse a line or body into its message, or the messages of a batch. Other input gives []."""
    text = (raw if isinstance(raw, str) else raw.decode(errors="surrogateescape")).strip()
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return []
    if _is_message(data):
        return [RpcMessage(data, text.replace("\r", " ").replace("\n", " "))]
    return [RpcMessage.of(**item) for item in data if _is_message(item)] if isinstance(data, list) else []


def as_id(value: object) -> Id | None:
    """`value`, if it can be an id or a progress token."""
    return value if isinstance(value, str | int) else None


def _is_message(data: object) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(("method", "result", "error"))


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
