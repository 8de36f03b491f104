"""Decide whether a run was reproduced, by comparing the traces of the recording and the replay."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orca.base.errors import OrcaError
from orca.base.globs import CACHES, matcher
from orca.capture.file_history import differing_paths
from orca.replay.stored_run import StoredRun, is_cut_off
from orca.run.causes import first_causes, lacking
from orca.run.endings import OtherEnding, other_endings
from orca.run.plan import RunResult
from orca.trace.commands import shell_commands
from orca.trace.events import ErrorEvent
from orca.trace.notes import IgnoredChanged
from orca.trace.processes import tracing_gap
from orca.trace.reader import Trace

_LARGEST_RESPELLED = 1 << 20


@dataclass(frozen=True)
class Verdict:
    """`reasons` is empty exactly when the run was reproduced. It begins with the first cause."""

    reasons: list[str]
    files_differ: list[str]
    truncated: bool
    unchecked: Sequence[str] = ()
    """What could not be compared, and so is no part of the verdict."""


def judge(
    recorded: StoredRun, replayed: StoredRun, outcome: RunResult, ignore: Sequence[str], *, lenient: bool
) -> Verdict:
    """Compare a replay with its recording. A `lenient` verdict leaves out what the model was shown."""
    unchecked: list[str] = []
    halt = outcome.halt if outcome.halt and outcome.halt.kind != "truncated" else None
    cut_off = is_cut_off(recorded.trace)
    endings = _endings(recorded, replayed, outcome, unchecked, lenient)
    if halt or cut_off or outcome.due:  # of course the later commands did not run
        endings = [ending for ending in endings if ending.ran]
    then, now = (run.trace.manifest.adapter.harness_version for run in (recorded, replayed))
    if lenient:
        unchecked.append("tool results, instructions and tools were not compared, because of --lenient")
    elif then and now and then != now:
        unchecked.append(f"the agent's own prompt and tools were not compared: it was {then}, and is {now}")
    reasons = first_causes(recorded, replayed.trace, outcome.unexplained, endings, lenient=lenient)
    if reasons or halt:
        reasons = [*lacking(recorded, outcome.left_out, reasons[0] if reasons else ""), *reasons]
    if halt:
        return Verdict([*reasons, halt.reason], [], False)
    reasons += _conversation_differs(replayed, outcome, cut_off)
    if cut_off:
        said = "the recording was cut off, and was replayed to its last exchange"
        return Verdict([*reasons, said], [], not reasons, unchecked)
    if outcome.exit and outcome.exit.code != (expected := recorded.trace.exit_code):
        cause = f" ({outcome.exit.cause})" if outcome.exit.cause else ""
        reasons.append(
            f"the agent exited with {outcome.exit.code}{cause}, and with {expected} in the recording"
        )
    if not (outcome.reused or outcome.due):
        unchecked.append("no model call was replayed: the recording holds none that was answered")
    files = []
    ignore = [*CACHES, *recorded.adapter.state_files, *ignore]
    if not (recorded.trees and replayed.trees):
        cause = "of --no-fs" if recorded.trees else "the recording has no snapshots"
        unchecked.append(f"the final files were not compared, because {cause}")
    elif recorded.trees[-1] != replayed.trees[-1] and not recorded.shadow.has(recorded.trees[-1]):
        reasons.append("the final files differ, and without the recording's snapshots orca cannot say which")
    else:
        files = _files_differ(recorded, replayed, ignore, outcome.as_recorded)
        if paths := _left_alone(recorded.trace, replayed.trace, ignore, outcome.as_recorded):
            unchecked.append(f"ignored files are not compared, and only the recording changed {_some(paths)}")
    if files:
        reasons.append(f"the final files differ: {_some(files)}")
    return Verdict(reasons, files, False, unchecked)


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def _endings(
    recorded: StoredRun, replayed: StoredRun, outcome: RunResult, unchecked: list[str], lenient: bool
) -> list[OtherEnding]:
    if any(run.trace.run_start.shell is False for run in (recorded, replayed)):
        unchecked.append("the commands' exit codes were not compared, because of --no-shell")
        return []
    mask = recorded.adapter.rules.mask
    gap = tracing_gap(recorded.trace) or tracing_gap(replayed.trace)
    if gap and not lenient and shell_commands(recorded.trace):
        unchecked.append(f"the members of pipelines and lists were not compared: {gap}")
    runs = recorded.trace, replayed.trace, mask, lambda text: mask(outcome.as_recorded(text))
    return list(other_endings(*runs, members=not (gap or lenient)))


def _conversation_differs(replayed: StoredRun, outcome: RunResult, cut_off: bool) -> Iterator[str]:
    misses = [event for event in replayed.trace.of(ErrorEvent) if "unmatched" in event.rule]
    yield from (event.reason or "a request had no recording" for event in misses[:5])
    if outcome.went_live:
        yield "it went live after a miss"
    elif outcome.due:
        asked = f"never made {len(outcome.due)} of its requests" if outcome.reused else "asked for nothing"
        yield f"the agent {asked}; the next in the recording is seq {outcome.due[0]}"
    elif outcome.mcp_due and not cut_off:
        seq, later = min(outcome.mcp_due), len(outcome.mcp_due) - 1
        more = f", nor {later} more of its MCP calls" if later else ""
        yield f"the agent never made {outcome.mcp_due[seq][:200]} at seq {seq}{more}"


def _files_differ(
    recorded: StoredRun, replayed: StoredRun, ignore: Sequence[str], as_recorded: Callable[[str], str]
) -> list[str]:
    """The paths that differ in more than the values that changed, such as a temporary folder's name."""
    if recorded.trees[-1] == replayed.trees[-1]:
        return []
    paths = differing_paths(recorded.shadow, recorded.tree_at(-1), replayed.shadow, replayed.trees[-1])
    ignored = matcher(ignore)
    differing = {path: None for path in paths if not ignored(path)}
    for path in list(differing):
        twin = as_recorded(path)
        if twin in differing and (now := _text_of(replayed, path)) is not None:
            then = _text_of(recorded, twin)
            if (twin != path or then != now) and then == as_recorded(now):  # else only the mode differs
                differing.pop(path, None)
                differing.pop(twin, None)
    return list(differing)


def _left_alone(
    recorded: Trace, replayed: Trace, ignore: Sequence[str], as_recorded: Callable[[str], str]
) -> list[str]:
    """The ignored files that the recording changed, in top folders where the replay changed none.

    That fails no replay, since an editor or a dev server on the host may have written them.
    """
    then, now = (
        [
            path
            for note in trace.of(IgnoredChanged)
            for path in (*note.ignored, *note.secret, *note.dependencies)
        ]
        for trace in (recorded, replayed)
    )
    touched = {as_recorded(path).partition("/")[0] for path in now}
    ignored = matcher(ignore)
    return [path for path in then if path.partition("/")[0] not in touched and not ignored(path)]


def _text_of(run: StoredRun, path: str) -> str | None:
    try:
        content = run.shadow.read(run.trees[-1], path)
        return content.decode() if content is not None and len(content) <= _LARGEST_RESPELLED else None
    except (OrcaError, UnicodeDecodeError):
        return None
