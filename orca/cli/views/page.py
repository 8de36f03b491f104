"""Lay out lines for the terminal's width, with control characters in trace text escaped."""

import shutil
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console as Terminal
from rich.text import Text

from orca.base.text import printable, printable_block
from orca.cli.console import Console

PROSE = 100
NARROWEST = 40
Piece = str | tuple[str, str]
"""Text, or text and its style."""
_PATCH_STYLES = {"diff ": "bold", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}


class Page:
    """Formats output for one console. Output to a pipe is never cut, unless COLUMNS is set."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._terminal = Terminal()
        columns = shutil.get_terminal_size((0, 0)).columns
        self.width = max(columns, NARROWEST) if columns else None

    def line(self, *pieces: Piece, aside: str = "") -> str:
        """One line, cut to the page. `aside` goes at the right edge, unless it would crowd out the rest."""
        parts = [(printable(text), style) for text, style in map(_styled, pieces)]
        used, aside, room = sum(cell_len(text) for text, _ in parts), printable(aside), self.width
        if room is None:
            return (
                self._painted(parts).rstrip() + self._painted([(aside and f"  ({aside})", "dim")])
            ).rstrip()
        left = room - cell_len(aside) - 2
        if not aside or (used > left and left < PROSE):
            return self._painted(_cut(parts, room)).rstrip()
        return self._painted([*_cut(parts, left), (" " * (max(left - used, 0) + 2) + aside, "dim")])

    def section(self, title: str, *rest: Piece) -> tuple[str, str]:
        """An empty line, and then a line that starts with a bold title."""
        return "", self.line((title, "bold"), *rest)

    def paint(self, text: str, style: str) -> str:
        """Text that is never cut or wrapped, such as a command to paste."""
        return self._painted([(printable(text), style)])

    def prose(self, text: str, lead: Piece = "", style: str = "") -> Iterator[str]:
        """A paragraph after `lead`, wrapped under itself."""
        first, lead_style = _styled(lead)
        first, text = printable(first), printable(text)
        lines = [text]
        if self.width:
            room = max(min(self.width, PROSE) - cell_len(first), NARROWEST // 2)
            lines = [line.plain.rstrip() for line in Text(text).wrap(self._terminal, room)]
        for number, line in enumerate(lines):
            margin = (" " * cell_len(first), "") if number else (first, lead_style)
            yield self._painted([margin, (line, style)]).rstrip()

    def block(self, text: str, indent: str = "  ") -> Iterator[str]:
        """A program's output, whole."""
        return (f"{indent}{line}".rstrip() for line in printable_block(text).rstrip().split("\n"))

    def patch(self, text: str, indent: str = "", limit: int | None = None) -> Iterator[str]:
        """A diff to read. A file's control characters are spelled out, since they are part of the change."""
        lines = list(_readable(text))
        for line in lines[:limit]:
            style = next((style for start, style in _PATCH_STYLES.items() if line.startswith(start)), "")
            yield (indent + self.paint(line.expandtabs(4), style)).rstrip()
        if limit is not None and len(lines) > limit:
            yield self.line(indent, (f"… and {len(lines) - limit:,} more lines", "dim"))

    def table(self, rows: Sequence[Sequence[Piece]], indent: str = "", widest: int = 60) -> Iterator[str]:
        """Aligned columns. A cell past `widest` pushes its own row along, and no other."""
        cells = [[(printable(text), style) for text, style in map(_styled, row)] for row in rows]
        sizes = ([cell_len(text) for text, _ in column] for column in zip(*cells, strict=True))
        widths = [max((size for size in column if size <= widest), default=0) for column in sizes]
        for row in cells:
            padded = [
                (pad(text, width) + "  ", style) for (text, style), width in zip(row, widths, strict=True)
            ]
            yield self.line(indent, *padded[:-1], row[-1])

    def _painted(self, parts: Sequence[tuple[str, str]]) -> str:
        return "".join(
            self._console.paint(text, style) if style and text.strip() else text for text, style in parts
        )


def pad(text: str, width: int) -> str:
    """Escape `text`, and pad it to at least this width."""
    text = printable(text)
    return text + " " * (width - cell_len(text))


def heading(*titles: str) -> list[Piece]:
    """A table's first row."""
    return [(title, "bold") for title in titles]


def _styled(piece: Piece) -> tuple[str, str]:
    return (piece, "") if isinstance(piece, str) else piece


def _cut(parts: list[tuple[str, str]], room: int) -> list[tuple[str, str]]:
    if cell_len("".join(text for text, _ in parts).rstrip()) <= room:
        return parts
    kept: list[tuple[str, str]] = []
    for text, style in parts:
        if cell_len(text) >= room:
            return [*kept, (set_cell_size(text, room - 1) + "…", style)]
        kept.append((text, style))
        room -= cell_len(text)
    return kept


def _readable(patch: str) -> Iterator[str]:
    """A patch's lines, less the object ids and binary data that only git has a use for."""
    binary = False
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        binary = binary and not line.startswith("diff --git ")
        if line == "GIT binary patch":
            binary = True
            yield "(binary content)"
        elif not binary and not line.startswith("index "):
            yield line
