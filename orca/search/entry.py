"""Read from one run all that the index holds of it. Text comes from the events only, which are redacted."""

import math
import posixpath
import shlex
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from orca.adapters import adapter_named
from orca.base.config import Price, load_config
from orca.base.errors import OrcaError
from orca.base.words import excerpt
from orca.match.rules import Rules
from orca.report import content
from orca.report.blame import StepDescriber
from orca.report.checks import failing_checks
from orca.report.files import Snapshots
from orca.report.suspects import steps_of
from orca.report.usage import usage
from orca.search.authorship import Written, edits_in, written_in
from orca.search.edits import commands_of
from orca.search.rows import Entry, Passage, RunRow, Step, Write, bare_row
from orca.trace import events, notes
from orca.trace.reader import Event, Trace
from orca.trace.store import RunSummary, Store
from orca.wire.model import Text

_PROMPT = 2000


def known_prices() -> Mapping[str, Price] | None:
    """The user's prices, or None if their config is broken. That must not keep them from their runs."""
    with suppress(OrcaError, OSError):
        return load_config().prices
    return None


def entry_of(store: Store, run: RunSummary, prices: Mapping[str, Price] | None) -> Entry:
    try:
        return _Reader(store, Trace(run.dir)).entry(bare_row(run), prices)
    except (OrcaError, OSError, ValueError, OverflowError, RecursionError):  # it must cost no other run
        return Entry(bare_row(run), [], [], [])


