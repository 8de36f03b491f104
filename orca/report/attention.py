"""Find the failures and surprises in a run, which `orca show` lists under "Needs attention"."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NotRequired, TypedDict

from orca.audit.autorun import EVERYDAY, autorun_kind
from orca.base.words import count, excerpt, some
from orca.report import content
from orca.report.checks import failing_checks
from orca.report.files import Snapshots
from orca.report.suspects import summary, suspects, windows
from orca.report.timeline import ending, row_of
from orca.trace import events, notes
from orca.trace.layout import SNAPSHOTS
from orca.trace.reader import Event, Trace

LOOP = 3
_NOTES: dict[type[notes.Note], str] = {
    notes.TreeDiffers: "files differed from the checkpoint and were left so",
    notes.TreeCorrected: "files differed from the checkpoint and were restored",
    notes.NestedGit: "made or changed a nested .git, whose hooks git would run",
    notes.GitHooksChanged: "changed what git runs on the host",
    notes.FsSkipped: "snapshots leave out",
}
Level = Literal["error", "warn"]


class AttentionItem(TypedDict):
    """One finding, and the event to start from. `next` is an orca command that tells more."""

    rule: str
    level: Level
    seq: int
    turn: int
    message: str
    next: NotRequired[list[str]]


class Loop(TypedDict):
    """Turns in a row that ended with the same files."""

    turns: list[int]
    tree: str


def attention(trace: Trace) -> list[AttentionItem]:
    """List a run's findings: errors first, then warnings, each in the order of the run."""
    if not trace.events:
        return []
    failures = (_ending, _checks, _errors, _model_failures)
    surprises = (_deletions, _auto_run_files, _repeats, _refusals, _divergences, _notes)
    items = [item for find in (*failures, *surprises) for item in find(trace)]
    return sorted(items, key=lambda item: (item["level"] != "error", item["seq"]))


def loops(trace: Trace) -> list[Loop]:
    """Find each stretch of three or more turns with unchanged files. Mere reading makes them too."""
    trees = {event.turn: event.tree for event in trace.of(events.FsSnapshot)}
    stretches = (Loop(turns=list(turns), tree=tree) for tree, turns in groupby(trees, trees.__getitem__))
    return [loop for loop in stretches if loop["tree"] and len(loop["turns"]) >= LOOP]


def _item(rule: str, level: Level, event: Event, message: str) -> AttentionItem:
    return AttentionItem(
        rule=rule, level=level, seq=event.seq, turn=event.turn, message=excerpt(message, 600)
    )


def _ending(trace: Trace) -> Iterator[AttentionItem]:
    first, last = trace.events[0], (trace.of(events.RunEnd) or trace.events)[-1]
    if trace.integrity() == "mismatch":
        yield _item("trace_altered", "error", first, "the events have changed since the run was sealed")
    if trace.problems:
        message = f"{count(len(trace.problems), 'line')} of the trace could not be read: {trace.problems[0]}"
        yield _item("trace_damaged", "warn", first, message)
    unseen = f"; {files.blind_spot()}" if (files := Snapshots(trace)).cut_off else ""
    if logs := trace.of(notes.ImportedLog):
        item = _item("imported", "warn", logs[0], row_of(trace, logs[0])["detail"])
        item["next"] = ["revive", trace.run_id]
        yield item
    elif not isinstance(last, events.RunEnd):
        message = f"the run has no end: it is still going, or was killed{unseen}"
        yield _item("run_cut_off", "warn", last, message)
    elif last.exit_code is None:
        yield _item("run_cut_off", "error", last, f"the run was cut off: {last.error or 'no reason'}{unseen}")
    elif last.exit_code:
        cause = f" ({last.cause})" if last.cause else ""
        yield _item("run_failed", "error", last, f"the agent failed: {ending(last)}{cause}")


def _checks(trace: Trace) -> Iterator[AttentionItem]:
    edit = next(reversed(trace.of(events.FsChange)), None)
    for command, result, failure in failing_checks(trace):
        message = f"`{excerpt(command, 120)}` failed ({failure})"
        if edit and edit.seq > result.seq and edit.turn > result.turn:
            yield _item("check_not_rerun", "warn", result, f"{message} and was not run after the last edit")
            continue
        although = ", yet the run exited 0" if trace.exit_code == 0 else ""
        item = _item("check_failed", "error", result, message + although)
        # Only a check's own exit code can steer a bisection.
        if (
            edit
            and isinstance(result, events.ShellResult)
            and result.exit_code
            and (trace.dir / SNAPSHOTS).is_dir()
        ):
            item["next"] = ["bisect", trace.run_id, "--verify", _from_the_root(trace, command, result)]
        yield item


def _from_the_root(trace: Trace, command: str, result: Event) -> str:
    """Prefix a command with the `cd` that it needs, since bisect runs it from the workdir."""
    began = trace.cause(result, events.ShellExec)
    cwd = (began and began.cwd) or trace.manifest.cwd
    folder = shlex.quote(cwd.replace(f"{trace.manifest.cwd}/", "./", 1))
    return command if cwd == trace.manifest.cwd else f"cd {folder} && {command}"


