"""`adapter check`."""

import shlex
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option, Typer

from orca.base.errors import UsageError
from orca.base.options import Options
from orca.base.text import printable
from orca.cli import flags
from orca.cli.app import app, command
from orca.cli.completion import agent_ids
from orca.cli.console import Console

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "unchecked": "dim"}
_FLAGS = {name: flags.SANDBOX[name] for name in ("image", "runtime", "mount", "env", "timeout")}

group = Typer(help="Check what orca knows about an agent.", rich_markup_mode=None)
app.add_typer(group, name="adapter")


@command("check", group=group, flags=_FLAGS)
def check(
    console: Console,
    options: Options,
    words: Annotated[
        list[str],
        Argument(
            metavar="AGENT [-- ARGS...]",
            help="An agent, then what goes before the prompt.",
            autocompletion=agent_ids,
        ),
    ],
    full: Annotated[bool, Option("--full", help="Show what the agent prints.")] = False,
) -> int:
    """Record an agent against a scripted model, replay it, and say what works and what drifts."""
    if len(words) != 1 + len(console.after_dashes):
        raise UsageError(
            "name one agent", "its arguments go after --, as in `orca adapter check AGENT -- ARGS`"
        )
    console.quiet = not full
    result = console.orca.check_adapter(words[0], console.after_dashes, options)

    def lines() -> Iterator[str]:
        yield printable(f"{result['adapter']} {result['version'] or ''}".strip())
        for layer in result["layers"]:
            status = console.paint(f"{layer['status']:<9}", _COLOURS[layer["status"]])
            yield f"{status}  {layer['name']:<9}  {printable(layer['detail'])}"
        if result["drift"]:
            yield "\nFields that differed in the replay:"
        for drifted in result["drift"]:
            yield printable(f"  {drifted['field']}: {drifted['cause'] or 'no rule explains it'}")
            yield console.paint(printable(f"    {drifted['example']}"), "dim")
        if result["dir"]:
            yield f"\nThe runs are kept: cd {printable(shlex.quote(result['dir']))} && orca show"

    console.result(result, lines())
    return 0 if result["ok"] else 1
