"""Record each message between the agent and an MCP server, and have it answered or passed on."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from orca.capture.capture import CaptureContext
from orca.capture.mcp_configs import ServerConfig, Transport
from orca.match.mcp import McpMatcher
from orca.record.flow import McpFlow, Source
from orca.replay.hit import Hit
from orca.trace.events import McpEvent, McpRequest, McpResponse
from orca.trace.notes import McpExited, McpLive
from orca.wire.jsonrpc import (
    HANDSHAKE,
    LISTEN,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Id,
    RpcMessage,
    Send,
    as_id,
)

Headers = Mapping[str, str]
MAX_OPEN = 1000
"""Requests that one session has under way."""


@dataclass
class McpServerState:
    """The state that all sessions with one server share."""

    context: CaptureContext
    name: str
    transport: Transport
    config: ServerConfig | None
    """None if the real server cannot be reached, and `obstacle` then says why."""
    obstacle: str
    matcher: McpMatcher | None
    """None in a recording."""
    last_seq: int | None = None
    """The event of the agent's latest message."""
    calls_served: int = 0

    def describe(self, message: RpcMessage) -> str:
        """A message to this server, in words."""
        what = " ".join(filter(None, (message.method or "answer", message.subject)))
        return f"the MCP {what} to {self.name}"


class RealServer(Protocol):
    """A connection to the real server. What the server says goes to `McpSession.from_server`."""

    async def send(self, flow: McpFlow) -> None:
        """Pass a message on. The first one starts the server, or connects to it."""


