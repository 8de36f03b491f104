"""`rewind`."""

import sys
from typing import Annotated

from typer import Option

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.base.text import printable
from orca.cli import flags
from orca.cli.app import Run, command
from orca.cli.console import Console

_SHOWN = 100
_FLAGS = flags.SANDBOX | flags.NETWORK | flags.CAPTURE | flags.LIVE | flags.FORK


@command("rewind", flags={name: flag for name, flag in _FLAGS.items() if name not in ("sandbox", "fs")})
def rewind(
    console: Console,
    options: Options,
    run: Run = "last",
    to: Annotated[
        int | None, Option(metavar="SEQ", min=0, help="The event to go back to. Without it, choose a prompt.")
    ] = None,
    model: Annotated[str | None, Option(metavar="MODEL", help="Go on with this model.")] = None,
    in_place: Annotated[bool, Option("--in-place", help="Save the project folder, and work in it.")] = False,
    adopt: Annotated[bool, Option("--adopt", help="Save the folder, and give it RUN's last files.")] = False,
    undo: Annotated[bool, Option("--undo", help="Bring back the folder that was saved last.")] = False,
) -> int:
    """Go back to a turn, with its files and conversation, and take over the agent."""
    if (undo or adopt) and (to is not None or model or in_place or (undo and (adopt or run != "last"))):
        raise UsageError("--undo and --adopt start no agent", "write `orca rewind --undo` or `RUN --adopt`")
    if undo:
        undone = console.orca.rewind_undo()
        aside = f"; the files that this replaced are in {undone['replaced']}" if undone["replaced"] else ""
        console.log(Log("info", "rewind.undone", f"the folder is as it was before the rewind{aside}"))
        console.result(undone)
    elif adopt:
        adopted = console.orca.rewind_adopt(run)
        console.log(Log("info", "rewind.adopted", f"the folder has the last files of {adopted['runId']}"))
        console.result(adopted)
    elif (to := _choose(console, run) if to is None else to) is not None:
        result = console.orca.rewind(run, options, to=to, model=model, in_place=in_place)
        counts = f"from={result['parentRunId']} seq={result['seq']} live={result['liveCalls']}"
        console.result(result, [f"rewind.done {result['runId']} {counts} exit={result['exitCode']}"])
        return result["exitCode"]
    return 0


def _choose(console: Console, run: str) -> int | None:
    """List the prompts. On a terminal, ask for one and return its seq."""
    from orca.runtime.terminal import has_terminal

    prompts = console.orca.rewind_prompts(run)
    if not prompts:
        raise OrcaError("that run has no prompt to go back to", "name an event with --to SEQ")
    rows = [(n, each["seq"], " ".join(each["text"].split())[:_SHOWN]) for n, each in enumerate(prompts, 1)]
    console.result(prompts, console.table(("#", "SEQ", "PROMPT"), rows))
    if console.json or not has_terminal():
        console.log(Log("info", "rewind.choose", "to go back to just before a prompt, pass its --to SEQ"))
        return None
    while True:
        print(
            f"Go back to just before which prompt? [1-{len(prompts)}] ", end="", file=sys.stderr, flush=True
        )
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt
        if (answer := line.strip()) in [str(row[0]) for row in rows]:
            return prompts[int(answer) - 1]["seq"]
        print(f"`{printable(answer)}` is no number in the first column", file=sys.stderr)
