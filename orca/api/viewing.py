"""Show a run in the browser, or write it as a file or a picture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, get_args

from orca.api.searching import Searching
from orca.api.sharing import ExportedRun, File, Sharing
from orca.base.errors import UsageError
from orca.base.log import Log

if TYPE_CHECKING:
    from orca.report.viewer.page import HtmlPage
    from orca.trace.reader import Trace

Format = Literal["html", "bundle", "v0", "otlp", "atif"]
_DEFAULT_NAMES = {
    "html": "trace.html",
    "bundle": "{}.orca.zip",
    "v0": "{}.v0.zip",
    "otlp": "trace.otlp.json",
    "atif": "trajectory.json",
}
_VIEWER_HITS = 200


class Viewing(Sharing, Searching):
    """`export` and `ui`."""

    def export(
        self,
        run: str = "last",
        out: File | None = None,
        *,
        format: Format = "html",
        sign: File | None = None,
        complete: bool = False,
        include: Sequence[str] = (),
    ) -> ExportedRun:
        """Write a run to one file. What that discloses goes to `on_log` first."""
        import json

        from orca.trace.files import write_output

        if format not in get_args(Format):
            raise UsageError(f"{format} is not a format", f"give one of {', '.join(get_args(Format))}")
        if sign is not None and format != "bundle":
            raise UsageError("only a bundle can be signed", "add --format bundle, or drop --sign")
        run = self._store.resolve(run).name
        path = self.cwd / (_DEFAULT_NAMES[format].format(run) if out is None else out)
        trace = self._store.open(run)
        lines = self._disclosure(trace, format)
        with self._additions(run, format, complete, include) as additions:
            lines += additions.lines if additions else []
            self._disclose(path, [*self._page_extras(run), *lines] if format == "html" else lines)
            if format == "bundle":
                return self._export_bundle(run, path, sign, additions)
        if format == "v0":
            return self._export_v0(run, path)
        if format == "otlp":
            from orca.report.otlp import otlp

            data = json.dumps(otlp(trace)).encode() + b"\n"
        elif format == "atif":
            from orca.report.atif import atif

            document = json.dumps(atif(trace), indent=2, ensure_ascii=False)
            data = document.encode(errors="replace") + b"\n"
        else:
            data = self._page(trace).html
        return ExportedRun(path=str(path), bytes=write_output(path, data))

    def card(self, run: str, out: File, *, graph: bool = False, to: int | None = None) -> ExportedRun:
        """Draw what led to the event `to`, or to what went wrong, as SVG or PNG by the name's extension."""
        from orca.report.cards.canvas import check_card_path, write_card
        from orca.report.cards.runs import graph_card, run_card

        path = self.cwd / out
        check_card_path(path)
        svg = (graph_card if graph else run_card)(self._store.open(run), to)
        self._disclose(path, ["the start of the prompt, and one line for each step that it shows"])
        return ExportedRun(path=str(path), bytes=write_card(svg, path))

    @contextmanager
    def ui(self, run: str = "last", *, port: int = 0) -> Iterator[str]:
        """Serve the viewer on loopback while the block runs, and yield its URL, which holds the token."""
        from orca.report.viewer.server import serving

        with serving(self._page(self._store.open(run), served=True), port, self._answer) as url:
            yield url

    def _answer(self, question: str, text: str) -> object:
        """What a served page asks about the project's other runs."""
        path, _, line = text.rpartition(":")
        match question:
            case "run":
                return self._page(self._store.open(text), served=True)
            case "list":
                return self.list()
            case "search":
                return self.search(text, limit=_VIEWER_HITS)
            case "why" if line.isascii() and line.isdigit() and len(line) < 10 and "\0" not in path:
                return self.why(path, int(line))
        raise UsageError("the viewer asked an unknown question")

    def _page(self, trace: "Trace", *, served: bool = False) -> "HtmlPage":
        from orca.report.viewer.page import document, render

        data = document(self._store, trace)
        for limit in data["limits"]:
            self._log(Log("warn", "viewer.capped", limit, "`orca show` and `orca diff` have the rest"))
        return render(data, served=served)

    def _page_extras(self, run: str) -> Iterator[str]:
        from orca.base.words import count
        from orca.report.viewer.page import forks_of

        yield "diffs of the changed files, made from the snapshots and redacted"
        if forks := forks_of(self._store, run):
            yield f"{count(len(forks), 'fork')} of the run: tool calls, last words, diffs and checks"

    def _disclose(self, path: File, lines: list[str]) -> None:
        self._log(Log("info", "export.discloses", f"{path} will disclose:"))
        for line in lines:
            self._log(Log("info", "export.discloses", f"  {line}"))
