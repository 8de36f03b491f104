"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orca.base.log import Log
from orca.base.options import Options
from orca.cli import flags
from orca.cli.app import command
from orca.cli.completion import run_ids
from orca.cli.console import Console

if TYPE_CHECKING:
    from orca.compare.jobs import Progress, Row

_CAPTURE = {name: flag for name, flag in flags.CAPTURE.items() if name != "publish"}


@command(
    "compare",
    flags=flags.SANDBOX | flags.NETWORK | _CAPTURE | flags.LIVE | flags.FORK,
    bare={"--share": "compare.svg"},
)
def compare(
    console: Console,
    options: Options,
    runs: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUN...]",
            help="Run ids, `last` or bundles; or one suite file (.toml).",
            autocompletion=run_ids,
        ),
    ] = None,
    models: Annotated[list[str] | None, Option(metavar="A,B", help="The models to fork onto.")] = None,
    from_seq: Annotated[
        int | None, Option("--from", metavar="SEQ", min=0, help="Fork from this event.")
    ] = None,
    verify: Annotated[
        str | None, Option(metavar="CMD", help="The check, run offline in each fork's sandbox.")
    ] = None,
    verify_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="The check's time limit (600).")
    ] = None,
    protect: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Files to restore before the check. Repeatable.")
    ] = None,
    loose: Annotated[bool, Option("--loose", help="Go live on a miss before the fork point.")] = False,
    repeat: Annotated[int | None, Option(metavar="N", help="Forks for each variant and task.")] = None,
    jobs: Annotated[int, Option("--jobs", "-j", metavar="N", help="Forks side by side.")] = 1,
    budget: Annotated[
        float | None, Option(metavar="USD", help="Start no more forks once this much is spent.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Run only what is missing, or was an error.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fork on the workers of tls://HOST:8786.")
    ] = None,
    cert: Annotated[str | None, Option(metavar="FILE", help="client.pem, from `orca certs`.")] = None,
    wait: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for the scheduler, or for a worker.")
    ] = 30,
    require_pass: Annotated[bool, Option("--require-pass", help="Exit 1 unless every fork passes.")] = False,
    report: Annotated[
        list[str] | None, Option(metavar="FILE", help="Write .html, JUnit .xml or .json. Repeatable.")
    ] = None,
    share: Annotated[str | None, Option(metavar="[FILE]", help="Draw a card, as .svg or .png.")] = None,
) -> int:
    """Try several models or variants on runs or tasks, and judge each fork. This costs tokens."""
    from orca.cli.views.comparison import progress_display
    from orca.compare.jobs import Interrupted
    from orca.compare.reports import SUFFIXES
    from orca.compare.reports.viewers import viewers_folder
    from orca.trace.files import check_output

    files, planned = [*(report or ()), *([] if share is None else [share])], 0
    for name in files:
        check_output(console.orca.cwd / name, SUFFIXES)

    def on_progress(progress: "Progress") -> None:
        nonlocal planned
        planned = progress.total
        show(progress)

    try:
        with progress_display(console) as show:
            rows = console.orca.compare(
                runs or "last",
                options,
                models=models or (),
                from_seq=from_seq,
                verify=verify,
                verify_timeout=verify_timeout,
                protect=protect or (),
                loose=loose,
                repeat=repeat,
                jobs=jobs,
                budget=budget,
                resume=resume,
                scheduler=scheduler,
                cert=cert,
                wait=wait,
                leave_out=[*files, *(viewers_folder(Path(name)) for name in files)],
                on_progress=on_progress,
            )
    except Interrupted as interrupted:
        _deliver(console, interrupted.rows, files)
        raise
    _deliver(console, rows, files)
    passed = sum(row["verdict"] == "pass" for row in rows)
    if all(row["verdict"] == "error" for row in rows):
        console.log(Log("error", "compare.no_verdict", "no fork got a verdict"))
        return 1
    if require_pass and passed < planned:
        console.log(Log("error", "compare.failed", f"--require-pass: {passed} of {planned} forks passed"))
        return 1
    return 0


def _deliver(console: Console, rows: list["Row"], files: list[str]) -> None:
    from orca.cli.views.comparison import tables

    for name in files:
        console.log(Log("info", "compare.wrote", f"wrote {console.orca.compare_report(rows, name)['path']}"))
    console.result(rows, tables(console, rows))
