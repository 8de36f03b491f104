"""One client's connection to one server: each message is written down, then answered or passed on."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from orca.capture.mcp.line import Asked, Headers, McpServerState
from orca.capture.mcp.understudy import Understudy
from orca.wire.jsonrpc import LISTEN, Id, Message, Send, as_id

MAX_OPEN = 1000
"""Requests that one session has under way."""


class Backend(Protocol):
    """The real server. What it says goes to `Session.from_server`."""

    async def send(self, asked: Asked) -> None:
        """Pass a message on. The first one starts the server, or connects to it."""


class Session:
    """`aside` takes what the server says outside any request, and `hang_up` its exit code."""

    backend: Backend

    def __init__(
        self, line: McpServerState, aside: Send, hang_up: Callable[[int], None] = lambda code: None
    ) -> None:
        self.line = line
        self._recorder = line.run.recorder
        self._aside = aside
        self._hang_up = hang_up
        self._spoke = False
        self._open: dict[Id | None, Asked] = {}
        self._questions: dict[Id | None, int] = {}
        self._understudy = Understudy(self)
        self._muted: dict[Id | None, asyncio.Event] = {}
        self._joined: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def from_agent(
        self, message: Message, send: Send | None = None, headers: Headers | None = None
    ) -> asyncio.Task[None] | None:
        """Take a message. If it goes to the real server, this returns the task that carries it."""
        question = self._questions.pop(message.id, None) if message.kind == "response" else None
        seq = self.line.last = self._write("mcp.request", message, message, question)
        asked = Asked(seq, message, send or self._aside, headers or {})
        if message.kind == "request":
            if len(self._open) >= MAX_OPEN:
                self.refuse(asked, f"more than {MAX_OPEN} requests are open")
                return None
            self._open[message.id] = asked
        elif message.method == "notifications/cancelled":
            self._open.pop(as_id(message.params.get("requestId")), None)
        if self._joined is None and self._understudy.answer(asked):
            return None
        self._joined = self._joined or self.spawn(self._join())
        return self.spawn(self._forward(asked, self._joined))

    def from_server(self, message: Message, during: Asked | None = None) -> None:
        """Take a message from the real server. Over HTTP, it is known which request it came `during`."""
        if message.kind == "response" and (heard := self._muted.pop(message.id, None)):
            return heard.set()
        if message.kind == "response":
            during = during or self._open.get(message.id)
        elif during is None:
            during = next((a for a in reversed(self._open.values()) if a.message.method != LISTEN), None)
        self.deliver(message, during, source="live")

    def refuse(self, asked: Asked, reason: str, **code: int) -> None:
        """Answer a request with an error of orca's own. A replay serves it like any other."""
        if heard := self._muted.pop(asked.message.id, None):
            heard.set()
        elif asked.message.kind == "request":
            self.deliver(asked.message.refusal(reason, **code), asked, source="orca")

    def is_open(self, asked: Asked) -> bool:
        """Whether this request still waits for its response."""
        return self._open.get(asked.message.id) is asked or asked.message.id in self._muted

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
        for asked in self._understudy.handshake:
            heard = asyncio.Event()
            if asked.message.kind == "request":
                self._muted[asked.message.id] = heard
            await self.backend.send(asked)
            if asked.message.kind == "request":
                await heard.wait()

    async def _forward(self, asked: Asked, joined: asyncio.Task[None]) -> None:
        await asyncio.shield(joined)
        await self.backend.send(asked)

    # Events

    def deliver(self, message: Message, asked: Asked | None, **attrs: Any) -> None:
        """Write down what the server says, or is made to say, and give it to the agent."""
        about, cause, self._spoke = message, self.line.last, True
        if message.kind == "response" and asked:
            about, cause = asked.message, asked.seq
            self._open.pop(about.id, None)
            attrs["duration_ms"] = round((time.monotonic() - asked.started) * 1000)
        elif asked and asked.message.method != LISTEN:  # a subscription tells of what other calls did
            cause = asked.seq
        seq = self._write("mcp.response", message, about, cause, is_error=message.failed or None, **attrs)
        if message.kind == "request":
            self._questions[message.id] = seq
        (asked.send if asked else self._aside)(message)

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