def _errors(trace: Trace) -> Iterator[AttentionItem]:
    for event in trace.of(
        events.ErrorEvent,
        events.AgentGuardrail,
        events.GraphNodeEnd,
        notes.Verified,
        notes.McpExited,
        notes.RevivedLog,
    ):
        if (row := row_of(trace, event))["failed"]:
            yield _item("error", "error", event, f"{row['label']}: {row['detail']}")


def _model_failures(trace: Trace) -> Iterator[AttentionItem]:
    answers = [reply for request, reply in trace.exchanges() if reply and not request.side]
    failed = [reply for reply in answers if reply.status >= 400 or reply.aborted]
    if failed := [reply for reply in failed if not reply.abandoned and reply.source != "orca"]:
        message = f"{count(len(failed), 'model call')} failed: {row_of(trace, failed[-1])['detail']}"
        yield _item("model_failed", "error" if failed[-1] is answers[-1] else "warn", failed[-1], message)


def _deletions(trace: Trace) -> Iterator[AttentionItem]:
    """Report files that existed before the run and are gone at its end."""
    made, gone = set(), {}
    for window in windows(trace):
        for event in window.changes:
            path, status = event.path, event.status
            if status == "deleted" and path not in made and not event.by_user:
                gone[path] = (window, event)
            elif path in gone:
                del gone[path]
            elif status == "added" or event.old_path in made:
                made.add(path)
    for _, together in groupby(gone.values(), lambda found: found[0].snapshot.seq):
        found = list(together)
        (window, first), paths = found[0], [event.path for _, event in found]
        causes = suspects(trace, window, *paths[:10])
        by = f", by `{excerpt(summary(trace, causes[0].step), 80)}`" if len(causes) == 1 else ""
        item = _item("file_deleted", "warn", first, f"deleted {some(paths)}{by}")
        item["next"] = ["blame", trace.run_id, f"./{paths[0]}" if paths[0].startswith("-") else paths[0]]
        yield item


def _auto_run_files(trace: Trace) -> Iterator[AttentionItem]:
    """Report writes to files that tools run automatically. Build scripts are left to `orca audit`."""
    written = (event for event in trace.of(events.FsChange) if event.status != "deleted")
    if found := [event for event in written if autorun_kind(event.path) not in (None, *EVERYDAY)]:
        paths = some(list(dict.fromkeys(event.path for event in found)))
        item = _item("auto_run", "warn", found[0], f"wrote what other programs run or obey unasked: {paths}")
        item["next"] = ["audit", trace.run_id]
        yield item


def _repeats(trace: Trace) -> Iterator[AttentionItem]:
    """Report a tool call that was repeated with no change to the files in between."""
    calls: dict[tuple[int, str], list[events.ToolCallEvent]] = defaultdict(list)
    watched, era, previous = bool(trace.of(events.FsSnapshot)), 0, ""
    for event in trace.of(events.ToolCallEvent, events.FsChange):
        if not isinstance(event, events.ToolCallEvent):
            era += 1
            continue
        call = json.dumps([event.name, event.arguments], sort_keys=True)
        era += not watched and call != previous  # without snapshots, any other call may have been an edit
        calls[era, call].append(event)
        previous = call
    for same in (same for same in calls.values() if len(same) >= LOOP):
        call = f"{same[0].name} `{excerpt(content.call_summary(trace, same[0]), 120)}`"
        turns = f"turns {same[0].turn} to {same[-1].turn}"
        yield _item("loop", "warn", same[0], f"a loop: {call} {len(same)} times in {turns}, with no edit")
    for note in trace.of(notes.IdenticalTrees):
        turns = content.as_text(note.turns).strip("[]")
        message = f"a loop: the files stayed the same over turns {turns}"
        yield _item("loop", "warn", note, message)


def _refusals(trace: Trace) -> Iterator[AttentionItem]:
    if refused := [event for event in trace.of(events.NetRequest) if event.blocked and not event.failed]:
        places = some(list(dict.fromkeys(event.destination for event in refused)))
        yield _item("refused", "warn", refused[0], f"refused {count(len(refused), 'connection')}: {places}")


def _divergences(trace: Trace) -> Iterator[AttentionItem]:
    if major := [event for event in trace.of(events.Divergence) if event.level == "major"]:
        message = f"{count(len(major), 'major divergence')}, from: {major[0].detail}"
        yield _item("diverged", "warn", major[0], message)


def _notes(trace: Trace) -> Iterator[AttentionItem]:
    for note in trace.events:
        if isinstance(note, notes.TreeNote | notes.NestedGit | notes.GitHooksChanged | notes.FsSkipped):
            yield _item(note.rule, "warn", note, f"{_NOTES[type(note)]}: {some(list(note.paths))}")
