"""Answers in a server's place, until the run leaves its recording and the real one can be had."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from orca.capture.mcp.line import Asked
from orca.match.mcp import Call, Frame, Hit
from orca.match.results import Miss
from orca.record.flow import CUT_OFF, Halt
from orca.redact.restoration import restore
from orca.replay.pace import GRACE, LONGEST
from orca.wire.jsonrpc import (
    HANDSHAKE,
    LISTEN,
    METHOD_NOT_FOUND,
    SUBSCRIPTION,
    UNSUPPORTED_VERSION,
    Id,
    Message,
    parse,
)

if TYPE_CHECKING:
    from orca.capture.mcp.session import Session


class Understudy:
    """Plays one session's part of the recording."""

    def __init__(self, session: "Session") -> None:
        self.handshake: list[Asked] = []
        """What the real server must hear first, if it takes over."""
        self._session = session
        self._line = session.line
        self._recorder = session.line.run.recorder
        self._paused: dict[Id | None, Callable[[], None]] = {}

    def answer(self, asked: Asked) -> bool:
        """Returns False if the message is for the real server."""
        line, message = self._line, asked.message
        live = line.server is not None and line.past_cursor
        if line.player is None or (live and message.is_call):
            if line.server is None:
                self._unreachable(asked)
            return line.server is None
        found = line.player.take(message, line.values)
        if isinstance(found, Hit):
            self._serve(asked, found)
            line.calls_served += message.is_call
            if message.is_call and line.past_cursor:
                self._recorder.warn(f"{line.obstacle}; calls that the recording holds get its answers")
        elif message.kind == "response" and message.id in self._paused:
            self._halt(asked, found)
        elif message.kind == "request":
            return self._missed(asked, found, live)
        if message.method in HANDSHAKE:
            self.handshake = [a for a in self.handshake if a.message.method != message.method] + [asked]
        return True

    def _serve(self, asked: Asked, hit: Hit) -> None:
        message = asked.message
        if hit.pairs:
            self._line.learnt |= hit.pairs
            self._diverged("minor", "a redacted value could not be compared", hit.call.seq, asked)
        if message.method == LISTEN and hit.call.message.id is not None:
            self._line.listening[hit.call.message.id] = asked
        self._play(asked, hit.call, iter(hit.call.replies))
        if message.kind == "response" and (resume := self._paused.pop(message.id, None)):
            resume()

    def _play(self, asked: Asked, call: Call, replies: Iterator[Frame]) -> None:
        assert self._line.player
        for frame in replies:
            if frame.message is None:
                return self._session.exited(frame.exit_code or 0)
            if frame.late and self._line.turn < frame.late[0]:
                self._session.spawn(self._play_later(asked, call, frame, replies))
                return None
            text, missing = restore(frame.message.text, self._line.values)
            if missing:
                detail = f"the reply holds {', '.join(missing[:3])}, whose value is not known here"
                self._diverged("major", detail, call.seq, asked)
            message, to = self._readdressed((parse(text) or [frame.message])[0], asked, call)
            self._session.deliver(message, to, source="trace", source_seq=frame.seq)
            if frame.seq in self._line.player.answered:  # the server waited for the agent here
                self._paused[message.id] = lambda: self._play(asked, call, replies)
                return None

    async def _play_later(self, asked: Asked, call: Call, frame: Frame, rest: Iterator[Frame]) -> None:
        """A slow server's tools were missing from the first requests, so they must be again."""
        assert frame.late
        turn, seconds = frame.late
        with suppress(TimeoutError):
            async with asyncio.timeout(min(GRACE + 2 * seconds, LONGEST)):
                while self._line.turn < turn:
                    await self._line.turned.wait()
        self._play(asked, call, chain([replace(frame, late=None)], rest))

    def _readdressed(self, message: Message, asked: Asked, call: Call) -> tuple[Message, Asked]:
        """A recorded message with this run's ids, and the request that it belongs with."""
        if message.kind == "response":
            return message.replacing(("id",), asked.message.id), asked
        token = call.message.meta.get("progressToken")
        if token is not None and message.params.get("progressToken") == token:
            live = asked.message.meta.get("progressToken", token)
            return message.replacing(("params", "progressToken"), live), asked
        for recorded_id, listener in self._line.listening.items():
            if message.params and message.meta.get(SUBSCRIPTION) == recorded_id:
                return message.replacing(("params", "_meta", SUBSCRIPTION), listener.message.id), listener
        return message, asked

    def _missed(self, asked: Asked, miss: Miss, live: bool) -> bool:
        """Returns False if the request is to go to the real server after all."""
        line, message = self._line, asked.message
        playback = line.run.proxy.playback if line.run.proxy else None
        if live:
            return False
        if message.method == "ping":
            self._session.deliver(Message.of(id=message.id, result={}), asked, source="orca")
        elif message.method == "initialize" and line.player and line.player.versions:
            data = {"supported": line.player.versions, "requested": message.params.get("protocolVersion")}
            error = {"code": UNSUPPORTED_VERSION, "message": "orca: use server/discover", "data": data}
            self._session.deliver(Message.of(id=message.id, error=error), asked, source="orca")
        elif line.past_cursor:
            self._unreachable(asked)
        elif message.is_upkeep:
            self._diverged("minor", miss.reason, miss.nearest, asked)
            self._session.refuse(asked, "this was not recorded", code=METHOD_NOT_FOUND)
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
            f"{self._line.named(asked.message)} has no recording: {miss.reason}{nearest}"
        )
        details = tuple(map(str, miss.differences))
        attrs = {"rule": "replay_unmatched", "rung": 4, "reason": reason, "differences": details}
        self._recorder.event(
            "error", "orca", attrs=attrs | {"source_seq": miss.nearest or -1}, causes=[asked.seq]
        )
        self._recorder.halt(Halt("unmatched", reason, details))

    def _unreachable(self, asked: Asked) -> None:
        self._recorder.warn(self._line.obstacle)
        self._session.refuse(asked, f"the MCP server {self._line.name} cannot be reached")

    def _diverged(self, level: str, detail: str, source_seq: int | None, asked: Asked) -> None:
        attrs = {"level": level, "rung": 2 if level == "minor" else 3, "source_seq": source_seq or -1}
        attrs["detail"] = f"{self._line.named(asked.message)}: {detail}"
        self._recorder.event("divergence", "orca", attrs=attrs, causes=[asked.seq])
