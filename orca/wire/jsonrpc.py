"""JSON-RPC messages, as MCP uses them. No I/O."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

MAX_MESSAGE = 32 << 20
METHOD_NOT_FOUND, INTERNAL_ERROR, UNSUPPORTED_VERSION = -32601, -32603, -32022

HANDSHAKE = ("initialize", "notifications/initialized", "logging/setLevel")
"""What a server must have heard before it takes a call."""
LISTEN = "subscriptions/listen"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_UPKEEP = (*HANDSHAKE, LISTEN, "server/discover", "ping")

Id = str | int
Send = Callable[["Message"], None]


@dataclass(frozen=True)
class Message:
    """`text` is one line, and is the sender's own unless orca had to change the message."""

    data: dict[str, Any]
    text: str

    @classmethod
    def of(cls, /, **fields: Any) -> "Message":
        """A message that orca writes."""
        data = {"jsonrpc": "2.0", **fields}
        return cls(data, json.dumps(data, separators=(",", ":")))

    @property
    def wire(self) -> bytes:
        """Its bytes."""
        return self.text.encode(errors="surrogateescape")

    @property
    def id(self) -> Id | None:
        """What pairs a response with its request."""
        return as_id(self.data.get("id"))

    @property
    def method(self) -> str:
        """Empty for a response."""
        return str(self.data.get("method", ""))

    @property
    def kind(self) -> Literal["request", "notification", "response"]:
        """Either side can send any kind."""
        return "response" if not self.method else "notification" if self.id is None else "request"

    @property
    def params(self) -> dict[str, Any]:
        """Its parameters, `_meta` among them."""
        return _table(self.data.get("params"))

    @property
    def result(self) -> dict[str, Any]:
        """Empty unless it is a response that succeeded."""
        return _table(self.data.get("result"))

    @property
    def meta(self) -> dict[str, Any]:
        """What the protocol says about it, as opposed to what it says."""
        return _table(self.params.get("_meta"))

    @property
    def subject(self) -> str | None:
        """The tool, prompt or resource that it names."""
        name = self.params.get("name") or self.params.get("uri")
        return name if isinstance(name, str) else None

    @property
    def failed(self) -> bool:
        """Whether it is an error, the protocol's or a tool's."""
        return "error" in self.data or self.result.get("isError") is True

    @property
    def is_upkeep(self) -> bool:
        """Whether a client sends it by itself, when and as often as it likes, and it changes nothing."""
        return self.kind == "notification" or self.method in _UPKEEP or self.method.endswith("/list")

    @property
    def is_call(self) -> bool:
        """Whether it is a request that is part of the agent's work."""
        return self.kind == "request" and not self.is_upkeep

    def replacing(self, path: tuple[str, ...], value: Any) -> "Message":
        """A copy with another value at a path that exists."""

        def changed(table: dict[str, Any], key: str, *rest: str) -> dict[str, Any]:
            return table | {key: changed(table[key], *rest) if rest else value}

        data = changed(self.data, *path)
        return self if data == self.data else Message.of(**data)

    def refusal(self, reason: str, code: int = INTERNAL_ERROR) -> "Message":
        """orca's own answer to this request."""
        return Message.of(id=self.id, error={"code": code, "message": f"orca: {reason}"})


def parse(raw: str | bytes) -> list[Message]:
    """The message in a line or a body, or those of a batch. Anything else holds none."""
    text = (raw if isinstance(raw, str) else raw.decode(errors="surrogateescape")).strip()
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return []
    if _is_message(data):
        return [Message(data, text.replace("\r", " ").replace("\n", " "))]
    return [Message.of(**item) for item in data if _is_message(item)] if isinstance(data, list) else []


def as_id(value: object) -> Id | None:
    """`value`, if it can be an id or a progress token."""
    return value if isinstance(value, str | int) else None


def _is_message(data: object) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(("method", "result", "error"))


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
