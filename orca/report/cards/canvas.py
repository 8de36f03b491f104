"""Drawing that all cards share: the frame, the colours and escaped text."""

from pathlib import Path
from xml.etree import ElementTree

from rich.cells import cell_len, set_cell_size

from orca.base.errors import OrcaError, UsageError
from orca.base.text import printable
from orca.trace.files import write_output

WIDTH, MARGIN = 1200, 48
INK, MUTED, LINE, PANEL, PAPER = "#e8edf5", "#93a0b5", "#283246", "#151c2b", "#0c111c"
GOOD, BAD, WARN, ACCENT = "#4ade80", "#fb7185", "#fbbf24", "#5eb8ff"
_SANS = "Inter, 'Segoe UI', 'Helvetica Neue', 'Liberation Sans', 'DejaVu Sans', 'Noto Sans', sans-serif"
_MONO = "'JetBrains Mono', Menlo, Consolas, 'DejaVu Sans Mono', 'Liberation Mono', monospace"
_FIN = "M7 20.5C10 13 14.5 8 21.5 6.5C19.3 11.5 19.8 16.5 24.5 20.5Z"
_WAVE = "M6 25q2.5-2.4 5 0t5 0t5 0t5 0"
_NOT_XML = {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}
_MONO_CELL, _SANS_CELL = 0.61, 0.55  # the width of a letter, in ems


class Canvas:
    """A card with a title. Draw from `TOP` down, then call `finish`."""

    TOP = 164

    def __init__(self, kicker: str, title: str) -> None:
        self._root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        ElementTree.SubElement(self._root, "title").text = xml_text(title[:200])
        self.draw("rect", width="100%", height="100%", fill=PAPER)
        self.draw("rect", width="100%", height=5, fill=ACCENT)
        self._draw_logo()
        self.text(MARGIN + 42, 66, "orca", size=22, bold=True)
        self.text(MARGIN + 110, 66, kicker, size=16, fill=MUTED, width=990)
        self.text(MARGIN, 122, title, size=30 if len(title) < 64 else 24, bold=True, width=WIDTH - 2 * MARGIN)

    def draw(self, tag: str, **attributes: object) -> ElementTree.Element:
        """Add an element. An underscore in an attribute's name stands for a hyphen."""
        spelled = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        return ElementTree.SubElement(self._root, tag, spelled)

    def box(self, x: float, y: float, width: float, height: float, *, failed: bool = False) -> None:
        """Add a rounded panel."""
        stroke = BAD if failed else LINE
        self.draw("rect", x=x, y=y, width=width, height=height, rx=8, fill=PANEL, stroke=stroke)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        size: int = 17,
        fill: str = INK,
        width: float = WIDTH,
        bold: bool = False,
        mono: bool = False,
        anchor: str = "start",
    ) -> None:
        """Add one line of anyone's text, cut to about `width`."""
        cells = int(width / (size * (_MONO_CELL if mono else _SANS_CELL)))
        line = xml_text(text[: 4 * cells])
        font = {"font_family": _MONO if mono else _SANS, "font_weight": 700 if bold else 400}
        element = self.draw("text", x=x, y=y, fill=fill, font_size=size, text_anchor=anchor, **font)
        element.text = line if cell_len(line) <= cells else set_cell_size(line, cells - 1).rstrip() + "…"

    def finish(self, bottom: float, footer: str) -> str:
        """The SVG, with a line of small print under what was drawn."""
        self.text(MARGIN, bottom + 40, footer, size=14, fill=MUTED, width=WIDTH - 2 * MARGIN)
        height = round(bottom + 72)
        self._root.attrib |= {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
        return ElementTree.tostring(self._root, encoding="unicode") + "\n"

    def _draw_logo(self) -> None:
        place = f"translate({MARGIN} 43)"
        self.draw("rect", width=32, height=32, rx=8, fill=INK, transform=place)
        self.draw("path", d=_FIN, fill=PAPER, transform=place)
        self.draw("path", d=_WAVE, fill="none", stroke=ACCENT, stroke_width=2, transform=place)


def check_card_path(path: Path) -> None:
    """Refuse a name that says neither SVG nor PNG, before any work is spent on the card."""
    if path.suffix.lower() not in (".svg", ".png"):
        raise UsageError(f"cannot tell what to write to {path}", "give a name that ends in .svg or .png")


def write_card(svg: str, path: Path) -> int:
    """Write a card as SVG or PNG, by the name's extension. Returns the file's size."""
    check_card_path(path)
    return write_output(path, _png(svg) if path.suffix.lower() == ".png" else svg.encode())


def _png(svg: str) -> bytes:
    from resvg_py import svg_to_bytes

    # Without a font, resvg leaves all text out and says nothing.
    probe = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">'
    probe += '<text y="9" font-family="{}">{}</text></svg>'
    if any(svg_to_bytes(probe.format(f, "M")) == svg_to_bytes(probe.format(f, "")) for f in (_SANS, _MONO)):
        raise OrcaError("there is no font to draw a PNG with", "install the DejaVu fonts, or write an .svg")
    return svg_to_bytes(svg, zoom=2)


def xml_text(text: str) -> str:
    """Untrusted text as one printable line that XML can hold."""
    return printable(text).translate(_NOT_XML)
