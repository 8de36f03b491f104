"""Put what went differently in a replay into words, each with its remedy, and the first cause first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orca.base.text import printable
from orca.base.words import with_reasons
from orca.match.results import Unexplained, both_sides
from orca.redact.placeholder import kind_of, placeholders
from orca.replay.stored_run import StoredRun
from orca.run.endings import OtherEnding
from orca.trace.commands import shell_commands
from orca.trace.events import Divergence, ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import strings
from orca.trace.notes import NotKept
from orca.trace.reader import Trace
from orca.workspace.kept.sets import OVER_BUDGET

SHOWN = 5
_INTENDED = "undo that change, or record again if it is intended"
_COMPLETE = (
    "; if that is among the project's dependencies or ignored files, "
    "ask for a bundle made with `orca export --format bundle --complete`"
)
_SUBJECTS = {
    "instructions": ("the instructions differ", "put the recorded ones back, or record again"),
    "system prompt": ("the system prompt differs", _INTENDED),
    "tool": ("the definition of the tool {} differs", _INTENDED),
    "setting": ("the request's setting {} differs", _INTENDED),
    "notice": ("the instructions or notices that the agent adds differ", _INTENDED),
    "event": ("the agent's report of background work differs", "`orca show` prints what each run did"),
    "message": ("the agent sent {} back changed", _INTENDED),
}
_MISSING = re.compile(
    r"No module named \\?['\"]?([\w.-]+)"
    r"|Cannot find (?:module|package) \\?['\"]([^'\"\\\s]{1,200})"
    r"|command not found: ([\w.+-]+)"
    r"|no such (?:sub)?command:? [`'\"]?([\w-]+)"
    r"|(?:sh|env|\d): ['‘]?([^\s:'’]{1,200})['’]?: (?:(?:command )?not found|No such file or directory)"  # noqa: RUF001
    r"|: (lib[\w.+-]+): cannot open shared object"
)


class _Cause(NamedTuple):
    seq: int
    said: str


def first_causes(
    recorded: StoredRun,
    replayed: Trace,
    differences: Mapping[Unexplained, int],
    endings: Sequence[OtherEnding],
    *,
    lenient: bool,
) -> list[str]:
    """Describe what differed, in the order in which it happened. If `lenient`, only the endings."""
    calls = Calls(recorded, replayed)
    differences = {} if lenient else differences
    causes = [] if lenient else list(_not_replayed(replayed))
    for difference, seq in differences.items():
        shown = both_sides(difference.recorded, difference.live)
        if difference.subject != "result":
            what, remedy = _SUBJECTS[difference.subject]
            causes.append(_Cause(seq, f"{what.format(difference.name)}: {shown}; {remedy}"))
        elif not any(ending.call_id == difference.name for ending in endings):
            said = f"{calls.label(difference.name)} gave another result: {shown}"
            causes.append(_Cause(calls.seq(difference.name, seq), calls.diagnosed(difference.name, said)))
    results = {found.name: found for found in differences if found.subject == "result"}
    for ending in endings:
        result = results.pop(ending.call_id, None)
        said = f"{ending.said}: {both_sides(result.recorded, result.live)}" if result else ending.said
        causes.append(_Cause(ending.seq, calls.diagnosed(ending.call_id, said, ending.missing)))
    told = {found.name for found in differences} | {ending.call_id for ending in endings}
    for call_id in () if lenient else calls.unrestored.keys() - told:
        said = f"{calls.label(call_id)} was given the placeholder in its place"
        causes.append(_Cause(calls.seq(call_id, 0), calls.diagnosed(call_id, said)))
    # Where the model quoted nothing, the same failure can come again in every later turn.
    reasons = list(dict.fromkeys(printable(cause.said) for cause in sorted(causes, key=lambda c: c.seq)))
    more = len(reasons) - SHOWN
    return reasons[:SHOWN] + [f"and {more} more differences, which may follow from these"] * (more > 0)


def _not_replayed(replayed: Trace) -> Iterator[_Cause]:
    """The major divergences that belong to no request, such as a user's edit that could not be made."""
    for event in replayed.of(Divergence):
        if event.level == "major" and not event.causes:
            yield _Cause(
                event.source_seq or 0, f"{event.detail[:500]}; record again, or accept that with --lenient"
            )


