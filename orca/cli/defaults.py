"""`config`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.text import printable
from orca.cli.app import command
from orca.cli.console import Console

if TYPE_CHECKING:
    from orca.api.defaults import Setting

_USAGE = "write `orca config list`, `get NAME`, `set NAME VALUE...` or `unset NAME`"


@command("config")
def config(
    console: Console,
    action: Annotated[str, Argument(metavar="[list|get|set|unset]", show_default=False)] = "list",
    name: Annotated[str | None, Argument(metavar="[NAME]", help="A flag, such as allow-host.")] = None,
    values: Annotated[list[str] | None, Argument(metavar="[VALUE...]")] = None,
    every_project: Annotated[bool, Option("--global", help="For every project, not only this one.")] = False,
) -> int:
    """Get, set and list this project's default flags."""
    match action, name, values:
        case "list", None, None:
            settings = console.orca.config()
        case "get", str(name), None:
            found = console.orca.config(name)
            console.result(found[0] if found else None, (printable(w) for s in found for w in _words(s)))
            return 0 if found else 1
        case ("set", str(name), list()) | ("unset", str(name), None):
            settings = console.orca.set_config(name, values or (), every_project=every_project)
        case _:
            raise UsageError(f"`orca config {action}` does not take these arguments", _USAGE)
    if not settings and action == "list":
        console.log(Log("info", "config.empty", "no default is set", "try `orca config set memory 4g`"))
    rows = [(setting["name"], shlex.join(_words(setting)), setting["scope"]) for setting in settings]
    console.result(settings, console.table(("NAME", "VALUE", "SCOPE"), rows) if rows else ())
    return 0


def _words(setting: "Setting") -> list[str]:
    value = setting["value"]
    return value if isinstance(value, list) else [value if isinstance(value, str) else json.dumps(value)]
