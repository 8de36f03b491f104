"""`attach`."""

import sys
from typing import Annotated

from typer import Option

from orca.base.log import Log
from orca.base.options import Options
from orca.cli import flags
from orca.cli.app import command
from orca.cli.console import Console


@command("attach", flags=flags.NETWORK | flags.LIVE | {"timeout": flags.SANDBOX["timeout"]})
def attach(
    console: Console,
    options: Options,
    agent: Annotated[
        str | None, Option("--for", metavar="AGENT", help="Print this agent's variables, not the SDKs'.")
    ] = None,
    replay: Annotated[str | None, Option(metavar="RUN", help="Answer from this run, or `last`.")] = None,
    loose: Annotated[bool, Option("--loose", help="Go live on a miss.")] = False,
    bind: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    advertise: Annotated[
        str | None, Option(metavar="HOST", help="This machine's name, as the agent's knows it.")
    ] = None,
    port: Annotated[
        int,
        Option(
            min=0, max=65535, help="The port to listen on; any free one if not given.", show_default=False
        ),
    ] = 0,
    remote_ca_path: Annotated[
        str, Option(metavar="PATH", help="Where the agent's machine keeps the CA of --tls-intercept.")
    ] = "/tmp/orca-ca.crt",
) -> int:
    """Record or replay an agent on another machine, until Ctrl-C. This is no sandbox."""

    def ready(lines: str) -> None:
        console.log(
            Log("info", "attach.paste", "paste this into the agent's shell; keep its token to yourself:")
        )
        print(lines, file=sys.stderr if console.json else sys.stdout, flush=True)
        console.log(Log("info", "attach.ready", f"{'replaying' if replay else 'recording'}; Ctrl-C ends it"))

    result = console.orca.attach(
        ready,
        agent,
        options,
        replay=replay,
        loose=loose,
        bind=bind,
        advertise=advertise,
        port=port,
        remote_ca_path=remote_ca_path,
    )
    counts = f"exchanges={result['modelExchanges']} events={result['events']}"
    if replay:
        counts += f" reused={result['reused']} unmatched={result['unmatched']}"
    console.log(Log("info", "attach.done", f"attach.done {result['runId']} {counts}"))
    console.result(result)
    return result["exitCode"]