class _Reader:
    def __init__(self, store: Store, trace: Trace) -> None:
        self._store, self._trace = store, trace
        self._revival = next(iter(trace.of(notes.RevivedLog)), None)
        self._prompts = sorted(_prompts(trace), key=lambda prompt: prompt.seq)
        cwd = Path(trace.manifest.cwd)
        # A log may be of a folder below the project.
        self._folder = str(cwd.relative_to(store.project)) if cwd.is_relative_to(store.project) else ""

    def entry(self, row: RunRow, prices: Mapping[str, Price] | None) -> Entry:
        trace, live = self._trace, _first_live(self._trace)
        start = 0 if not trace.manifest.parent_run else live.seq if live else math.inf
        written = written_in(trace) if start < math.inf else []
        changed = [self._in_project(path) for path in _changed(trace, written)]
        row["kind"] = self._kind()
        row["agent"], row["model"] = trace.manifest.adapter.id, content.model_of_run(trace)
        given = [note.line for note in trace.of(notes.PromptGiven)] + [each.text for each in self._prompts]
        row["prompt"] = excerpt(given[0] if given else shlex.join(trace.manifest.argv))
        row["turns"], row["filesChanged"], row["outcome"] = trace.turns, len(changed), self._outcome()
        row["cost"] = None if prices is None else usage(trace, prices)["live"]["cost"]
        if self._revival:
            row["logRun"] = self._revival.log_run
        passages = [each for each in self._passages() if each.text and each.seq >= start]
        writes = self._writes([each for each in written if each.event.seq >= start])
        return Entry(row, changed, passages, list(writes))

    def _kind(self) -> str:
        manifest = self._trace.manifest
        if manifest.parent_run:
            return "replay" if manifest.fork_point is None else "fork"
        return (
            "revived" if self._revival else "imported" if self._trace.of(notes.ImportedLog) else "recording"
        )

    def _outcome(self) -> str:
        trace = self._trace
        if checks := trace.of(notes.Verified):
            return {"pass": "check passed", "fail": "check failed"}.get(checks[-1].verdict, "check not run")
        if self._revival and self._revival.reasons:
            return "not faithful"
        if not trace.of(events.RunEnd):
            return "unfinished"
        if trace.exit_code or (
            trace.exit_code == 0 and self._kind() == "replay"
        ):  # its verdict is not stored
            return f"exit {trace.exit_code}"
        if trace.exit_code is None and self._kind() != "imported":
            return "cut off"
        return "check failed" if failing_checks(trace) else "unknown" if trace.exit_code is None else "ok"

    def _in_project(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def _passages(self) -> Iterator[Passage]:
        trace = self._trace
        yield from self._prompts
        for request, reply in trace.exchanges():
            if reply and not request.side:
                yield Passage("reply", reply.seq, reply.turn, content.said(trace, reply))
        paths: dict[str, Event] = {change.path: change for change in reversed(trace.of(events.FsChange))}
        for step in steps_of(trace):
            call = step.event
            asked = commands_of(call) if isinstance(call, events.ToolCallEvent) else []
            for text in asked or [command.text for command in step.commands]:
                yield Passage("command", call.seq, call.turn, text)
            named = content.relative(trace, content.call_field(call, content.PATH_KEYS))
            for path in filter(None, (named, *(edit.path for edit in edits_in(trace, call)))):
                paths.setdefault(path, call)
        for path, event in paths.items():
            yield Passage("path", event.seq, event.turn, self._in_project(path))

    def _writes(self, written: list[Written]) -> Iterator[Write]:
        describer, steps = StepDescriber(self._trace), dict[int, Step]()
        doubtful = self._revival.from_turn if self._revival else None
        times = self._logged_times()
        for event, path, hunk, evidence in written:
            if doubtful is not None and event.turn >= doubtful:
                continue
            if event.seq not in steps:
                steps[event.seq] = self._step(event, describer)
            time = _time(event.ts)
            if self._revival:  # the lines were first written when the log was
                call_id = event.tool_use_id if isinstance(event, events.ToolCallEvent) else ""
                time = times.get(call_id, times[""])
            yield Write(self._in_project(path), time, evidence, steps[event.seq], hunk)

    def _logged_times(self) -> dict[str, float]:
        """When each call of a revival's log was made, by its id. Under no id, when the log began."""
        if self._revival:
            with suppress(OrcaError):
                log = self._store.open(self._revival.log_run)
                times = {call.tool_use_id: _time(call.ts) for call in log.of(events.ToolCallEvent)}
                return times | {"": _time(log.manifest.created_at)}
        return {"": 0}

    def _step(self, event: Event, describer: StepDescriber) -> Step:
        asked = self._prompts[: bisect_right(self._prompts, event.seq, key=lambda prompt: prompt.seq)]
        said, tool, summary = describer.said_before(event), None, ""
        if isinstance(event, events.ToolCallEvent):
            paths = dict.fromkeys(edit.path for edit in edits_in(self._trace, event))
            tool = event.name
            summary = "; ".join(commands_of(event) or paths) or content.call_summary(self._trace, event)
        elif isinstance(event, events.ShellExec):
            summary = event.script
        return Step(
            seq=event.seq,
            turn=event.turn,
            prompt=excerpt(asked[-1].text, _PROMPT) if asked else "",
            said=said["text"] if said else "",
            tool=tool,
            summary=excerpt(summary),
        )


def _time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _changed(trace: Trace, written: list[Written]) -> list[str]:
    """The paths that the agent left changed. Without snapshots, those that its calls wrote to."""
    snapshots = Snapshots(trace)
    if not snapshots.events:
        return sorted({each.path for each in written if not each.path.startswith(("/", "../"))})
    changes = [change for change in trace.of(events.FsChange) if not change.by_user]
    paths = {path for change in changes for path in (change.path, change.old_path) if path}
    with suppress(OrcaError):
        first, last = snapshots.tree(snapshots.events[0]), snapshots.tree(snapshots.events[-1])
        paths.intersection_update(snapshots.shadow.differing(first, snapshots.shadow, last) if paths else ())
    return sorted(paths)


def _prompts(trace: Trace) -> Iterator[Passage]:
    """What the user asked: as the requests quote it, or else as a note has it."""
    quoted = [] if trace.of(notes.ImportedLog) else list(_quoted_prompts(trace))
    yield from quoted
    noted: list[tuple[Event, str]] = [(n, n.line) for n in trace.of(notes.TypedInput) if n.kind == "prompt"]
    noted += [(note, text) for note in trace.of(notes.FollowUp) for text in note.arguments[-1:]]
    noted += [(_first_live(trace) or note, note.line) for note in trace.of(notes.PromptGiven)]
    for event, text in noted:
        if not any(text.strip() in each.text for each in quoted):
            yield Passage("prompt", event.seq, event.turn, text)


def _first_live(trace: Trace) -> events.ModelRequest | None:
    """The request from which a fork is more than a repeat of its parent."""
    answered = ((request, reply) for request, reply in trace.exchanges() if reply and not request.side)
    return next((request for request, reply in answered if reply.source not in ("trace", "orca")), None)


def _quoted_prompts(trace: Trace) -> Iterator[Passage]:
    rules = Rules()
    with suppress(OrcaError):  # the agent's adapter may not be installed
        rules = adapter_named(trace.manifest.adapter.id).rules
    busy = {cause for call in trace.of(events.ToolCallEvent) for cause in call.causes}
    is_waiting, length = True, -1
    for request, reply in content.main_exchanges(trace):
        # A conversation that has shrunk was compacted, and starts with a summary in the user's name.
        is_news = is_waiting and (request.messages > length or not rules.harness)
        if is_news and (parsed := content.request(trace, request)):
            latest = list(takewhile(lambda message: message.role != "assistant", reversed(parsed.messages)))
            blocks = (block for each in reversed(latest) if each.role == "user" for block in each.blocks)
            texts = (rules.separate(block.text)[0] for block in blocks if isinstance(block, Text))
            if text := "\n".join(filter(str.strip, texts)).strip():
                yield Passage("prompt", request.seq, request.turn, text)
        is_waiting = bool(reply and reply.status < 400 and reply.seq not in busy)
        length = request.messages
