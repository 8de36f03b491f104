"""`import`, `check`, `scrub` and `gc`."""

import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.text import printable
from orca.base.words import count, excerpt
from orca.cli.app import Run, command
from orca.cli.console import Console

if TYPE_CHECKING:
    from orca.api.logs import ImportedLogRun
    from orca.api.sharing import Collected, ImportedRun, Scrubbed

_COMMA = re.compile(r"(?<!\\),")
DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]


@command("import")
def import_run(
    console: Console,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="A .jsonl log of Claude Code or Codex, or a bundle.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Find and import all your logs of this project.")] = False,
    signer: Annotated[
        str | None, Option(metavar="PUBKEY", help="Require this Ed25519 key's signature.")
    ] = None,
) -> int:
    """Add an agent's own log, or someone's bundle, to this project's runs. Nothing in it is run."""
    if every == (file is not None):
        raise UsageError("give either a file or --all", "`orca import --all` finds this project's logs")
    if file is not None and not file.lower().endswith(".jsonl"):
        imported = console.orca.import_run(file, signer)
        replay = f"  replay        orca replay {imported['runId']} [--image IMAGE]"
        console.result(imported, map(printable, [*import_lines(imported), replay]))
    elif signer:
        raise UsageError("only a bundle has a signature", "drop --signer")
    elif file is not None:
        run = console.orca.import_log(file)
        console.result(run, _log_lines(console, [run]))
    else:
        found = console.orca.import_logs()
        console.result(found, _log_lines(console, found["runs"]))
        return int(bool(found["failed"]))
    return 0


@command("check")
def check(
    console: Console,
    run: Annotated[str, Argument(metavar="[RUN]", help="A run id, a run's folder, or a bundle.")] = "last",
) -> int:
    """Validate a run or a bundle, from any writer, against the trace format."""
    checked = console.orca.check(run)
    found = checked["violations"]
    lines = [f"{each['where']}: {each['message']} [{each['rule']}]" for each in found]
    verdict = f"has {'more than ' * checked['more']}{count(len(found), 'violation')}" if found else "is valid"
    console.result(checked, map(printable, [*lines, f"{checked['path']} {verdict}"]))
    return int(bool(found))


@command("scrub")
def scrub(
    console: Console,
    run: Run = "last",
    match: Annotated[
        list[str] | None,
        Option("--match", "--matches", metavar="A,B", help=r"Texts to remove; \, is a comma. Repeatable."),
    ] = None,
    drop_fs: Annotated[bool, Option("--drop-fs", help="Delete the file snapshots.")] = False,
    rewrite_fs: Annotated[bool, Option("--rewrite-fs", help="Rebuild the snapshots without it.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Remove text, and any secret that the detectors find, from a stored run."""
    literals = [text.replace("\\,", ",").strip() for texts in match or () for text in _COMMA.split(texts)]
    result = console.orca.scrub(run, match=literals, dry_run=dry_run, drop_fs=drop_fs, rewrite_fs=rewrite_fs)
    console.result(result, _scrub_lines(result))


@command("gc")
def gc(
    console: Console,
    older_than: Annotated[str | None, Option(metavar="AGE", help="Such as 90m, 12h, 7d or 2w.")] = None,
    keep: Annotated[int | None, Option(metavar="N", help="Keep the newest N runs.")] = None,
    dry_run: DryRun = False,
) -> None:
    """Remove old runs, and what killed runs left behind. With no limit, no run is removed."""
    result = console.orca.gc(older_than=older_than, keep=keep, dry_run=dry_run)
    console.result(result, map(printable, _gc_lines(result)))


def import_lines(run: "ImportedRun") -> Iterator[str]:
    """What to know about a run before replaying it. The lines quote the trace."""
    yield f"{'imported' if run['new'] else 'already had'} {run['runId']}"
    yield f"  command       {shlex.join(run['command'])[:2000]}"
    yield f"  agent         {run['agent'][:100]} {(run['agentVersion'] or '(version not recorded)')[:100]}"
    yield f"  architecture  {(run['architecture'] or 'not recorded')[:100]}"
    yield f"  digest        {run['digest'] or 'none'}"
    trust = "verified" if run["verified"] else "NOT verified: give --signer"
    yield f"  signed by     {run['signer']} ({trust})" if run["signer"] else "  signed by     no one"
    yield f"  image         {run['imageBuild']}"


def _log_lines(console: Console, runs: "list[ImportedLogRun]") -> Iterator[str]:
    if not runs:
        yield "found no log of Claude Code or Codex that began in this folder"
        return
    yield from console.table(
        ("RUN", "STATUS", "DATE", "AGENT", "TURNS", "PROMPT"),
        (
            (
                run["runId"],
                run["status"],
                run["createdAt"][:10],
                run["agent"],
                run["turns"],
                excerpt(run["prompt"], 50),
            )
            for run in runs
        ),
    )
    yield f"\nnext: `orca show {runs[-1]['runId']}`, or `orca revive {runs[-1]['runId']}` to run it again"


def _scrub_lines(result: "Scrubbed") -> Iterator[str]:
    rules = ", ".join(f"{rule} {count}" for rule, count in result["byRule"].items())
    verb = "would remove" if result["dryRun"] else "removed"
    yield f"{result['runId']}: {verb} {count(result['removed'], 'occurrence')}" + (
        f" ({rules})" if rules else ""
    )
    done = {"keep": "kept", "drop": "deleted", "rewrite": "rewritten"}[result["fs"]]
    matched = count(result["fsMatches"], "object")
    yield f"snapshots: {matched} matched; {'would be ' * result['dryRun']}{done}"
    if not result["clean"]:
        yield "the text is NOT gone everywhere; see the warnings"
    if result["dryRun"]:
        yield "dry run: nothing was changed"
    elif result["clean"]:
        yield "nothing that matches is left in this run or its relatives"


def _gc_lines(result: "Collected") -> Iterator[str]:
    verb = "would remove" if result["dryRun"] else "removed"
    yield from (f"{verb} {name}" for name in (*result["removed"], *result["worktrees"], *result["scratch"]))
    yield from (f"{verb} container {name}" for name in result["containers"])
    yield from (
        f"kept {name}: it is running, or a run that stays descends from it" for name in result["spared"]
    )
    runs, blobs = count(len(result["removed"]), "run"), count(result["orphanBlobs"], "unused blob")
    yield f"{verb} {runs} and {blobs}: {result['bytes'] / 1e6:.1f} MB"
