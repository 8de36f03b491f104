"""Work out which lines each step of a run wrote. A line that it only moved, copied or fetched is not its own.

Snapshots show every change, but not who made it. Calls show who made an edit, but only if they spell it out.
"""

import posixpath
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple

from orca.base.errors import OrcaError
from orca.report import content
from orca.report.checks import only_checks
from orca.report.files import Snapshots
from orca.report.suspects import ToolStep, Window, less_reading, steps_of, suspects, windows
from orca.search.edits import Edit, commands_of, edits_of
from orca.search.lines import BARE, SHORT, Hunk, hunks, key, landmarks, split, weight
from orca.trace.events import ToolCallEvent
from orca.trace.jsonio import dig
from orca.trace.notes import LogDetails
from orca.trace.reader import Event, Trace

Evidence = Literal["call", "command", "user", "none"]
"""A call spells the lines out; they appeared while a command ran; the user wrote them; or nobody knows."""

_FETCHES = re.compile(
    r"\bgit\b[^;&|\n'\"]{0,100}? (?:checkout|switch|restore|reset|stash|merge|rebase|pull|cherry-pick|revert"
    r"|apply|am|clone|submodule|worktree|show|bisect)\b|\bgh pr checkout\b"
    r"|(?:^|[;&|(]) *(?:(?:cp|mv|rsync|tar|unzip|patch|curl|wget) "
    r"|(?:cat|head|tail) +[^<>\s][^;&|<\n]{0,300}>)",
    re.MULTILINE,
)
_PATCH_FAILED = re.compile(
    r"apply_patch verification failed|^Script failed|^patch rejected|^Exit code: [1-9]"
)
_LINE_BREAK = re.compile(r'\n|\\n|"output":"')
_DECORATION = re.compile(r"^\s*\d+[\t→:]|\\t|\W")


class Written(NamedTuple):
    """One hunk. `event` is the call or the command that wrote it, or else the snapshot that shows it."""

    event: Event
    path: str
    hunk: Hunk
    evidence: Evidence


def written_in(trace: Trace) -> list[Written]:
    """What was written during a run, in order."""
    found = list(_Calls(trace).written())
    if trace.trees():
        found = list(_observed(trace, found))
    moved, own = set[int](), set[tuple[str, int]]()
    for each in found:
        moved.update(line for line in each.hunk.removed if (each.path, line) not in own)
        own.update((each.path, line) for line in each.hunk.written)
    found = [each._replace(hunk=_less(each.hunk, moved, SHORT)) for each in found]
    return [each for each in found if any(each.hunk.written)]


def edits_in(trace: Trace, event: Event) -> list[Edit]:
    """The edits that a call spells out, with their paths as snapshots name them."""
    edits = edits_of(event) if isinstance(event, ToolCallEvent) else ()
    return [edit._replace(path=content.relative(trace, posixpath.normpath(edit.path))) for edit in edits]


def _less(hunk: Hunk, old: Container[int], slight: int) -> Hunk:
    """Disown the `old` lines. One of `slight` weight is new all the same, if it stands among new lines."""

    def is_new(at: int, line: int) -> bool:
        if line not in old or weight(line) > slight:
            return line not in old
        beside = landmarks(hunk.written, at, -1) + landmarks(hunk.written, at, 1)
        return bool(beside) and not any(each in old for each in beside)

    return hunk._replace(written=[line and line * is_new(at, line) for at, line in enumerate(hunk.written)])


def _applied(edit: Edit, before: str | None) -> tuple[str | None, Iterator[Hunk]]:
    """The file after an edit, if that can be known, and the edit's hunks."""
    if edit.kind == "write":
        after = edit.new
    elif before is not None and edit.kind == "append":
        after = before + edit.new
    elif before and edit.old and (before.count(edit.old) == 1 or (edit.everywhere and edit.old in before)):
        after = before.replace(edit.old, edit.new)
    else:
        return None, hunks(_lines(edit.old), _lines(edit.new), starts=False, ends=edit.kind == "append")
    return after, hunks(_lines(before or ""), _lines(after), starts=True, ends=True)


def _lines(text: str) -> list[bytes]:
    return split(text.encode(errors="replace"))


