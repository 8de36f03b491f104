"""One client's connection to one server: each message is written down, then answered or passed on."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from orca.match import Miss
from orca.proxy.exchange import CUT_OFF, Halt
from orca.redact import restore
from orca.run.context import Run
from orca.run.mcp.messages import HANDSHAKE, LISTEN, METHOD_NOT_FOUND, SUBSCRIPTION, Id, Message, Send, parse
from orca.run.mcp.player import Call, Frame, Hit, Player
from orca.run.mcp.servers import Server, Transport

Headers = Mapping[str, str]
MAX_OPEN = 1000
"""Requests that one session has under way."""


@dataclass
class Asked:
    """A message of the agent's, and the way back to it."""

    seq: int
    message: Message
    send: Send
    headers: Headers
    started: float = field(default_factory=time.monotonic)


@dataclass
class Line:
    """One server, as all of its sessions share it."""

    run: Run
    name: str
    transport: Transport
    server: Server | None
    """None if it cannot be reached, and `obstacle` then says why."""
    obstacle: str
    player: Player | None
    """None in a recording."""
    last: int | None = None
    """The agent's latest message."""
    calls_served: int = 0
    learnt: dict[str, str] = field(default_factory=dict)
    listening: dict[object, Asked] = field(default_factory=dict)
    """The open subscriptions, by the id that they had in the recording."""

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


class Backend(Protocol):
    """The real server. What it says goes to `Session.from_server`."""

    async def send(self, asked: Asked) -> None:
        """Pass a message on. The first one starts the server, or connects to it."""


