"""What an agent's terminal shows. Agents redraw only the cells that change, so the bytes do not say."""

import codecs
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import pyte

MAX_ROWS, MAX_COLUMNS = 300, 1000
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


class _Parser(pyte.Stream):
    csi: ClassVar[dict[str, str]] = {**pyte.Stream.csi, "S": "scroll_up", "T": "scroll_down"}  # type: ignore[misc]
    events = pyte.Stream.events | {"scroll_up", "scroll_down"}


class Screen:
    """A terminal with no window. `answer` gets its replies to questions about its kind and its cursor."""

    def __init__(self, size: tuple[int, int], answer: Callable[[str], object] = lambda text: None) -> None:
        self._cells = _Cells(1, 1)
        self._cells.write_process_input = answer  # type: ignore[method-assign, assignment]
        self._parser = _Parser(self._cells)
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
        """Take the agent's output. Of a flood only the end is drawn, to leave time for the run."""
        self._backlog = (self._backlog + self._decoder.decode(data))[-_BACKLOG:]
        if time.monotonic() >= self._rested:
            self._draw()

    def lines(self) -> list[str]:
        """Each row, less the spaces at its end."""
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