class _Calls:
    """Follows the files through a run's calls, as far as those show them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._shown: set[str] = set()
        """The lines that tools have printed so far."""
        self._unread: list[Event] = []
        self._refused: set[str] = set()
        self._sightings: dict[str, dict[str, str | None]] = {}
        for note in trace.of(LogDetails):
            self._refused.update(note.refused)
            with suppress(OrcaError, TypeError, ValueError):
                for call_id, path, text in dig(trace.payload(note), "files"):
                    files = self._sightings.setdefault(call_id, {})
                    files[content.relative(trace, str(path))] = str(text or "")

    def written(self) -> Iterator[Written]:
        known: dict[str, str | None] = {}
        for step in steps_of(self._trace):
            if not (isinstance(call := step.event, ToolCallEvent) and step.result):
                continue
            sighted, edits = self._sightings.get(call.tool_use_id, {}), edits_in(self._trace, call)
            known |= sighted
            if not edits:
                self._unread.append(step.result)
            elif call.tool_use_id not in self._refused and self._took_effect(step, step.result):
                for edit in edits:
                    # If nothing says what an overwritten file held, any line that a tool showed may be old.
                    old = (
                        self._repeated(edit.new) if edit.kind == "write" and edit.path not in sighted else ()
                    )
                    known[edit.path], found = _applied(edit, known.get(edit.path))
                    yield from (Written(call, edit.path, _less(hunk, old, BARE), "call") for hunk in found)

    def _took_effect(self, step: ToolStep, result: Event) -> bool:
        """A command can fail after it has written a file. A tool that edits cannot."""
        output = content.output(self._trace, result)
        return not _PATCH_FAILED.search(output) and (not step.failed or output.startswith("Exit code"))

    def _repeated(self, text: str) -> set[int]:
        while self._unread:
            lines = _LINE_BREAK.split(content.output(self._trace, self._unread.pop()))
            self._shown.update(_DECORATION.sub("", line) for line in lines)
        return {key(line) for line in _lines(text) if _DECORATION.sub("", line.decode()) in self._shown}


Author = tuple[Event, Evidence]


def _observed(trace: Trace, spelled: list[Written]) -> Iterator[Written]:
    """The hunks between snapshots, with each line given to the step that wrote it."""
    snapshots, waiting = Snapshots(trace), spelled[::-1]
    earlier: dict[str, dict[int, Author]] = {}
    for window in windows(trace):
        recent = []
        while waiting and waiting[-1].event.seq < window.snapshot.seq:
            recent.append(each := waiting.pop())
            lines = filter(weight, each.hunk.written)
            earlier.setdefault(each.path, {}).update(dict.fromkeys(lines, (each.event, "call")))
        if not window.changes or window.snapshot.corrected:
            continue
        before, after = snapshots.held(window.before), snapshots.held(window.snapshot)
        if not (before and after):  # the files were dropped, or never shared
            yield from recent
            continue
        for change in window.changes:
            try:
                old = snapshots.shadow.read(before, change.old_path or change.path)
                new = snapshots.shadow.read(after, change.path)
            except (OrcaError, UnicodeEncodeError):
                continue
            if old and not split(old):  # it is too large to compare
                continue
            authors, otherwise = _authors(trace, window, change.path, old, earlier.get(change.path, {}))
            for hunk in hunks(split(old), split(new), starts=True, ends=True):
                yield from _shared_out(change.path, hunk, authors, otherwise)


def _authors(
    trace: Trace, window: Window, path: str, old: bytes | None, earlier: dict[int, Author]
) -> tuple[dict[int, Author], Author]:
    """The call that spelled out each line of a change to a file, and the author of all other lines."""
    if window.snapshot.by_user:
        return {}, (window.snapshot, "user")
    found = suspects(trace, window, path)
    fetches = any(_FETCHES.search(less_reading(_script(step))) for step, _ in found)
    authors = dict(earlier) if fetches else {}  # git may bring back what the run wrote before
    text: str | None = (old or b"").decode(errors="replace").replace("\r\n", "\n")
    opaque = []
    for step, evidence in sorted(found, key=lambda suspect: suspect.step.event.seq):
        edits = edits_in(trace, step.event)
        for edit in (edit for edit in edits if edit.path == path):
            text, its_hunks = _applied(edit, text)
            authors |= {line: (step.event, "call") for hunk in its_hunks for line in hunk.written}
        # A test may leave files behind, but an edit to one that exists is more likely the user's.
        if (_script(step) or not edits) and (evidence or old is None or not only_checks(_script(step))):
            opaque.append((not evidence, step.event.seq, step.event))
    if fetches or not opaque:
        return authors, (window.snapshot, "none")
    return authors, (min(opaque)[-1], "command")


def _script(step: ToolStep) -> str:
    return step.script or "\n".join(commands_of(step.event) if isinstance(step.event, ToolCallEvent) else ())


def _shared_out(path: str, hunk: Hunk, authors: dict[int, Author], otherwise: Author) -> Iterator[Written]:
    """The hunk once for each of its authors. Lines that nobody is known to have written are left out."""
    shares: dict[tuple[int, Evidence], tuple[Event, list[int]]] = {}
    for at, line in enumerate(hunk.written):
        # A bare line goes with the new text that it stands in.
        beside = () if weight(line) else (landmarks(hunk.written, at, step) for step in (-1, 1))
        event, evidence = authors.get(next(chain(*beside, [line])), otherwise) if line else otherwise
        if (event.seq, evidence) not in shares:
            shares[event.seq, evidence] = event, [0] * len(hunk.lines)
        shares[event.seq, evidence][1][at] = 0 if evidence == "none" else line
    for (_, evidence), (event, lines) in shares.items():
        yield Written(event, path, hunk._replace(written=lines), evidence)
