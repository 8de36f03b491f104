"""Passes the user's keys to the agent, and writes down what was typed."""

import asyncio
import re
import signal
import time

from orca.capture.input.entries import DraftEntry, write_entry
from orca.capture.input.keystrokes import CTRL_C, CTRL_D, CTRL_Z, ENTER, ESCAPE, Key, KeyReader
from orca.capture.input.watch import TICK, ScreenWatcher
from orca.record.recorder import Recorder
from orca.runtime.spec import Process

_ECHO = 0.3
"""Seconds in which a typed character comes on the screen, if it is going to."""
_ASKS_FOR_SECRET = re.compile(r"\b(pass(word|phrase|code)|pin|secret|token|key)\b", re.IGNORECASE)
_MASKS = "*•●"


class InputRecorder:
    """Text is held back until Enter, so that the redactor sees it whole."""

    def __init__(self, process: Process, watch: ScreenWatcher, recorder: Recorder) -> None:
        self.input: asyncio.Queue[bytes] = asyncio.Queue()
        """What the user's terminal sends."""
        self._process, self._watch, self._recorder = process, watch, recorder
        self._reader = KeyReader()
        self._draft = DraftEntry()
        self._pressed = 0.0
        self._label = ""  # what stood before the cursor when the draft's text began

    async def forward(self) -> None:
        """Hand on every byte as it came."""
        while True:
            data = await self.input.get()
            if keys := self._reader.feed(data):
                hidden = await self._process.hidden_input()
                for key in keys:
                    self._take(key, hidden)
            await self._process.write(data)
            if Key("key", CTRL_Z) in keys:
                resume_soon(self._process)

    async def follow(self) -> None:
        """Keep an eye on the screen."""
        while True:
            self._watch.look()
            await asyncio.sleep(2 * TICK)

    def resize(self, rows: int, columns: int) -> None:
        """The user's terminal has a new size."""
        self._watch.screen.resize((rows, columns))
        self._process.resize(rows, columns)

    def flush(self) -> None:
        """Write what has been held back."""
        self._draft.hidden |= self._is_masked()
        draft, self._draft = self._draft, DraftEntry()
        if (entry := draft.finish(self._recorder.redactor)).steps:
            write_entry(self._recorder, entry)

    def _take(self, key: Key, hidden: bool) -> None:
        draft = self._draft
        if not draft.text:
            self._label = self._watch.screen.before_cursor()
        draft.hidden |= self._is_masked() if key.kind == "key" else hidden
        apart = time.monotonic() > self._pressed + _ECHO and self._acted_alone()
        draft.add(key, self._watch.cue, apart=apart)
        self._pressed = time.monotonic()
        self._watch.restart()
        if key.data in (ENTER, "\n", CTRL_C) or (key.data in (ESCAPE, CTRL_D) and not draft.text):
            self.flush()

    def _acted_alone(self) -> bool:
        """Whether the last key was one that a menu takes, such as `1` or `y`, and does not show."""
        run = self._draft.run
        return len(run) == 1 and not self._watch.screen.before_cursor().endswith(run)

    def _is_masked(self) -> bool:
        """A program that draws its own prompt hides a password itself, and the terminal cannot tell."""
        text, label = self._draft.text, self._label.rstrip()
        line = self._watch.screen.before_cursor().rstrip()
        if len(text) < 2 or not text.strip(_MASKS) or line.rstrip(_MASKS + " ") != label.rstrip(_MASKS + " "):
            return False
        return line != label or bool(_ASKS_FOR_SECRET.search(label))

    async def at_request(self, _: int | None) -> None:
        """Write a key that acted without Enter."""
        if not self._draft.text or (len(self._draft.text) == 1 and self._acted_alone()):
            self.flush()


def resume_soon(process: Process) -> None:
    """After Ctrl-Z an agent waits for `fg`, and there is no shell inside to type that in."""
    asyncio.get_running_loop().call_later(0.5, process.signal, signal.SIGCONT)
