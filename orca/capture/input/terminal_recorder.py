"""Run the agent on the user's terminal, and record what the user types."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orca.capture.capture import CaptureContext
from orca.capture.input.agent_process import InputCapture
from orca.capture.input.entries import DraftEntry, write_entry
from orca.capture.input.keystrokes import CTRL_C, CTRL_D, CTRL_Z, ENTER, ESCAPE, Key, KeyReader
from orca.capture.input.screen import TICK, Screen, ScreenWatcher
from orca.record.flow import ModelFlow
from orca.runtime import terminal

_ECHO = 0.3
"""Seconds in which a typed character comes on the screen, if it is going to."""
_ASKS_FOR_SECRET = re.compile(r"\b(pass(word|phrase|code)|pin|secret|token|key)\b", re.IGNORECASE)
_MASKS = "*•●"
# What an agent that is killed cannot undo: mouse, focus and paste reports, key codes, the hidden cursor.
_RESET = b"\x1b[?1000;1002;1003;1004;1006;2004;2026;2031l\x1b[<9u\x1b[>4;0m\x1b[0m\x1b[?25h"
_ALTERNATE_SCREEN, _MAIN_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


class TerminalRecorder(InputCapture):
    """Passes keys on at once, but records text only at Enter, so that the redactor sees it whole."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._size = terminal.size()
        self._screen = Screen(self._size)
        self._watcher = ScreenWatcher(self._screen, self.recorder)
        self._on_alternate_screen = False
        self._input: asyncio.Queue[bytes] = asyncio.Queue()
        self._draft = DraftEntry()
        self._pressed = 0.0
        self._label = ""  # what stood before the cursor when the draft's text began

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the agent, and afterwards reset the terminal if the agent had no chance to."""
        async with self._agent_running(self._forward, self._watch, output=self._show, terminal=self._size):
            try:
                with terminal.raw_terminal(self._input.put_nowait, self._resize):
                    yield
            finally:
                self._flush()
                if self.context.exit is None or self.context.exit.signal:
                    self.context.output("stdout", _MAIN_SCREEN * self._on_alternate_screen + _RESET)

    async def before_request(self, flow: ModelFlow) -> None:
        """Record keys that took effect without Enter."""
        if not self._draft.text or (len(self._draft.text) == 1 and self._acted_alone()):
            self._flush()

    def _show(self, _: str, data: bytes) -> None:
        self.context.output("stdout", data)
        self._screen.feed(data)
        if (entered := data.rfind(_ALTERNATE_SCREEN)) != (left := data.rfind(_MAIN_SCREEN)):
            self._on_alternate_screen = entered > left

    async def _forward(self) -> None:
        reader = KeyReader()
        while True:
            await self._pass_on(reader, await self._input.get())

    async def _pass_on(self, reader: KeyReader, data: bytes) -> None:
        if keys := reader.feed(data):
            if any(key.data in (ENTER, "\n") for key in keys):
                await self.recorder.before_input()
            hidden = await self.process.hidden_input()
            for key in keys:
                self._take(key, hidden)
        await self.process.write(data)
        if Key("key", CTRL_Z) in keys:
            self._resume_soon()

    async def _watch(self) -> None:
        self._watcher.restart()
        while True:
            self._watcher.update()
            await asyncio.sleep(2 * TICK)

    def _resize(self, rows: int, columns: int) -> None:
        self._screen.resize((rows, columns))
        self.process.resize(rows, columns)

    def _flush(self) -> None:
        self._draft.hidden |= self._is_masked()
        draft, self._draft = self._draft, DraftEntry()
        if (entry := draft.finish(self.recorder.redactor)).steps:
            write_entry(self.recorder, entry)

    def _take(self, key: Key, hidden: bool) -> None:
        draft = self._draft
        if not draft.text:
            self._label = self._screen.before_cursor()
        draft.hidden |= self._is_masked() if key.kind == "key" else hidden
        apart = time.monotonic() > self._pressed + _ECHO and self._acted_alone()
        draft.add(key, self._watcher.cue, apart=apart)
        self._pressed = time.monotonic()
        self._watcher.restart()
        if key.data in (ENTER, "\n", CTRL_C) or (key.data in (ESCAPE, CTRL_D) and not draft.text):
            self._flush()

    def _acted_alone(self) -> bool:
        """Whether the last key chose from a menu, as `1` or `y` does, and so was not echoed."""
        text = self._draft.last_text
        return len(text) == 1 and not self._screen.before_cursor().endswith(text)

    def _is_masked(self) -> bool:
        """Whether the agent hides the text itself, with stars or nothing. The terminal cannot tell."""
        text, label = self._draft.text, self._label.rstrip()
        line = self._screen.before_cursor().rstrip()
        if len(text) < 2 or not text.strip(_MASKS) or line.rstrip(_MASKS + " ") != label.rstrip(_MASKS + " "):
            return False
        return line != label or bool(_ASKS_FOR_SECRET.search(label))
