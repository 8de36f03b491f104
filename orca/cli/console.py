"""Print results on stdout and messages on stderr. Text from a trace is escaped first."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TextIO

from orca.base.log import Log
from orca.base.text import printable

if TYPE_CHECKING:
    from orca.api import Orca

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_LABELS = {"warn": ("warning:", "yellow"), "error": ("error:", "red")}


class Console:
    """The global flags, and the printing that follows from them."""

    def __init__(self, argv: Sequence[str] = ()) -> None:
        end = argv.index("--") if "--" in argv else len(argv)
        self.after_dashes = list(argv[end + 1 :])
        self.json = "--json" in argv[:end]  # known at once, so that a usage error is JSON too
        self.verbose = False
        self.quiet = False
        """Hold back the agent's own output."""
        self.reader_left = False
        """The pipe that took the agent's output was closed, which ends the run."""
        self.ci = os.environ.get("CI", "").lower() in ("1", "true")
        self.color = not os.environ.get("NO_COLOR")

    @cached_property
    def orca(self) -> "Orca":
        """The API for the current folder, speaking through this console."""
        from orca.api import Orca

        return Orca(on_log=self.log, on_output=self.agent_output, interactive=True)

    def result(self, document: object, lines: Iterable[str] = ()) -> None:
        """Print `document` under --json, else `lines`, which must be safe to print already."""
        if self.json:
            print(json.dumps(document, indent=2))
        else:
            for line in lines:
                print(line)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterable[str]:
        """Aligned lines for `result`. Cells are made safe to print."""
        cells = [list(headers), *([printable(str(cell)) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            yield line if number else self.paint(line, "bold")

    def paint(self, text: str, style: str, stream: TextIO | None = None) -> str:
        """`text` in a colour, if `stream` (stdout by default) shows colours."""
        if self.color and (stream or sys.stdout).isatty():
            return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        return text

    def log(self, log: Log) -> None:
        """Print one message, and its hint, on stderr."""
        if log.level == "debug" and not self.verbose:
            return
        line = printable(log.message)
        if log.level in _LABELS:
            line = f"{self.paint(*_LABELS[log.level], sys.stderr)} {line}"
        self._say(line)
        if log.hint:
            self._say(f"{self.paint('hint:', 'cyan', sys.stderr)} {printable(log.hint)}")

    def agent_output(self, stream: Literal["stdout", "stderr"], data: bytes) -> None:
        """Pass on what the agent printed. Under --json, stdout is kept for the document."""
        if not self.quiet:
            target = sys.stdout if stream == "stdout" and not self.json else sys.stderr
            try:
                target.buffer.write(data)
                target.buffer.flush()
            except BrokenPipeError:
                discard(target)
                self.reader_left = True
                raise

    def _say(self, line: str) -> None:
        # A terminal may be in raw mode, where a line feed alone does not return the cursor.
        direct = sys.stderr is sys.__stderr__  # a progress bar's stand-in takes a return for an erasure
        try:
            print(line, end="\r\n" if direct and sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)
        except BrokenPipeError:  # a message that nobody reads is no reason to stop half way
            discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, because its reader has left."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
