"""One client's connection to one server: each message is written down, then answered or passed on."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from orca.capture.mcp.line import Headers, McpServerState
from orca.record.flow import McpFlow, Source
from orca.replay.hit import Hit
from orca.wire.jsonrpc import (
    HANDSHAKE,
    LISTEN,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Id,
    Message,
    Send,
    as_id,
)

MAX_OPEN = 1000
"""Requests that one session has under way."""


class RealServer(Protocol):
    """The real server. What it says goes to `Session.from_server`."""

    async def send(self, flow: McpFlow) -> None:
        """Pass a message on. The first one starts the server, or connects to it."""


class McpSession:
    """`aside` takes what the server says outside any request, and `hang_up` its exit code."""

    backend: RealServer

    def __init__(
        self, line: McpServerState, aside: Send, hang_up: Callable[[int], None] = lambda code: None
    ) -> None:
        self.line = line
        self._recorder = line.run.recorder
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
        self, message: Message, send: Send | None = None, headers: Headers | None = None
    ) -> asyncio.Task[None] | None:
        """Take a message. If it goes to the real server, this returns the task that carries it."""
        question = self._questions.pop(message.id, None) if message.kind == "response" else None
        seq = self.line.last = self._write("mcp.request", message, message, question)
        flow = McpFlow(
            server=self.line.name,
            message=message,
            headers=headers or {},
            responder=self,
            send=send or self._aside,
            side=message.is_upkeep,
            label=self.line.named(message),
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

    def from_server(self, message: Message, during: McpFlow | None = None) -> None:
        """Take a message from the real server. Over HTTP, it is known which request it came `during`."""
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
        """The server ended, though the agent had not left."""
        self._recorder.note("mcp_exited", server=self.line.name, exit_code=code)
        if self._joined and (self._muted or not self._spoke):
            self._recorder.warn(
                f"the MCP server {self.line.name} exited with {code} before it answered; it runs where "
                "the agent does, so its program and files may need --mount or --image"
            )
        self._hang_up(code)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something for as long as the session lasts, at most."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def afterwards(self, action: Callable[[], None]) -> None:
        """Do something once all that the agent has said so far is passed on."""
        asyncio.gather(*self._tasks, return_exceptions=True).add_done_callback(lambda _: action())

    async def close(self) -> None:
        """Drop what is under way."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    # The recording

    def _answer_without_server(self, flow: McpFlow) -> bool:
        """Answer from the recording, or with an error. Returns False if the real server must answer."""
        line, message, replayer = self.line, flow.message, self.line.run.replayer
        if replayer is None or (line.server and replayer.cursor.went_live and message.is_call):
            return self._refuse_if_unreachable(flow)
        found = replayer.decide(flow)
        if isinstance(found, Hit):
            self.spawn(replayer.serve(flow, found))
            line.calls_served += message.is_call
            if message.is_call and replayer.cursor.went_live:
                self._recorder.warn(f"{line.obstacle}; calls that the recording holds get its answers")
        elif message.kind == "request":
            if found is None and line.server:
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

    def _protocol_reply(self, request: Message) -> Message | None:
        """The reply to an unrecorded ping, or to a handshake of another kind than the recorded one."""
        if request.method == "ping":
            return Message.of(id=request.id, result={})
        if request.method == "initialize" and self.line.player and (versions := self.line.player.versions):
            data = {"supported": versions, "requested": request.params.get("protocolVersion")}
            error = {"code": UNSUPPORTED_VERSION, "message": "orca: use server/discover", "data": data}
            return Message.of(id=request.id, error=error)
        return None

    def _refuse_if_unreachable(self, flow: McpFlow) -> bool:
        if self.line.server is None:
            self._recorder.warn(self.line.obstacle)
            self.refuse(flow, f"the MCP server {self.line.name} cannot be reached")
        return self.line.server is None

    # The real server

    async def _join(self) -> None:
        """A fork's server has missed the handshake, which the trace answered."""
        line = self.line
        if line.player:
            self._recorder.note("mcp_live", server=line.name, calls_skipped=line.calls_served)
        if line.calls_served and line.transport == "stdio":
            self._recorder.warn(
                f"the MCP server {line.name} starts afresh: the calls before the fork came from the trace"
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
        self, message: Message, flow: McpFlow | None, source: Source, source_seq: int | None = None
    ) -> None:
        """Write down what the server says, or is made to say, and give it to the agent."""
        attrs: dict[str, Any] = {"source": source, "source_seq": source_seq}
        about, cause, self._spoke = message, self.line.last, True
        if message.kind == "response" and flow:
            about, cause = flow.message, flow.seq
            self._open.pop(about.id, None)
            attrs["duration_ms"] = flow.duration_ms
        elif flow and flow.message.method != LISTEN:  # a subscription tells of what other calls did
            cause = flow.seq
        seq = self._write("mcp.response", message, about, cause, is_error=message.failed or None, **attrs)
        if message.kind == "request":
            self._questions[message.id] = seq
        (flow.send if flow else self._aside)(message)

    def _write(self, type: str, message: Message, about: Message, cause: int | None, **more: Any) -> int:
        facts = {
            "kind": message.kind,
            "method": about.method or None,
            "id": message.id,
            "tool": about.subject,
        }
        attrs = {"server": self.line.name} | {k: v for k, v in (facts | more).items() if v is not None}
        causes = [] if cause is None else [cause]
        return self._recorder.event(type, "agent", attrs=attrs, causes=causes, body=message.text)
