"""A rewind's terminal: orca types the earlier prompts while the user watches, then the user takes over."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from orca.capture.capture import CaptureContext
from orca.capture.input.keystrokes import CTRL_C, ENTER, Key, KeyReader
from orca.capture.input.terminal_player import SETTLED, TerminalPlayer
from orca.capture.input.terminal_recorder import TerminalRecorder
from orca.record.flow import ModelFlow


class TerminalHandover(TerminalRecorder):
    """Plays the first `entries` of the parent's input, calls `on_arrival`, and records from there on."""

    def __init__(
        self, context: CaptureContext, entries: int, mid_turn: bool, on_arrival: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(context)
        assert context.parent and context.replayer
        self._cursor = context.replayer.cursor
        self._cursor.paused = True
        self._player = TerminalPlayer(context, context.parent, self._watcher)
        self._entries, self._mid_turn, self._on_arrival = entries, mid_turn, on_arrival

    async def before_request(self, flow: ModelFlow) -> None:
        """Let whoever has the keyboard act."""
        await (self._player.before_request(flow) if self._cursor.paused else super().before_request(flow))

    async def _forward(self) -> None:
        early: list[bytes] = []
        holding = asyncio.ensure_future(self._hold_keys(early))
        try:
            self._player.process = self.process
            await self._player.play_prefix(self._entries, self._cursor, self._mid_turn)
            await self._on_arrival()
            self._cursor.paused, self._cursor.went_live = False, True
            reader = KeyReader()
            while early:
                if early[0].startswith(ENTER.encode()):
                    await asyncio.sleep(2 * SETTLED)
                await self._pass_on(reader, early.pop(0))
        finally:
            holding.cancel()
        await super()._forward()

    async def _hold_keys(self, early: list[bytes]) -> None:
        """Pass on the terminal's answers to the agent's questions, and keep the user's keys for later."""
        reader = KeyReader()
        while True:
            data = await self._input.get()
            keys = reader.feed(data)
            if Key("key", CTRL_C) in keys and self._cursor.paused:
                signal.raise_signal(signal.SIGINT)
            elif keys:
                early.append(data)
            else:
                await self.process.write(data)
