"""`record`, `replay` and `attach`."""

import os
import sys
from typing import Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.cli import flags
from orca.cli.app import command
from orca.cli.completion import agent_ids, run_ids
from orca.cli.console import Console
from orca.cli.sharing import import_lines
from orca.cli.viewing import view_afterwards
from orca.cli.views.batch import batch_lines
from orca.run.results import Replayed


@command("record", flags=flags.SANDBOX | flags.NETWORK | flags.CAPTURE | flags.RECORDING | flags.IN_PLACE)
def record(
    console: Console,
    options: Options,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[AGENT] [-- ARGS...]",
            help="An agent such as claude or codex, then its arguments.",
            autocompletion=agent_ids,
        ),
    ] = None,
) -> int:
    """Run an agent in a sandbox and record it. Exits with the agent's code."""
    arguments = console.after_dashes
    named = (words or [])[: len(words or []) - len(arguments)]
    if len(named) > 1:
        raise UsageError(
            f"unexpected argument {named[1]}",
            f"the agent's arguments go after --, as in `orca record {named[0]} -- ARGS`",
        )
    result = console.orca.record(named[0] if named else None, arguments, options)
    counts = f"exchanges={result['modelExchanges']} events={result['events']} exit={result['exitCode']}"
    console.log(Log("info", "record.done", f"record.done {result['runId']} {counts}"))
    console.result(result)
    return result["exitCode"]


