"""The typer application, and the decorator that gives each command the shared flags.

A command is a function whose first parameter is the `Console`. It returns its exit code, or None
for 0. If it has a parameter named `options`, it also takes the flags that make up an `Options`.
"""

import inspect
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from orca.base.options import Options
from orca.cli.commands import TASKS, commands_of
from orca.cli.completion import run_ids
from orca.cli.console import Console
from orca.version import __version__
from orca.workspace.scratch import has_work_to_recover

Command = TypeVar("Command", bound=Callable[..., int | None])
Run = Annotated[
    str,
    typer.Argument(metavar="[RUN]", help="A run id, or `last`.", show_default=False, autocompletion=run_ids),
]


class _ByTask(TyperGroup):
    """Lists the commands under a heading for each task."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        column = max(map(len, self.commands))
        room = formatter.width - column - 4
        for task in TASKS:
            with formatter.section(task):
                names = commands_of(task)
                formatter.write_dl(
                    [(n.ljust(column), self.commands[n].get_short_help_str(room)) for n in names]
                )


app = typer.Typer(
    name="orca",
    help="Record an AI coding agent in a sandbox, replay it offline, fork it onto another model.",
    cls=_ByTask,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
_Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Say more, tracebacks included.")]
_Ci = Annotated[bool, typer.Option("--ci", help="Plain progress lines, as with CI=true.")]
_NoColor = Annotated[bool, typer.Option("--no-color", help="No colours, as with NO_COLOR.")]
_GLOBAL: dict[str, tuple[object, object]] = {
    "json": (_Json, False),
    "verbose": (_Verbose, False),
    "ci": (_Ci, False),
    "no_color": (_NoColor, False),
}


def command(
    name: str,
    *,
    group: typer.Typer = app,
    flags: Mapping[str, tuple[object, object]] | None = None,
    bare: Mapping[str, str] | None = None,
) -> Callable[[Command], Command]:
    """Register a command. `flags`, from `orca.cli.flags`, are gathered into its `options`.

    `bare` gives the value of each option that may also stand alone, as in `--card [FILE]`.
    """
    shared = flags or {}

    def register(function: Command) -> Command:
        def invoke(context: typer.Context, **given: Any) -> None:
            console: Console = context.obj
            _apply(console, **{key: given.pop(key) for key in _GLOBAL})
            if shared:
                chosen = {key: given.pop(key) for key in shared}
                # A switch such as --fs looks unset when it is typed with its usual value.
                for key, value in list(chosen.items()):
                    source = context.get_parameter_source(key)
                    if (
                        key != "sandbox"
                        and value == shared[key][1]
                        and source
                        and source.name == "COMMANDLINE"
                    ):
                        chosen["no_default"] = [*(chosen.get("no_default") or ()), key]
                given["options"] = Options(**{k: v for k, v in chosen.items() if v is not None})
            if has_work_to_recover():
                console.orca.recover()
            raise typer.Exit(function(console, **given) or 0)

        own = list(inspect.signature(function).parameters.values())[1:]
        parameters = [
            inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context),
            *(p.replace(kind=p.KEYWORD_ONLY) for p in own if p.name != "options"),
            *(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
                for key, (annotation, default) in {**shared, **_GLOBAL}.items()
            ),
        ]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in parameters}
        invoke.__module__ = function.__module__
        group.command(name, help=inspect.getdoc(function), cls=_with_bare(bare or {}))(invoke)
        return function

    return register


def _with_bare(values: Mapping[str, str]) -> type[TyperCommand]:
    """Typer has no option whose value is optional, so the value is filled in before it parses."""

    class WithBare(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            words = [
                f"{word}={values[word]}" if word in values and following.startswith("-") else word
                for word, following in pairwise([*args, "-"])
            ]
            return super().parse_args(ctx, words)

    return WithBare


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    json: _Json = False,
    verbose: _Verbose = False,
    ci: _Ci = False,
    no_color: _NoColor = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    _apply(context.obj, json, verbose, ci, no_color)
    if version or context.invoked_subcommand is None:
        print(f"orca {__version__}" if version else context.get_help())
        raise typer.Exit


def _apply(console: Console, json: bool, verbose: bool, ci: bool, no_color: bool) -> None:
    console.json |= json
    console.verbose |= verbose
    console.ci |= ci
    console.color &= not no_color
