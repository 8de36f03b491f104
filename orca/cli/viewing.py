"""`export` and `ui`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.text import printable
from orca.base.words import size
from orca.cli.app import Run, command
from orca.cli.console import Console

Port = Annotated[int, Option(min=0, max=65535, help="The viewer's port (any free one).", show_default=False)]
_NOT_A_PAGE = {
    ".zip": "--format bundle",
    ".json": "--format otlp or atif",
    ".svg": "--card",
    ".png": "--card",
}


@command("export", bare={"--card": "trace-card.svg", "--graph-card": "trace-graph.svg"})
def export(
    console: Console,
    run: Run = "last",
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="Where to write (a page: trace.html).")
    ] = None,
    format: Annotated[
        Literal["html", "bundle", "v0", "otlp", "atif"] | None,
        Option(help="A page (the default), a bundle to replay, the plain format, spans, or a trajectory."),
    ] = None,
    sign: Annotated[str | None, Option(metavar="KEY", help="Sign a bundle with this Ed25519 key.")] = None,
    complete: Annotated[
        bool,
        Option("--complete", help="Add the dependencies, ignored files and git history."),
    ] = False,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="With --complete, add these ignored files too.")
    ] = None,
    card: Annotated[str | None, Option(metavar="[FILE]", help="Draw a summary, as .svg or .png.")] = None,
    graph_card: Annotated[str | None, Option(metavar="[FILE]", help="Draw the causal graph.")] = None,
    to: Annotated[int | None, Option(metavar="SEQ", min=0, help="The event that a card ends at.")] = None,
) -> None:
    """Write a run as one web page, a bundle, spans or a card. Lists what that discloses first."""
    cards = {key: name for key, name in {"card": card, "graphCard": graph_card}.items() if name is not None}
    if to is not None and not cards:
        raise UsageError("--to applies to cards only", "add --card or --graph-card")
    if format is None and (meant := _NOT_A_PAGE.get(Path(out or "").suffix.lower())):
        raise UsageError(f"{out} would hold a web page", f"use {meant}, or a name that ends in .html")
    run = console.orca.run_dir(run).name
    drawn = {
        key: console.orca.card(run, name, graph=key == "graphCard", to=to) for key, name in cards.items()
    }
    written = list(drawn.values())
    if not cards or out or format or sign or complete or include:
        exported = console.orca.export(
            run, out, format=format or "html", sign=sign, complete=complete, include=include or ()
        )
        written.insert(0, exported)
    result: dict[str, Any] = {**written[0], **drawn}
    console.result(result, (f"{printable(file['path'])} ({size(file['bytes'])})" for file in written))


@command("ui")
def ui(console: Console, run: Run = "last", port: Port = 0) -> None:
    """Serve the viewer on this machine only, until Ctrl-C."""
    with console.orca.ui(run, port=port) as url:
        console.result({"url": url}, [url])
        _wait(console, "serving the viewer; Ctrl-C stops it")


def view_afterwards(console: Console, run: str, port: int) -> None:
    """Serve the run that a command has just made. Ctrl-C ends that, and leaves the command's exit code."""
    try:
        with suppress(KeyboardInterrupt), console.orca.ui(run, port=port) as url:
            _wait(console, f"the viewer is at {url} until Ctrl-C")
    except OrcaError as error:  # the command's own result is out, and stands
        console.log(Log("warn", "ui.failed", error.message, f"try again with `orca ui {run}`"))


def _wait(console: Console, message: str) -> None:
    sys.stdout.flush()
    console.log(Log("info", "ui.serving", message))
    while True:
        time.sleep(1)  # not a lock or pause(), which would miss a signal that came to another thread
