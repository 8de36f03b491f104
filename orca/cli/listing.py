"""`events`, `checkpoints`, `version` and `help`."""

from typing import Annotated

import typer

from orca.base.errors import UsageError
from orca.cli.app import Run, app, command
from orca.cli.console import Console
from orca.version import __version__


@command("events")
def events(console: Console, run: Run = "last") -> None:
    """Print a run's raw events. Needs --json."""
    if not console.json:
        raise UsageError("`orca events` prints JSON only", "add --json, or read the run with `orca show`")
    console.result(console.orca.events(run))


@command("checkpoints")
def checkpoints(console: Console, run: Run = "last") -> None:
    """List the steps that a fork can start from."""
    points = console.orca.checkpoints(run)
    rows = ((point["seq"], point["turn"], point.get("fsTree", "-")[:12]) for point in points)
    console.result(points, console.table(("SEQ", "TURN", "TREE"), rows))


@command("version")
def version(console: Console) -> None:
    """Print the version."""
    console.result({"version": __version__}, [f"orca {__version__}"])


@command("help")
def show_help(console: Console, topic: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Explain a command."""
    app([*(topic or ()), "--help"], prog_name="orca", standalone_mode=False, obj=console)
