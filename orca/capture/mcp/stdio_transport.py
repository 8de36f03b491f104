"""The host's end of sandbox/mcp_shim.py, the shim that the agent starts in a stdio server's place."""

import asyncio
import hmac
import json
import socket
from collections.abc import Sequence
from contextlib import suppress

from orca.capture.mcp.mcp_session import McpServerState, McpSession
from orca.record.flow import McpFlow
from orca.wire.jsonrpc import MAX_MESSAGE, parse

AGENT, SERVER, RUN, END, EXIT = b"A", b"S", b"R", b"E", b"X"
MAX_UNSENT = 4 * MAX_MESSAGE


async def serve_shim(sock: socket.socket, servers: Sequence[McpServerState], token: str) -> None:
    """Serve one shim, whose first line is the run's token and its server's number."""
    reader, writer = await asyncio.open_connection(sock=sock, limit=MAX_MESSAGE)
    try:
        with suppress(ConnectionError, ValueError):
            hello = await reader.readline()
            for number, server in enumerate(servers):
                if server.transport == "stdio" and hmac.compare_digest(hello, f"{token}/{number}\n".encode()):
                    await ShimConnection(server, writer).serve(reader)
    finally:
        writer.transport.abort()


class ShimConnection:
    """Carries the agent's messages, and is also the `RealServer`: the shim starts the server when told to."""

    def __init__(self, server: McpServerState, writer: asyncio.StreamWriter) -> None:
        self._server = server
        self._writer = writer
        self._started = False
        self._session = McpSession(server, lambda message: self._tell(AGENT, message.wire), self._exit)
        self._session.backend = self

    async def serve(self, reader: asyncio.StreamReader) -> None:
        """Handle the shim's messages until it ends."""
        session, matcher, leaving = self._session, self._server.matcher, False
        if matcher and matcher.dead is not None:
            session.exited(matcher.dead)
        try:
            while (text := await reader.readline()).endswith(b"\n"):
                kind, rest = text[:1], text[1:-1]
                if kind in (AGENT, SERVER):
                    for message in parse(rest):
                        (session.from_agent if kind == AGENT else session.from_server)(message)
                elif kind == END:
                    leaving = True
                    session.afterwards(lambda: self._tell(END))
                elif kind == EXIT and rest.isdigit():
                    (self._exit if leaving else session.exited)(int(rest[:3]))
        except ValueError:
            problem = (
                f"a message to or from the MCP server {self._server.name} is over {MAX_MESSAGE >> 20} MiB"
            )
            self._server.context.recorder.warn(problem)
        finally:
            await session.close()

    async def send(self, flow: McpFlow) -> None:
        """Pass a message on, starting the server if this is the first."""
        if not self._started and (config := self._server.config):
            self._started = True
            self._tell(RUN, json.dumps({"argv": config.argv, "env": config.env, "cwd": config.cwd}).encode())
        self._tell(SERVER, flow.message.wire)

    def _exit(self, code: int) -> None:
        self._tell(EXIT, b"%d" % code)

    def _tell(self, kind: bytes, content: bytes = b"") -> None:
        # Waiting for room could deadlock: the shim may be stuck on a server whose output is unread.
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT:
            self._writer.transport.abort()
        if not self._writer.is_closing():
            self._writer.write(kind + content + b"\n")
