"""Emulate the agent's terminal, and watch what it shows.

Agents redraw only the cells that change, so their output alone does not say what is on the screen.
"""

import codecs
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import ClassVar

import pyte

from orca.capture.input.entries import Cue
from orca.record.recorder import Recorder

MAX_ROWS, MAX_COLUMNS = 300, 1000
TICK = 0.04
"""Seconds between two checks of the screen."""
_BACKLOG = 32 << 10
_STRING = r"\x1b[\]PX^_][^\x07\x1b]*"
# Titles, images, colours and keyboard modes change no cell, and pyte misreads some of them.
_IGNORED = re.compile(
    rf"{_STRING}(?:\x07|\x1b\\)?|\x1b\[(?:[<=>][0-?]*[@-~]|[0-?]*(?:[mnu](?<!\[6n)|[ -/]+[@-~]))"
)
_UNFINISHED = re.compile(r"\x1b(?:[\]PX^_][^\x07\x1b]{0,4096}\x1b?|\[[0-?]{0,64}[ -/]?)?\Z")
_OTHER_SCREEN = re.compile(r"\x1b\[\?1049[hl]")


class _Cells(pyte.Screen):
    def scroll_up(self, count: int = 1) -> None:
        self._scroll(count, self.delete_lines)

    def scroll_down(self, count: int = 1) -> None:
        self._scroll(count, self.insert_lines)

    def _scroll(self, count: int, move: Callable[[int], None]) -> None:
        x, y = self.cursor.x, self.cursor.y
        self.cursor.y = self.margins.top if self.margins else 0
        move(count)
        self.cursor.x, self.cursor.y = x, y


class _EscapeParser(pyte.Stream):
    csi: ClassVar[dict[str, str]] = {**pyte.Stream.csi, "S": "scroll_up", "T": "scroll_down"}  # type: ignore[misc]
    events = pyte.Stream.events | {"scroll_up", "scroll_down"}


class Screen:
    """A terminal with no window. `answer` gets its replies to questions about its kind and its cursor."""

    def __init__(self, size: tuple[int, int], answer: Callable[[str], object] = lambda text: None) -> None:
        self._cells = _Cells(1, 1)
        self._cells.write_process_input = answer  # type: ignore[method-assign, assignment]
        self._parser = _EscapeParser(self._cells)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._backlog = ""
        self._rested = 0.0
        self._lines: dict[int, str] = {}
        self.resize(size)

    @property
    def size(self) -> tuple[int, int]:
        """Rows and columns."""
        return self._cells.lines, self._cells.columns

    def resize(self, size: tuple[int, int]) -> None:
        """Take this size, or the nearest that is allowed."""
        self._cells.resize(min(max(size[0], 1), MAX_ROWS), min(max(size[1], 1), MAX_COLUMNS))

    def feed(self, data: bytes) -> None:
        """Take the agent's output. If it comes too fast only the end is drawn, to leave time for the run."""
        self._backlog = (self._backlog + self._decoder.decode(data))[-_BACKLOG:]
        if time.monotonic() >= self._rested:
            self._draw()

    def lines(self) -> list[str]:
        """The rows, without trailing spaces."""
        self._draw()
        while self._cells.dirty:
            row = self._cells.dirty.pop()
            self._lines[row] = self._text(row, self._cells.columns).rstrip()
        return [self._lines.get(row, "") for row in range(self._cells.lines)]

    def before_cursor(self) -> str:
        """The cursor's row, up to the cursor."""
        self._draw()
        return self._text(self._cells.cursor.y, self._cells.cursor.x)

    def _text(self, row: int, end: int) -> str:
        cells = self._cells.buffer[row]
        return "".join(cells[column].data for column in range(end))

    def _draw(self) -> None:
        began, spent = time.monotonic(), time.thread_time()
        unfinished = _UNFINISHED.search(self._backlog)
        end = unfinished.start() if unfinished else len(self._backlog)
        text, self._backlog = self._backlog[:end], self._backlog[end:]
        for piece in re.split("(?=\x1b)", _OTHER_SCREEN.sub("\x1b[2J\x1b[H", _IGNORED.sub("", text))):
            with suppress(TypeError, ValueError, LookupError):  # parameters that the sequence does not take
                self._parser.feed(piece)
        self._rested = began + 4 * (time.thread_time() - spent)


class ScreenWatcher:
    """Keeps a 16-bit hash of each line, so that a replay can recognise the line without storing its text."""

    def __init__(self, screen: Screen, recorder: Recorder) -> None:
        self.screen = screen
        self.hashes: set[int] = set()
        """Only letters are hashed, so a timer or a spinner changes nothing."""
        self._recorder = recorder
        self._cued: set[int] = set()
        self._replies = 0
        self.restart()

    def restart(self) -> None:
        """Count pauses from now: a key was pressed, or a reply came."""
        self._began = self._changed = time.monotonic()
        self._pause = 0.0

    def update(self) -> None:
        """Bring `hashes` up to date. Call it often."""
        if self._replies != self._recorder.replies:
            self._replies = self._recorder.replies
            self.restart()
        hashes = {value for line in self.screen.lines() if (value := _hash(line))}
        if hashes - self.hashes:
            now = time.monotonic()
            self._pause, self._changed = max(self._pause, now - self._changed), now
        self.hashes = hashes

    def cue(self) -> Cue:
        """The agent's present state, and how the screen has changed since the last cue."""
        self.update()
        before, self._cued = self._cued, self.hashes
        return Cue(
            replies=self._recorder.replies,
            asking=self._recorder.asking,
            calling=self._recorder.calling > 0,
            size=self.screen.size,
            shown=sorted(self.hashes - before),
            gone=sorted(before - self.hashes),
            pause_ms=round(self._pause * 1000),
            waited_ms=round((time.monotonic() - self._began) * 1000),
        )

    def shows(self, cue: Cue) -> bool:
        """Whether the screen has the lines that the cue saw come, and none that it saw go."""
        return bool(cue.shown) and self.hashes.issuperset(cue.shown) and self.hashes.isdisjoint(cue.gone)


@lru_cache(1024)
def _hash(line: str) -> int:
    return zlib.crc32("".join(filter(str.isalpha, line)).encode()) & 0xFFFF
