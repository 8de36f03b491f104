"""A replayed terminal, as plain text. Only a user who is recording lends the agent their terminal."""

import re

from orca.base.log import OnOutput
from orca.base.text import Sanitizer, printable_block
from orca.capture.input.screen import Screen

_MOVES_CURSOR = re.compile(rb"\x1b\[(?:\?1049h|[\d;]*[HA])")


class _TextOutput:
    """Output that is lines is passed on as it comes. Of a drawn screen, `show` prints the new rows."""

    def __init__(self, screen: Screen, output: OnOutput) -> None:
        self._screen, self._output = screen, output
        self._sanitizer = Sanitizer()
        self._drawn = False
        self._shown: set[str] = set()

    def feed(self, data: bytes) -> None:
        """Take the agent's output."""
        self._screen.feed(data)
        self._drawn = self._drawn or bool(_MOVES_CURSOR.search(data))
        if not self._drawn:
            self._output("stdout", self._sanitizer.feed(data).encode())

    def show(self) -> None:
        """Print what has come on the screen since the last time."""
        if self._drawn:
            lines = self._screen.lines()
            new = [line for line in lines if line not in self._shown and any(map(str.isalnum, line))]
            self._shown = set(lines)
            self._output("stdout", printable_block("".join(f"{line}\n" for line in new)).encode())
