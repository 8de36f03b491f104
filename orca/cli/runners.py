"""`certs`, `scheduler` and `worker`."""

from typing import Annotated

from typer import Argument, Option

from orca.base.log import Log
from orca.base.options import Options
from orca.base.text import printable
from orca.cli import flags
from orca.cli.app import command
from orca.cli.console import Console

_OWNERS = {
    name: flag
    for name, flag in (flags.SANDBOX | flags.NETWORK | flags.CAPTURE | flags.LIVE | flags.FORK).items()
    if name not in ("sandbox", "setup", "publish")
}


@command("certs")
def certs(
    console: Console,
    dir: Annotated[str, Argument(metavar="[DIR]", help="A new folder.")] = "orca-certs",
    days: Annotated[int, Option(metavar="N", help="How long they last.")] = 365,
) -> None:
    """Make the certificates for a scheduler, its workers and their callers."""
    made = console.orca.certs(dir, days=days)
    console.result(made, map(printable, (made["scheduler"], made["worker"], made["client"])))
    message = "whoever holds one of these files can run code on every worker, and read its keys"
    console.log(Log("warn", "certs.secret", message, "give each machine only its own, as --cert FILE"))


@command("scheduler")
def scheduler(
    console: Console,
    address: Annotated[str, Argument(metavar="ADDRESS", help="Where to listen, as tls://0.0.0.0:8786.")],
    cert: Annotated[str | None, Option(metavar="FILE", help="scheduler.pem, from `orca certs`.")] = None,
) -> None:
    """Hand out the forks of `compare --scheduler` to workers, until Ctrl-C."""
    console.result(console.orca.scheduler(address, cert=cert))


@command("worker", flags=_OWNERS)
def worker(
    console: Console,
    options: Options,
    scheduler: Annotated[str, Argument(metavar="SCHEDULER", help="Its address, as tls://HOST:8786.")],
    cert: Annotated[str | None, Option(metavar="FILE", help="worker.pem, from `orca certs`.")] = None,
    jobs: Annotated[
        int | None,
        Option("--jobs", "-j", metavar="N", help="Forks side by side; by default, as many as fit."),
    ] = None,
    allow_setup: Annotated[
        bool, Option("--allow-setup", help="Run callers' setup commands, which have the network.")
    ] = False,
    advertise: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where the scheduler can reach this worker.")
    ] = None,
    wait: Annotated[float, Option(metavar="SECONDS", help="How long to wait for the scheduler.")] = 30,
) -> None:
    """Run a scheduler's forks here, with this machine's keys, until Ctrl-C. This costs tokens."""
    console.result(
        console.orca.worker(
            scheduler, options, cert=cert, jobs=jobs, allow_setup=allow_setup, advertise=advertise, wait=wait
        )
    )
