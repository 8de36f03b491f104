"""What a reader should look at first."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, TypedDict

from orca.report import content
from orca.report.timeline import ending, row_of
from orca.report.words import count, excerpt, some
from orca.trace.commands import ShellCommand, shell_commands
from orca.trace.reader import Event, Trace

LOOP = 3
# A command such as grep fails in order to say no, so only those that look like checks count.
_CHECK = re.compile(
    r"(?<![a-z])(?:(?:py|unit|vi|c|doc)?tests?|checks?|typecheck|(?:es|py)?lint|build|verify|r?spec|make|tox|nox"
    r"|jest|mocha|mypy|pyright|ruff|tsc|clippy|vet|phpunit)(?![a-z])"
)
_LOOKS = re.compile(r"\s*(?:cat|ls|grep|rg|find|head|tail|sed|diff|git|which|test|rm|cd)\s")
_NOTES = {
    "tree_differs": "files differed from the checkpoint and were left so",
    "tree_corrected": "files differed from the checkpoint and were restored",
    "fs_skipped": "snapshots leave out",
}
Level = Literal["error", "warn"]


class Item(TypedDict):
    """One thing that deserves attention, and the event to start from."""

    rule: str
    level: Level
    seq: int
    turn: int
    message: str


class Loop(TypedDict):
    """Turns in a row that ended with the same files."""

    turns: list[int]
    tree: str


def attention(trace: Trace) -> list[Item]:
    """Errors first, then warnings, each in the order of the run."""
    if not trace.events:
        return []
    finders = (_record, _checks, _errors, _model_failures, _deletions, _repeats, _refusals, _drift, _notes)
    items = [item for find in finders for item in find(trace)]
    return sorted(items, key=lambda item: (item["level"] != "error", item["seq"]))


def loops(trace: Trace) -> list[Loop]:
    """Each stretch of three turns or more on one tree. An agent that is only reading makes them too."""
    trees = {event.turn: event.text("tree") for event in trace.of("fs.snapshot")}
    stretches = (Loop(turns=list(turns), tree=tree) for tree, turns in groupby(trees, trees.__getitem__))
    return [loop for loop in stretches if loop["tree"] and len(loop["turns"]) >= LOOP]


def _item(rule: str, level: Level, event: Event, message: str) -> Item:
    return Item(rule=rule, level=level, seq=event.seq, turn=event.turn, message=excerpt(message, 600))


def _record(trace: Trace) -> Iterator[Item]:
    first, last = trace.events[0], (trace.of("run.end") or trace.events)[-1]
    if trace.integrity() == "mismatch":
        yield _item("trace_altered", "error", first, "the events have changed since the run was sealed")
    if trace.problems:
        message = f"{count(len(trace.problems), 'line')} of the trace could not be read: {trace.problems[0]}"
        yield _item("trace_damaged", "warn", first, message)
    if last.type != "run.end":
        yield _item("run_cut_off", "warn", last, "the run has no end: it is still going, or was killed")
    elif last.optional_number("exit_code") is None:
        yield _item("run_cut_off", "error", last, f"the run was cut off: {last.text('error', 'no reason')}")
    elif last.number("exit_code"):
        cause = f" ({last.text('cause')})" if last.text("cause") else ""
        yield _item("run_failed", "error", last, f"the agent failed: {ending(last)}{cause}")


def _checks(trace: Trace) -> Iterator[Item]:
    """A failed check stands until it, or a wider form of it, passes."""
    failing: dict[frozenset[str], tuple[ShellCommand, Event]] = {}
    for command in shell_commands(trace):
        result, words = command.result, _check_words(command.text)
        if not words or not result or result.flag("outlived_agent"):
            continue
        if result.number("exit_code"):
            failing[words] = (command, result)
        elif result.optional_number("exit_code") == 0:
            failing = {failed: last for failed, last in failing.items() if not words <= failed}
    changed = max((event.seq for event in trace.of("fs.change")), default=-1)
    changed_turn = max((event.turn for event in trace.of("fs.change")), default=-1)
    for command, result in failing.values():
        message = f"`{excerpt(command.text, 120)}` failed ({ending(result)})"
        if changed > result.seq and changed_turn > result.turn:
            yield _item("check_not_rerun", "warn", result, f"{message} and was not run after the last edit")
        else:
            although = ", yet the run exited 0" if trace.manifest.exit_code == 0 else ""
            yield _item("check_failed", "error", result, message + although)


def _check_words(command: str) -> frozenset[str]:
    """The words of the parts of a command that are checks, less their options."""
    parts = re.split(r"&&|[;|\n]", command[:2000])
    checks = (part for part in parts if _CHECK.search(part) and not _LOOKS.match(part))
    return frozenset(word for part in checks for word in part.split() if word[0] != "-" and ">" not in word)


def _errors(trace: Trace) -> Iterator[Item]:
    for event in trace.of("error", "agent.guardrail"):
        if (row := row_of(trace, event))["failed"]:
            yield _item("error", "error", event, f"{row['label']}: {row['detail']}")


def _model_failures(trace: Trace) -> Iterator[Item]:
    answers = [reply for request, reply in trace.exchanges() if reply and not request.flag("side")]
    failed = [reply for reply in answers if reply.number("status") >= 400 or reply.flag("aborted")]
    if failed := [
        reply for reply in failed if not reply.flag("abandoned") and reply.text("source") != "orca"
    ]:
        message = f"{count(len(failed), 'model call')} failed: {row_of(trace, failed[-1])['detail']}"
        yield _item("model_failed", "error" if failed[-1] is answers[-1] else "warn", failed[-1], message)


def _deletions(trace: Trace) -> Iterator[Item]:
    """Files that the run found and that are gone at its end. Its own scratch files do not count."""
    made, gone = set(), {}
    for event in trace.of("fs.change"):
        path = event.text("path")
        if event.text("status") == "deleted" and path not in made:
            gone[path] = event
        elif event.text("status") == "added" and not gone.pop(path, None):
            made.add(path)
    for _, together in groupby(gone.values(), lambda event: event.turn):
        events = list(together)
        yield _item("file_deleted", "warn", events[0], f"deleted {some([e.text('path') for e in events])}")


def _repeats(trace: Trace) -> Iterator[Item]:
    """The same call, again and again, with no change to the files in between."""
    calls: dict[tuple[int, str], list[Event]] = defaultdict(list)
    watched, era, previous = bool(trace.of("fs.snapshot")), 0, ""
    for event in trace.of("tool.call", "fs.change"):
        if event.type == "fs.change":
            era += 1
            continue
        call = json.dumps([event.text("name"), content.call_input(event)], sort_keys=True)
        era += not watched and call != previous  # without snapshots, any other call may have been an edit
        calls[era, call].append(event)
        previous = call
    for same in (same for same in calls.values() if len(same) >= LOOP):
        call = f"{same[0].text('name')} `{excerpt(content.call_summary(trace, same[0]), 120)}`"
        turns = f"turns {same[0].turn} to {same[-1].turn}"
        yield _item("loop", "warn", same[0], f"a loop: {call} {len(same)} times in {turns}, with no edit")
    for note in trace.notes("identical_tree_across_turns"):
        message = f"a loop: the files stayed the same over turns {content.as_text(note.attrs.get('turns'))}"
        yield _item("loop", "warn", note, message)


def _refusals(trace: Trace) -> Iterator[Item]:
    refused = [
        event for event in trace.of("net.request") if event.flag("blocked") and not event.flag("failed")
    ]
    if refused:
        places = some(list(dict.fromkeys(map(content.destination, refused))))
        yield _item("refused", "warn", refused[0], f"refused {count(len(refused), 'connection')}: {places}")


def _drift(trace: Trace) -> Iterator[Item]:
    if major := [event for event in trace.of("divergence") if event.text("level") == "major"]:
        message = f"{count(len(major), 'major divergence')}, from: {major[0].text('detail')}"
        yield _item("diverged", "warn", major[0], message)


def _notes(trace: Trace) -> Iterator[Item]:
    for note in trace.of("note"):
        if (rule := note.text("rule")) in _NOTES:
            paths = note.texts("paths") or list(note.mapping("paths"))
            yield _item(rule, "warn", note, f"{_NOTES[rule]}: {some(paths)}")