def lacking(recorded: StoredRun, left_out: Mapping[str, str], first: str) -> list[str]:
    """What the replay went without from its start, if it was lost since the recording or `first` names it."""
    if recorded.granted is None:  # The remedy is the owner's.
        return []
    never_kept = {path for note in recorded.trace.of(NotKept) for path in note.paths}
    causes = {
        what: why
        for what, why in left_out.items()
        if what not in never_kept or re.search(rf"(?<![\w.]){re.escape(what)}(?!\w)", first)
    }
    remedy = "record again, with a higher --keep-limit" if OVER_BUDGET in causes.values() else "record again"
    return [printable(f"the replay lacks {with_reasons(causes)}; {remedy}")] if causes else []


def _unrestored(recorded: Trace, replayed: Trace) -> dict[str, str]:
    """The tool calls that were served with one of the recording's placeholders in them, by id."""
    theirs = {name for call in recorded.of(ToolCallEvent) for name in _placeholders_in(call)}
    return {
        call.tool_use_id: name
        for call in (replayed.of(ToolCallEvent) if theirs else ())
        for name in _placeholders_in(call)
        if name in theirs
    }


def _placeholders_in(call: ToolCallEvent) -> Iterator[str]:
    """A scrubbed text does not count: the user took it out of the whole run on purpose."""
    return (name for text in strings(call.input) for name in placeholders(text) if kind_of(name) != "scrub")


class Calls:
    """The tool calls of a recording, and their results in both runs. A replay serves the same call ids."""

    def __init__(self, run: StoredRun, replayed: Trace) -> None:
        recorded = run.trace
        self._or_complete = _COMPLETE if run.granted is None and not run.kept.is_carried else ""
        self._runs = recorded, replayed
        self._calls = {call.tool_use_id: call for call in recorded.of(ToolCallEvent)}
        self._commands = {c.call.tool_use_id: c.text for c in reversed(shell_commands(recorded)) if c.call}
        self.unrestored = _unrestored(recorded, replayed)

    def seq(self, call_id: str, default: int) -> int:
        return self._calls[call_id].seq if call_id in self._calls else default

    def label(self, call_id: str) -> str:
        if (call := self._calls.get(call_id)) is None:
            return "a tool"
        what = self._commands.get(call_id) or " ".join(strings(call.input))
        return f"the tool {call.name} (`{what[:200]}`, seq {call.seq})"

    def missing(self, call_id: str) -> str:
        """A program or module that a tool found in the recording, and not in the replay."""
        before, now = (_missing_in(trace, call_id) for trace in self._runs)
        return next((name for name in now if name not in before), "")

    def diagnosed(self, call_id: str, said: str, missing: str = "") -> str:
        """Put the likely cause before what was seen, and the remedy after it."""
        if placeholder := self.unrestored.get(call_id):
            remedy = "only the user who recorded the run has it, unless it was scrubbed"
            return f"a redacted value, {placeholder}, is not known here: {said}; {remedy}"
        if name := self.missing(call_id) or missing:
            remedy = "install it, or supply it with --setup, --image or --mount"
            return f"{name} is missing: {said}; {remedy}{self._or_complete}"
        return f"{said}; give the replay what that step had then, or record again{self._or_complete}"


def _missing_in(trace: Trace, call_id: str) -> list[str]:
    """The programs and modules that a tool's result says were not found."""
    results = (event for event in trace.of(ToolResultEvent) if event.tool_use_id == call_id)
    texts = (text for event in results for text in strings(trace.payload(event)))
    return [found[found.lastindex or 0] for text in texts for found in _MISSING.finditer(text)]
