"""One server, and one message to it, as the parts of the layer share them."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field

from orca.capture.mcp.servers import Server, Transport
from orca.match.mcp import McpMatcher
from orca.run.context import Run
from orca.wire.jsonrpc import Message, Send

Headers = Mapping[str, str]


@dataclass
class Asked:
    """A message of the agent's, and the way back to it."""

    seq: int
    message: Message
    send: Send
    headers: Headers
    started: float = field(default_factory=time.monotonic)


@dataclass
class McpServerState:
    """One server, as all of its sessions share it."""

    run: Run
    name: str
    transport: Transport
    server: Server | None
    """None if it cannot be reached, and `obstacle` then says why."""
    obstacle: str
    player: McpMatcher | None
    """None in a recording."""
    last: int | None = None
    """The agent's latest message."""
    calls_served: int = 0
    learnt: dict[str, str] = field(default_factory=dict)
    listening: dict[object, Asked] = field(default_factory=dict)
    """The open subscriptions, by the id that they had in the recording."""
    turn: int = 0
    turned: asyncio.Event = field(default_factory=asyncio.Event)

    async def at_request(self, source_seq: int | None) -> None:
        """The agent has asked the model again."""
        self.turn += 1
        self.turned.set()
        self.turned.clear()

    def named(self, message: Message) -> str:
        """A message to this server, in words."""
        what = " ".join(filter(None, (message.method or "answer", message.subject)))
        return f"the MCP {what} to {self.name}"

    @property
    def past_cursor(self) -> bool:
        """Whether the conversation has left the recording."""
        playback = self.run.proxy.playback if self.run.proxy else None
        return playback is None or playback.cursor.crossed

    @property
    def values(self) -> Mapping[str, str]:
        """What to put in place of the recording's placeholders and ids."""
        playback = self.run.proxy.playback if self.run.proxy else None
        return ChainMap(self.learnt, playback.values if playback else {})
