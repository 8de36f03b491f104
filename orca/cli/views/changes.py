"""What `orca graph`, `orca blame`, `orca bisect` and `orca diff A B` print."""

from collections.abc import Iterator, Sequence

from orca.base.words import UNKNOWN, count, duration, excerpt, lines, money
from orca.cli.views.page import Page, Piece, heading
from orca.report.blame import Bisection, BlameReport, Cause, ChangePoint, Probe
from orca.report.diff import RunDiff, Side
from orca.report.files import FileChange
from orca.report.graph import CausalGraph, Node

_PATCH_LINES = 60
_OUTPUT_LINES = 12
_CAUSES = 10
_FILES = 20
_BY_USER = "The user made this edit, outside the sandbox."
_NO_CAUSE = "No recorded call is known to write it. The agent may have, or a hook, or a write to a link."
_UNSETTLED = "Something was still running at this snapshot, so the change may be half done."


def graph(page: Page, result: CausalGraph, *, whole: bool) -> Iterator[str]:
    """One edge a line. The whole graph is shown without the agent's housekeeping."""
    nodes = {node["seq"]: node for node in result["nodes"]}
    edges = [edge for edge in result["edges"] if not (whole and nodes[edge["from"]]["attrs"].get("helper"))]
    if not edges:
        yield "No event is linked to another." if whole else "Nothing is known to have led to this event."
        return
    room = max(((page.width or 200) - 44) // 2, 18)
    rows = [heading("FROM", "TO", "KIND", "WHY")]
    for edge in edges:
        ends = (_node(nodes[seq], room) for seq in (edge["from"], edge["to"]))
        inferred = edge["kind"] == "inferred"
        rows.append(
            [*ends, (edge["kind"], "yellow" if inferred else ""), (edge["rule"], "" if inferred else "dim")]
        )
    yield from page.table(rows, widest=2 * room)
    if any(edge["kind"] == "inferred" for edge in edges):
        yield ""
        yield from page.prose("Inferred edges are orca's reading of the trace, and not in it.", style="dim")


def blame(page: Page, result: BlameReport) -> Iterator[str]:
    """Each change, then its cause, then its diff."""
    path, changes = result["path"], result["changes"]
    if not changes:
        verb = "had not changed by the last snapshot of" if result["cutOff"] else "never changed in"
        yield from page.prose(f"{path} {verb} {result['runId']}.")
        return
    yield page.line((path, "bold"), f"  {count(len(changes), 'change')} in {result['runId']}")
    for change in changes:
        renamed = "" if change["path"] == path else f"  {change['path']}"
        yield from page.section(f"turn {change['turn']}, seq {change['seq']}", "  ", status(change), renamed)
        if change["corrected"]:
            yield from page.prose("orca restored it, to match the checkpoint of this fork.", "  ")
        elif change["byUser"]:
            yield from page.prose(_BY_USER, "  ")
        else:
            yield from _causes(page, change["causes"])
        if change["unsettled"]:
            yield from page.prose(_UNSETTLED, "  ", "yellow")
        if change["patch"]:
            yield from ("", *page.patch(_hunks(change["patch"]), "  ", _PATCH_LINES))


def bisection(page: Page, result: Bisection) -> Iterator[str]:
    """The answer, the probes behind it, and the step's calls and diff."""
    step, probes, verify = result["step"], result["probes"], f"`{result['verify']}`"
    if step:
        verb = "made {} pass" if step["passed"] else "broke {}"
        yield from page.prose(f"Turn {step['turn']} {verb.format(verify)}", style="bold")
    else:
        where = "at both ends of the run" if result["assumesOneChange"] else "on every snapshot"
        yield from page.prose(
            f"{verify} {'passes' if probes[0]['passed'] else 'fails'} {where}", style="bold"
        )
    rows = [heading("TURN", "SEQ", "RESULT", "TIME", ""), *(_probe(probe, step) for probe in probes)]
    yield from ("", *page.table(rows, "  "))
    if step:
        yield from _change_point(page, step)
    if step and probes[-1]["passed"] != step["passed"]:
        again = f"By turn {probes[-1]['turn']} it {'passes' if probes[-1]['passed'] else 'fails'} again"
        yield from ("", *page.prose(f"{again}; --from {step['seq']} finds that step.", style="yellow"))
    failure = next(
        (p for p in reversed(probes) if not p["passed"] and (not step or p["seq"] <= step["seq"])), None
    )
    if failure and failure["output"]:
        yield from page.section(f"Output at turn {failure['turn']}")
        yield from list(page.block(failure["output"]))[-_OUTPUT_LINES:]
    if result["assumesOneChange"]:
        tried = f"Tried {len(probes)} of {result['states']} snapshots."
        advice = "If the result may flip back and forth, --linear tries each in turn."
        yield from ("", *page.prose(f"{tried} {advice}", style="dim"))


def status(change: FileChange) -> Piece:
    """Describe a change, as in `modified +3 -1`."""
    source = f" from {change['oldPath']}" if "oldPath" in change else ""
    text = f"{change['status']}{source} {lines(change['insertions'], change['deletions'])}".rstrip()
    return text, "red" if change["status"] == "deleted" else "green"


def _node(node: Node, room: int) -> str:
    names = (node["attrs"].get(key) for key in ("name", "command", "host", "rule"))
    name = node["attrs"].get("path") if node["type"] == "fs.change" else next(filter(None, names), "")
    plain = f"{node['seq']} {node['type']}"
    return excerpt(f"{plain} {name}", room) if isinstance(name, str) and len(plain) + 4 < room else plain


def _probe(probe: Probe, step: ChangePoint | None) -> list[Piece]:
    failure = "timed out" if probe["exitCode"] is None else f"fail (exit {probe['exitCode']})"
    result = ("pass", "green") if probe["passed"] else (failure, "red")
    mark = "← here" if step and step["seq"] == probe["seq"] else ""
    return [str(probe["turn"]), str(probe["seq"]), result, duration(probe["durationMs"]), (mark, "bold")]


def _change_point(page: Page, step: ChangePoint) -> Iterator[str]:
    changed = f"  {count(len(step['files']), 'file')} changed"
    yield from page.section(f"turn {step['turn']}, seq {step['seq']}", changed)
    yield from page.prose(_BY_USER, "  ") if step["byUser"] else _causes(page, step["causes"])
    if step["unsettled"]:
        yield from page.prose(_UNSETTLED, "  ", "yellow")
    if len(step["files"]) > 1:
        yield from ("", *page.table([[file["path"], status(file)] for file in step["files"][:_FILES]], "  "))
    yield from ("", *page.patch(step["patch"], "  ", _PATCH_LINES))


def _causes(page: Page, causes: Sequence[Cause]) -> Iterator[str]:
    if not causes:
        yield from page.prose(_NO_CAUSE, "  ")
    if len(causes) > 1:
        lead = "; the first is the likeliest" if causes[0]["evidence"] and not causes[1]["evidence"] else ""
        yield from page.prose(f"Any of these {len(causes)} calls could be the cause{lead}:", "  ", "yellow")
    quoted = None
    for cause in causes[:_CAUSES]:
        if (said := cause["said"]) and said != quoted:
            quoted, lead = said, "thought" if said["reasoning"] else "said"
            earlier = f" (in turn {said['turn']})" if said["turn"] != cause["turn"] else ""
            yield from page.prose(f'"{excerpt(said["text"], 600)}"{earlier}', (f"  {lead:<8}", "dim"))
        yield from page.prose(f"{cause['tool'] or '$'} {cause['summary']}", ("  call    ", "dim"), "cyan")
        for command in cause["commands"]:
            if excerpt(command) != cause["summary"]:
                yield from page.prose(excerpt(command), ("  ran     ", "dim"))
        why = cause["evidence"] or (
            "it was under way" if len(causes) > 1 else "the only step that could write"
        )
        yield from page.prose(f"seq {cause['seq']}; {why}", " " * 10, "dim")
    if len(causes) > _CAUSES:
        yield page.line((f"  and {len(causes) - _CAUSES:,} more, which --json lists", "dim"))


def _hunks(patch: str) -> str:
    """Drop the header from a single file's diff, unless the diff has nothing else."""
    _, mark, rest = patch.partition("\n@@")
    return f"@@{rest}" if mark and patch.count("\ndiff --git ") == 0 else patch


def contrast(page: Page, both: RunDiff) -> Iterator[str]:
    """The two runs' figures, where they part, and the files that end differently."""
    a, b = _figures(both["a"]), _figures(both["b"])
    rows: list[list[Piece]] = [[(name, "dim"), a[name], b[name]] for name in a]
    yield from page.table([heading("", f"A {both['a']['runId']}", f"B {both['b']['runId']}"), *rows])
    yield from ("", *_parting(page, both), "", *_files(page, both))


def _figures(side: Side) -> dict[str, str]:
    used = side["usage"]
    return {
        "model": side["model"] or UNKNOWN,
        "exit": UNKNOWN if side["exitCode"] is None else str(side["exitCode"]),
        "turns": str(side["turns"]),
        "tokens in": f"{used['input'] + used['cacheRead'] + used['cacheWrite']:,}",
        "tokens out": f"{used['output']:,}",
        "cost": money(used["cost"]),
        "of it live": money(used["live"]["cost"]),
    }


def _parting(page: Page, both: RunDiff) -> Iterator[str]:
    moves = {"A": both["a"]["partsAt"], "B": both["b"]["partsAt"]}
    turns = [move["turn"] for move in moves.values() if move]
    if not turns:
        yield "They never part: the prompts, the model's words and its calls are the same."
        return
    yield page.line((f"They part at turn {min(turns)}", "bold"))
    for name, move in moves.items():
        words = f"seq {move['seq']}  {move['label']}: {move['detail']}" if move else "ends there"
        yield from page.prose(words, (f"  {name}  ", "bold"))


def _files(page: Page, both: RunDiff) -> Iterator[str]:
    if both["files"] is None:
        yield "Their files cannot be compared: a run does not hold its snapshots."
        return
    if not both["sameStart"]:
        yield from page.prose("They started from different files.", style="yellow")
    if not both["files"]:
        yield "They end with the same files."
        return
    yield page.line((f"They end with a difference in {count(len(both['files']), 'file')}", "bold"))
    rows = [heading("PATH", "IN A", "IN B")]
    for file in both["files"]:
        rows.append(
            [file["path"], *(status(c) if c else ("untouched", "dim") for c in (file["a"], file["b"]))]
        )
    yield from page.table(rows, "  ")
