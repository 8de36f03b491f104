"""`audit`."""

import os
from typing import Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.options import Options
from orca.cli.app import command
from orca.cli.completion import run_ids
from orca.cli.console import Console
from orca.cli.flags import SANDBOX


@command("audit", flags={name: flag for name, flag in SANDBOX.items() if name != "sandbox"})
def audit(
    console: Console,
    options: Options,
    runs: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUN]...",
            help="Run ids, bundles or folders of bundles.",
            show_default=False,
            autocompletion=run_ids,
        ),
    ] = None,
    replay: Annotated[
        bool, Option("--replay", help="Replay among decoys, and audit what really happens.")
    ] = False,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="What is expected and accepted, in TOML.")
    ] = None,
    fail_on: Annotated[
        str | None,
        Option(
            metavar="SEVERITY", help="Exit 1 on a finding this bad (high, medium, low), or if incomplete."
        ),
    ] = None,
    report: Annotated[
        list[str] | None, Option(metavar="FILE", help="Write a .sarif, .html or .json file. Repeatable.")
    ] = None,
) -> int:
    """Find what a run did that is risky, and list what it ran, wrote and tried to reach."""
    from orca.audit.finding import SEVERITIES
    from orca.cli.views import audit as inventory
    from orca.cli.views import findings
    from orca.cli.views.page import Page
    from orca.report.audit import Judgement, fails

    threshold = next((each for each in SEVERITIES if each == (fail_on or "").strip().lower()), None)
    if fail_on is not None and threshold is None:
        raise UsageError(f"--fail-on {fail_on}: there is no such severity", f"give {', '.join(SEVERITIES)}")
    first, *others = runs or ["last"]
    results: list[Judgement]
    if others or (first != "last" and os.path.isdir(first)):
        results = console.orca.audit_many(
            [first, *others], options, replay=replay, policy=policy, report=report or ()
        )
        console.result(results, findings.batch(Page(console), results))
    else:
        result = console.orca.audit(first, options, replay=replay, policy=policy, report=report or ())
        console.result(result, inventory.report(Page(console), result))
        results = [result]
    return int(threshold is not None and any(fails(each, threshold) for each in results))
