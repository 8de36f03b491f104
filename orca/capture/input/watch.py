"""Follows what the agent is doing: on its screen, and with the model."""

import time
import zlib
from functools import lru_cache

from orca.capture.input.entries import Cue
from orca.capture.input.screen import Screen
from orca.record.recorder import Recorder

TICK = 0.04
"""Seconds between two looks."""


class ScreenWatcher:
    """Call `look` often. A line's mark is 16 bits of its letters: enough to know it again, not to read it."""

    def __init__(self, screen: Screen, recorder: Recorder) -> None:
        self.screen = screen
        self.marks: set[int] = set()
        """They leave out digits and symbols, so a timer or a spinner does not change them."""
        self._recorder = recorder
        self._cued: set[int] = set()
        self._replies = 0
        self.restart()

    def restart(self) -> None:
        """Count pauses from now: a key was pressed, or a reply came."""
        self._began = self._changed = time.monotonic()
        self._pause = 0.0

    def look(self) -> None:
        """Bring `marks` up to date."""
        if self._replies != self._recorder.replies:
            self._replies = self._recorder.replies
            self.restart()
        marks = {mark for line in self.screen.lines() if (mark := _mark(line))}
        if marks - self.marks:
            now = time.monotonic()
            self._pause, self._changed = max(self._pause, now - self._changed), now
        self.marks = marks

    def cue(self) -> Cue:
        """The present moment, as a replay can know it again."""
        self.look()
        before, self._cued = self._cued, self.marks
        return Cue(
            replies=self._recorder.replies,
            asking=self._recorder.asking,
            calling=self._recorder.calling > 0,
            size=self.screen.size,
            shown=sorted(self.marks - before),
            gone=sorted(before - self.marks),
            pause_ms=round(self._pause * 1000),
            waited_ms=round((time.monotonic() - self._began) * 1000),
        )

    def shows(self, cue: Cue) -> bool:
        """Whether the screen has changed as it had then."""
        return bool(cue.shown) and self.marks.issuperset(cue.shown) and self.marks.isdisjoint(cue.gone)


@lru_cache(1024)
def _mark(line: str) -> int:
    return zlib.crc32("".join(filter(str.isalpha, line)).encode()) & 0xFFFF