class McpSession:
    """One connection to one server. `aside` sends a message outside any request, `hang_up` an exit code."""

    backend: RealServer

    def __init__(
        self, server: McpServerState, aside: Send, hang_up: Callable[[int], None] = lambda code: None
    ) -> None:
        self.server = server
        self._recorder = server.context.recorder
        self._aside = aside
        self._hang_up = hang_up
        self._spoke = False
        self._open: dict[Id | None, McpFlow] = {}
        self._questions: dict[Id | None, int] = {}
        self._handshake: list[McpFlow] = []
        """The replayed messages that the real server must get first, if it takes over."""
        self._muted: dict[Id | None, asyncio.Event] = {}
        self._joined: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def from_agent(
        self, message: RpcMessage, send: Send | None = None, headers: Headers | None = None
    ) -> asyncio.Task[None] | None:
        """Handle a message from the agent. If it goes to the real server, returns the task that sends it."""
        question = self._questions.pop(message.id, None) if message.kind == "response" else None
        seq = self.server.last_seq = self._write(McpRequest, message, message, question)
        flow = McpFlow(
            server=self.server.name,
            message=message,
            headers=headers or {},
            responder=self,
            send=send or self._aside,
            side=message.is_upkeep,
            label=self.server.describe(message),
            seq=seq,
        )
        if message.kind == "request":
            if len(self._open) >= MAX_OPEN:
                self.refuse(flow, f"more than {MAX_OPEN} requests are open")
                return None
            self._open[message.id] = flow
        elif message.method == "notifications/cancelled":
            self._open.pop(as_id(message.params.get("requestId")), None)
        if self._joined is None and self._answer_without_server(flow):
            return None
        self._joined = self._joined or self.spawn(self._join())
        return self.spawn(self._forward(flow, self._joined))

    def from_server(self, message: RpcMessage, during: McpFlow | None = None) -> None:
        """Handle a message from the real server. Over HTTP, it is known which request it came `during`."""
        if message.kind == "response" and (heard := self._muted.pop(message.id, None)):
            return heard.set()
        if message.kind == "response":
            during = during or self._open.get(message.id)
        elif during is None:
            during = next((a for a in reversed(self._open.values()) if a.message.method != LISTEN), None)
        self.deliver(message, during, "live")

    def refuse(self, flow: McpFlow, reason: str, **code: int) -> None:
        """Answer a request with an error of orca's own. A replay serves it like any other."""
        if heard := self._muted.pop(flow.message.id, None):
            heard.set()
        elif flow.message.kind == "request":
            self.deliver(flow.message.refusal(reason, **code), flow, "orca")

    def is_open(self, flow: McpFlow) -> bool:
        """Whether this request still waits for its response."""
        return self._open.get(flow.message.id) is flow or flow.message.id in self._muted

    def exited(self, code: int) -> None:
        """Record that the server exited while the agent was still connected, and tell the agent."""
        self._recorder.write(McpExited(server=self.server.name, exit_code=code))
        if self._joined and (self._muted or not self._spoke):
            self._recorder.warn(
                f"the MCP server {self.server.name} exited with {code} before it answered; it runs where "
                "the agent does, so its program and files may need --mount or --image"
            )
        self._hang_up(code)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that is cancelled when the session closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def afterwards(self, action: Callable[[], None]) -> None:
        """Call `action` once the agent's messages so far have been passed on."""
        asyncio.gather(*self._tasks, return_exceptions=True).add_done_callback(lambda _: action())

    async def close(self) -> None:
        """Cancel the session's tasks."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    # The recording

    def _answer_without_server(self, flow: McpFlow) -> bool:
        """Answer from the recording, or with an error. Returns False if the real server must answer."""
        server, message, replayer = self.server, flow.message, self.server.context.replayer
        if replayer is None or (server.config and replayer.cursor.went_live and message.is_call):
            return self._refuse_if_unreachable(flow)
        found = replayer.decide(flow)
        if isinstance(found, Hit):
            self.spawn(replayer.serve(flow, found))
            server.calls_served += message.is_call
            if message.is_call and replayer.cursor.went_live:
                self._recorder.warn(f"{server.obstacle}; calls that the recording holds get its answers")
        elif message.kind == "request":
            if found is None and server.config:
                return False
            if reply := self._protocol_reply(message):
                self.deliver(reply, flow, "orca")
            elif found is None or replayer.refuse(flow, found) is None:
                return self._refuse_if_unreachable(flow)
            elif flow.side:
                self.refuse(flow, "this was not recorded", code=METHOD_NOT_FOUND)
            return True
        elif found:
            replayer.refuse(flow, found)
        if message.method in HANDSHAKE:
            self._handshake = [f for f in self._handshake if f.message.method != message.method] + [flow]
        return True

    def _protocol_reply(self, request: RpcMessage) -> RpcMessage | None:
        """The reply to an unrecorded ping, or to a handshake of another kind than the recorded one."""
        if request.method == "ping":
            return RpcMessage.of(id=request.id, result={})
        if request.method == "initialize" and (matcher := self.server.matcher) and matcher.versions:
            data = {"supported": matcher.versions, "requested": request.params.get("protocolVersion")}
            error = {"code": UNSUPPORTED_VERSION, "message": "orca: use server/discover", "data": data}
            return RpcMessage.of(id=request.id, error=error)
        return None

    def _refuse_if_unreachable(self, flow: McpFlow) -> bool:
        if self.server.config is None:
            self._recorder.warn(self.server.obstacle)
            self.refuse(flow, f"the MCP server {self.server.name} cannot be reached")
        return self.server.config is None

    # The real server

    async def _join(self) -> None:
        """Connect to the real server. In a fork, first repeat the handshake that the trace answered."""
        server = self.server
        if server.matcher:
            self._recorder.write(McpLive(server=server.name, calls_skipped=server.calls_served))
        if server.calls_served and server.transport == "stdio":
            self._recorder.warn(
                f"the MCP server {server.name} starts afresh: the calls before the fork came from the trace"
            )
        for flow in self._handshake:
            heard = asyncio.Event()
            if flow.message.kind == "request":
                self._muted[flow.message.id] = heard
            await self.backend.send(flow)
            if flow.message.kind == "request":
                await heard.wait()

    async def _forward(self, flow: McpFlow, joined: asyncio.Task[None]) -> None:
        await asyncio.shield(joined)
        await self.backend.send(flow)

    # Events

    def deliver(
        self, message: RpcMessage, flow: McpFlow | None, source: Source, source_seq: int | None = None
    ) -> None:
        """Record a message from the server, the trace or orca, and send it to the agent."""
        fields: dict[str, Any] = {"source": source, "source_seq": source_seq}
        about, cause, self._spoke = message, self.server.last_seq, True
        if message.kind == "response" and flow:
            about, cause = flow.message, flow.seq
            self._open.pop(about.id, None)
            fields["duration_ms"] = flow.duration_ms
        elif flow and flow.message.method != LISTEN:  # a subscription tells of what other calls did
            cause = flow.seq
        seq = self._write(McpResponse, message, about, cause, is_error=message.failed, **fields)
        if message.kind == "request":
            self._questions[message.id] = seq
        (flow.send if flow else self._aside)(message)

    def _write(
        self, kind: type[McpEvent], message: RpcMessage, about: RpcMessage, cause: int | None, **more: Any
    ) -> int:
        more |= {"kind": message.kind, "method": about.method, "id": message.id, "tool": about.subject}
        event = kind(server=self.server.name, **more)
        return self._recorder.write(event, causes=[] if cause is None else [cause], body=message.text)
