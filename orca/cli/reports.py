"""`show`, `graph`, `blame`, `bisect`, `diff` and `checkout`. `views/` lays out what they print."""

import re
import sys
from typing import Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.base.words import count
from orca.cli import flags
from orca.cli.app import Run, command
from orca.cli.console import Console
from orca.trace.layout import RUN_ID

_FromSeq = Annotated[int | None, Option("--from", metavar="SEQ", min=0, help="Start at this event's files.")]


@command("show")
def show(
    console: Console,
    run: Run = "last",
    kind: Annotated[list[str] | None, Option(metavar="LIST", help="Only these kinds: tool,file,...")] = None,
    turn: Annotated[str | None, Option(metavar="N[-M]", help="Only this turn, or these turns.")] = None,
    path: Annotated[
        str | None, Option("--path", metavar="PATH", help="Only what concerns this path.")
    ] = None,
    seq: Annotated[int | None, Option(metavar="N", min=0, help="Show this one event in full.")] = None,
    everything: Annotated[bool, Option("--all", help="Show the routine events too.")] = False,
    usage: Annotated[bool, Option("--usage", help="Show tokens and cost by turn.")] = False,
) -> None:
    """Show what a run did, and what deserves attention."""
    from orca.cli.views import timeline
    from orca.cli.views.page import Page

    filtered = bool(kind) or turn is not None or path is not None
    if (seq is not None) + filtered + usage > 1:
        raise UsageError("--seq, --usage and the filters exclude each other", "use one at a time")
    if seq is not None:
        detail = console.orca.show_event(run, seq)
        console.result(detail, timeline.event(Page(console), detail))
        return
    kinds = [name for names in kind or () for name in names.split(",")]
    shown = console.orca.show(run, kinds=kinds, turns=None if turn is None else _turns(turn), path=path)
    page = Page(console)
    console.result(
        shown, timeline.costs(page, shown) if usage else timeline.run(page, shown, filtered, everything)
    )


@command("graph")
def graph(
    console: Console,
    run: Run = "last",
    to: Annotated[int | None, Option(metavar="SEQ", min=0, help="Only what led to this event.")] = None,
) -> None:
    """Show what led to what, with recorded and inferred edges apart."""
    from orca.cli.views import changes
    from orca.cli.views.page import Page

    result = console.orca.graph(run, to=to)
    console.result(result, changes.graph(Page(console), result, whole=to is None))


@command("blame")
def blame(
    console: Console,
    words: Annotated[list[str], Argument(metavar="[RUN] PATH", help="A run (default: last), then a file.")],
) -> None:
    """Show each change to a file, and the call that made it."""
    from orca.cli.views import changes
    from orca.cli.views.page import Page

    result = console.orca.blame(*_run_and(words, "PATH"))
    console.result(result, changes.blame(Page(console), result))


@command("bisect", flags={name: flag for name, flag in flags.SANDBOX.items() if name != "sandbox"})
def bisect(
    console: Console,
    options: Options,
    verify: Annotated[str, Option(metavar="CMD", help="A shell command that exits 0 on good files.")],
    run: Run = "last",
    from_seq: _FromSeq = None,
    linear: Annotated[bool, Option("--linear", help="Try every snapshot in turn.")] = False,
) -> int:
    """Find the turn that changed a command's result. Exits 1 if it finds none."""
    from orca.cli.views import changes
    from orca.cli.views.page import Page

    result = console.orca.bisect(run, options, verify=verify, from_seq=from_seq, linear=linear)
    console.result(result, changes.bisection(Page(console), result))
    return 0 if result["step"] else 1


@command("diff")
def diff(
    console: Console,
    run: Run = "last",
    other: Annotated[
        str | None, Argument(metavar="[OTHER]", help="A second run.", show_default=False)
    ] = None,
    from_seq: _FromSeq = None,
    to: Annotated[int | None, Option(metavar="SEQ", min=0, help="End at this event's files.")] = None,
    path: Annotated[
        list[str] | None, Option("--path", metavar="PATH", help="Only this file, folder or glob. Repeatable.")
    ] = None,
) -> None:
    """Print a run's changes as a patch, or set two runs side by side."""
    from orca.cli.views import changes
    from orca.cli.views.page import Page

    if other is not None:
        if from_seq is not None or to is not None or path:
            raise UsageError("--from, --to and --path are for one run", "drop them, or the second run")
        both = console.orca.diff_runs(run, other)
        console.result(both, changes.contrast(Page(console), both))
        return
    result = console.orca.diff(run, from_seq=from_seq, to=to, paths=path or ())
    if not result["files"]:
        span = f"between seq {result['fromSeq']} and {result['toSeq']} of {result['runId']}"
        console.log(Log("info", "diff.empty", f"{'no such' if path else 'no'} file changed {span}"))
    if console.json or sys.stdout.isatty():
        console.result(result, Page(console).patch(result["patch"]))
    else:
        sys.stdout.buffer.write(result["patch"].encode(errors="surrogateescape"))


@command("checkout")
def checkout(
    console: Console,
    words: Annotated[
        list[str], Argument(metavar="[RUN] DIR", help="A run (default: last), then a new folder.")
    ],
    at: Annotated[int | None, Option(metavar="SEQ", min=0, help="An event. The default is the end.")] = None,
) -> None:
    """Write out a run's files as they were at one step."""
    result = console.orca.checkout(*_run_and(words, "DIR"), at=at)
    step = f"the snapshot at seq {result['seq']} (turn {result['turn']})"
    console.log(
        Log("info", "checkout.done", f"wrote {count(result['files'], 'file')} of {step} to {result['dir']}")
    )
    console.result(result)


def _turns(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip())
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise UsageError(f"--turn {text}: that is no turn or range", "write it as 3 or 3-5")
    return int(found[1]), int(found[2] or found[1])


def _run_and(words: list[str], name: str) -> tuple[str, str]:
    if len(words) > 2:
        raise UsageError(f"unexpected argument {words[2]}", f"give a run and one {name}")
    if len(words) == 1 and (words[0] == "last" or RUN_ID.fullmatch(words[0])):
        raise UsageError(f"{name} is missing", f"give it after {words[0]}")
    return words[0] if len(words) == 2 else "last", words[-1]