class Session:
    """`aside` takes what the server says outside any request, and `hang_up` its exit code."""

    backend: Backend

    def __init__(self, line: Line, aside: Send, hang_up: Callable[[int], None] = lambda code: None) -> None:
        self.line = line
        self._recorder = line.run.recorder
        self._aside = aside
        self._hang_up = hang_up
        self._spoke = False
        self._open: dict[Id | None, Asked] = {}
        self._questions: dict[Id | None, int] = {}
        self._paused: dict[Id | None, Callable[[], None]] = {}
        self._handshake: list[Asked] = []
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
        if self._joined is None and self._answer_without_server(asked):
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
        self._deliver(message, during, source="live")

    def refuse(self, asked: Asked, reason: str, **code: int) -> None:
        """Answer a request with an error of orca's own. A replay serves it like any other."""
        if heard := self._muted.pop(asked.message.id, None):
            heard.set()
        elif asked.message.kind == "request":
            self._deliver(asked.message.refusal(reason, **code), asked, source="orca")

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
        for asked in self._handshake:
            heard = asyncio.Event()
            if asked.message.kind == "request":
                self._muted[asked.message.id] = heard
            await self.backend.send(asked)
            if asked.message.kind == "request":
                await heard.wait()

    async def _forward(self, asked: Asked, joined: asyncio.Task[None]) -> None:
        await asyncio.shield(joined)
        await self.backend.send(asked)

    # The trace

    def _answer_without_server(self, asked: Asked) -> bool:
        line, message = self.line, asked.message
        live = line.server is not None and line.past_cursor
        is_call = message.kind == "request" and not message.is_upkeep
        if line.player is None or (live and is_call):
            if line.server is None:
                self._unreachable(asked)
            return line.server is None
        found = line.player.take(message, line.values)
        if isinstance(found, Hit):
            self._serve(asked, found)
            line.calls_served += is_call
            if is_call and line.past_cursor:
                self._recorder.warn(f"{line.obstacle}; calls that the recording holds get its answers")
        elif message.kind == "response" and message.id in self._paused:
            self._halt(asked, found)
        elif message.kind == "request":
            return self._missed(asked, found, live)
        if message.method in HANDSHAKE:
            self._handshake = [a for a in self._handshake if a.message.method != message.method] + [asked]
        return True

    def _serve(self, asked: Asked, hit: Hit) -> None:
        message = asked.message
        if hit.pairs:
            self.line.learnt |= hit.pairs
            self._diverged("minor", "a redacted value could not be compared", hit.call.seq, asked)
        if message.method == LISTEN:
            self.line.listening[hit.call.message.id] = asked
        self._play(asked, hit.call, iter(hit.call.replies))
        if message.kind == "response" and (resume := self._paused.pop(message.id, None)):
            resume()

    def _play(self, asked: Asked, call: Call, replies: Iterator[Frame]) -> None:
        assert self.line.player
        for frame in replies:
            if frame.message is None:
                return self.exited(frame.exit_code or 0)
            text, missing = restore(frame.message.text, self.line.values)
            if missing:
                detail = f"the reply holds {', '.join(missing[:3])}, whose value is not known here"
                self._diverged("major", detail, call.seq, asked)
            message, to = self._readdressed((parse(text) or [frame.message])[0], asked, call)
            self._deliver(message, to, source="trace", source_seq=frame.seq)
            if frame.seq in self.line.player.answered:  # the server waited for the agent here
                self._paused[message.id] = lambda: self._play(asked, call, replies)
                return None

    def _readdressed(self, message: Message, asked: Asked, call: Call) -> tuple[Message, Asked]:
        """A recorded message with this run's ids, and the request that it belongs with."""
        if message.kind == "response":
            return message.replacing(("id",), asked.message.id), asked
        if (token := call.message.meta.get("progressToken")) is not None:
            if message.params.get("progressToken") == token:
                live = asked.message.meta.get("progressToken", token)
                return message.replacing(("params", "progressToken"), live), asked
        for recorded_id, listener in self.line.listening.items():
            if message.params and message.meta.get(SUBSCRIPTION) == recorded_id:
                return message.replacing(("params", "_meta", SUBSCRIPTION), listener.message.id), listener
        return message, asked

    def _missed(self, asked: Asked, miss: Miss, live: bool) -> bool:
        """Returns False if the request is to go to the real server after all."""
        line, message = self.line, asked.message
        playback = line.run.proxy.playback if line.run.proxy else None
        if live:
            return False
        if message.method == "ping":
            self._deliver(Message.of(id=message.id, result={}), asked, source="orca")
        elif line.past_cursor:
            self._unreachable(asked)
        elif message.is_upkeep:
            self._diverged("minor", miss.reason, miss.nearest, asked)
            self.refuse(asked, "this was not recorded", code=METHOD_NOT_FOUND)
        elif playback and playback.cursor.loose:
            self._diverged("major", miss.reason, miss.nearest, asked)
            playback.cursor.crossed = True
            if line.server:
                return False
            self._unreachable(asked)
        elif playback and playback.cursor.cut_off and not playback.cursor.due:
            self._recorder.halt(CUT_OFF)
        else:
            self._halt(asked, miss)
        return True

    def _halt(self, asked: Asked, miss: Miss) -> None:
        nearest = "" if miss.nearest is None else f"; the nearest is seq {miss.nearest}"
        reason = self._recorder.redactor.text(
            f"{self._named(asked)} has no recording: {miss.reason}{nearest}"
        )
        details = tuple(map(str, miss.differences))
        attrs = {"rule": "replay_unmatched", "rung": 4, "reason": reason, "differences": details}
        self._recorder.event(
            "error", "orca", attrs=attrs | {"source_seq": miss.nearest or -1}, causes=[asked.seq]
        )
        self._recorder.halt(Halt("unmatched", reason, details))

    def _unreachable(self, asked: Asked) -> None:
        self._recorder.warn(self.line.obstacle)
        self.refuse(asked, f"the MCP server {self.line.name} cannot be reached")

    def _diverged(self, level: str, detail: str, source_seq: int | None, asked: Asked) -> None:
        attrs = {"level": level, "rung": 2 if level == "minor" else 3, "source_seq": source_seq or -1}
        attrs["detail"] = f"{self._named(asked)}: {detail}"
        self._recorder.event("divergence", "orca", attrs=attrs, causes=[asked.seq])

    def _named(self, asked: Asked) -> str:
        what = " ".join(filter(None, (asked.message.method or "answer", asked.message.subject)))
        return f"the MCP {what} to {self.line.name}"

    # Events

    def _deliver(self, message: Message, asked: Asked | None, **attrs: Any) -> None:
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
        attrs = {"server": self.line.name, "kind": message.kind, "method": about.method or None}
        attrs = {
            name: v
            for name, v in (attrs | {"id": message.id, "tool": about.subject} | more).items()
            if v is not None
        }
        causes = [] if cause is None else [cause]
        return self._recorder.event(type, "agent", attrs=attrs, causes=causes, body=message.text)