@command(
    "replay", flags=flags.SANDBOX | flags.NETWORK | flags.CAPTURE | flags.IN_PLACE | flags.LIVE | flags.FORK
)
def replay(
    console: Console,
    options: Options,
    runs: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUN]...",
            help="Run ids, `last`, bundle files, or folders of bundles.",
            autocompletion=run_ids,
        ),
    ] = None,
    from_seq: Annotated[
        int | None, Option("--from", metavar="SEQ", min=0, help="Fork from this event.")
    ] = None,
    model: Annotated[str | None, Option(metavar="MODEL", help="Fork onto this model.")] = None,
    prompt: Annotated[
        str | None, Option(metavar="TEXT", help="Fork, and say this. At the start it replaces the task.")
    ] = None,
    with_files: Annotated[
        list[str] | None,
        Option("--with", metavar="PATH=FILE", help="Fork, with FILE at PATH in the workdir. Repeatable."),
    ] = None,
    loose: Annotated[bool, Option("--loose", help="Go live on a miss.")] = False,
    strict: Annotated[bool, Option("--strict", help="Fail on any divergence.")] = False,
    lenient: Annotated[bool, Option("--lenient", help="Judge by exit codes and files alone.")] = False,
    in_place: Annotated[bool, Option("--in-place", help="Run in the project folder as it is.")] = False,
    worktree: Annotated[bool, Option("--worktree", help="Keep the scratch folder.")] = False,
    trace: Annotated[bool, Option("--trace/--no-trace", help="Keep the replay's own trace.")] = True,
    ignore_changes: Annotated[list[str] | None, Option(metavar="GLOB", help="Files that may differ.")] = None,
    signer: Annotated[
        str | None, Option(metavar="PUBKEY", help="Demand this key's signature on a bundle.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", metavar="N", min=1, help="Replays side by side.")] = 1,
    report: Annotated[str | None, Option(metavar="FILE", help="Write the verdicts as JUnit XML.")] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Hide the agent's output.")] = False,
    serialize: Annotated[bool, Option("--serialize", hidden=True)] = False,  # replies are always in order
    ui: Annotated[bool, Option("--ui", help="Serve the viewer afterwards, until Ctrl-C.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="The viewer's port.", show_default=False)] = 0,
) -> int:
    """Replay runs offline, or fork one with --from, --model, --prompt or --with."""
    console.quiet = quiet
    if port and not ui:
        raise UsageError("--port is the viewer's port", "add --ui, or drop --port")
    run, *others = runs = runs or ["last"]
    if others or report is not None or jobs > 1 or (run != "last" and os.path.isdir(run)):
        values = {"--from": from_seq, "--model": model, "--prompt": prompt, "--with": with_files}
        switches = {"--loose": loose, "--in-place": in_place, "--worktree": worktree, "--ui": ui}
        switches["--fast"] = options.fast
        given = {flag: value is not None for flag, value in values.items()} | switches
        for flag in filter(given.get, given):
            hint = "drop it; `orca compare` forks many runs"
            raise UsageError(f"{flag} is for a single run, without --jobs or --report", hint)
        rows = console.orca.replay_many(
            runs,
            options,
            jobs=jobs,
            report=report,
            strict=strict,
            lenient=lenient,
            trace=trace,
            ignore_changes=ignore_changes or (),
            signer=signer,
        )
        console.result(rows, batch_lines(console, rows))
        return int(any(row["verdict"] != "pass" for row in rows))
    if signer or run.endswith(".zip") or (run != "last" and os.path.isfile(run)):
        imported = console.orca.import_run(run, signer=signer)
        for line in import_lines(imported):
            console.log(Log("info", "import.done", line))
        run = imported["runId"]
    result = console.orca.replay(
        run,
        options,
        from_seq=from_seq,
        model=model,
        prompt=prompt,
        with_files=_sources(with_files or []),
        loose=loose,
        strict=strict,
        lenient=lenient,
        in_place=in_place,
        worktree=worktree,
        trace=trace,
        ignore_changes=ignore_changes or (),
    )
    console.result(result, [_summary(console, result, loose)])
    if ui:
        view_afterwards(console, result.get("forkRunId") or result.get("traceRunId") or result["runId"], port)
    return result["exitCode"]


@command("revive", flags={name: flag for name, flag in flags.SANDBOX.items() if name != "sandbox"})
def revive(
    console: Console,
    options: Options,
    source: Annotated[
        str,
        Argument(metavar="[RUN_OR_LOG]", help="An imported run (the newest), or a log.", show_default=False),
    ] = "last",
    base: Annotated[str | None, Option(metavar="COMMIT", help="Start from this commit.")] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Hide the agent's output.")] = False,
) -> int:
    """Make a whole recording of an agent's own log, with no key and no network."""
    console.quiet = quiet
    result = console.orca.revive(source, options, base=base)
    word = "faithful" if result["faithful"] else f"not faithful from turn {result['fromTurn']}"
    verdict = console.paint(word, "green" if result["faithful"] else "red")
    facts = f"checked={result['checked']} base={(result['base'] or 'none')[:12]} run={result['runId']}"
    console.result(result, [f"revive.done {verdict} {facts}"])
    return int(not result["faithful"])


def _sources(pairs: list[str]) -> dict[str, str]:
    """The file to read for each path of --with."""
    sources = {}
    for pair in pairs:
        path, _, source = pair.partition("=")
        if not (path and source) or path in sources:
            raise UsageError(f"--with {pair}: that is not a new PATH=FILE", "write --with CLAUDE.md=other.md")
        sources[path] = os.path.abspath(os.path.expanduser(source))
    return sources


def _summary(console: Console, result: Replayed, loose: bool) -> str:
    forked = result["mode"] == "fork"
    if forked:
        word = "stopped" if result["reasons"] else "forked"
    else:
        word = (
            "reproduced" if result["reproduced"] else "truncated" if result["truncated"] else "not reproduced"
        )
    offline = "unconfined" if result["sandbox"] == "none" else "blocked"
    egress = "live" if forked else "live-on-unmatched" if loose else offline
    fields = {
        "reused": f"{result['reused']}/{result['recorded']}",
        "exact": result["matchedExact"],
        "divergences": result["divergences"],
        "unmatched": result["unmatched"],
        "live": result["liveCalls"] if forked or loose else None,
        "exit": result["exitCode"],
        "egress": egress,
        "sandbox": "none" if result["sandbox"] == "none" else None,
        "trace": result.get("forkRunId") or result.get("traceRunId"),
        "worktree": result.get("worktree"),
    }
    verdict = console.paint(word, "red" if result["reasons"] else "green")
    return " ".join(
        ["replay.done", verdict, *(f"{key}={value}" for key, value in fields.items() if value is not None)]
    )


@command("attach", flags=flags.NETWORK | flags.LIVE | {"timeout": flags.SANDBOX["timeout"]})
def attach(
    console: Console,
    options: Options,
    agent: Annotated[
        str | None,
        Option(
            "--for",
            metavar="AGENT",
            help="Print this agent's variables, not the SDKs'.",
            autocompletion=agent_ids,
        ),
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
