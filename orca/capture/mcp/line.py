"""What the sessions of one MCP server share."""

from collections.abc import Mapping
from dataclasses import dataclass

from orca.capture.mcp.servers import ServerConfig, Transport
from orca.match.mcp import McpMatcher
from orca.run.context import Run
from orca.wire.jsonrpc import Message

Headers = Mapping[str, str]


@dataclass
class McpServerState:
    """One server, as all of its sessions share it."""

    run: Run
    name: str
    transport: Transport
    server: ServerConfig | None
    """None if it cannot be reached, and `obstacle` then says why."""
    obstacle: str
    player: McpMatcher | None
    """None in a recording."""
    last: int | None = None
    """The agent's latest message."""
    calls_served: int = 0

    def named(self, message: Message) -> str:
        """A message to this server, in words."""
        what = " ".join(filter(None, (message.method or "answer", message.subject)))
        return f"the MCP {what} to {self.name}"
