"""Decide whether a run was reproduced, by comparing the traces of the recording and the replay."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orca.base.globs import matcher
from orca.capture.file_history import differing_paths
from orca.replay.stored_run import StoredRun, is_cut_off
from orca.run.plan import RunResult
from orca.trace.commands import shell_commands
from orca.trace.events import ErrorEvent
from orca.trace.reader import Trace

CACHES = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *(".cache/", ".eslintcache", "*.tsbuildinfo", ".DS_Store"),
)


@dataclass(frozen=True)
class Verdict:
    """`reasons` is empty exactly when the run was reproduced."""

    reasons: list[str]
    files_differ: list[str]
    truncated: bool
    unchecked: Sequence[str] = ()
    """What could not be compared, and so is no part of the verdict."""


def judge(recorded: StoredRun, replayed: StoredRun, outcome: RunResult, ignore: Sequence[str]) -> Verdict:
    """Compare a replay with its recording."""
    misses = [event for event in replayed.trace.of(ErrorEvent) if "unmatched" in event.rule]
    if outcome.halt and outcome.halt.kind != "truncated":
        return Verdict([outcome.halt.reason], [], False)
    reasons = [event.reason or "a request had no recording" for event in misses[:5]]
    if outcome.went_live:
        reasons.append("it went live after a miss")
    elif outcome.due:
        asked = (
            "asked for nothing" if not outcome.reused else f"never made {len(outcome.due)} of its requests"
        )
        reasons.append(f"the agent {asked}; the next in the recording is seq {outcome.due[0]}")
    elif outcome.mcp_due and not is_cut_off(recorded.trace):
        seq, later = min(outcome.mcp_due), len(outcome.mcp_due) - 1
        more = f", nor {later} more of its MCP calls" if later else ""
        reasons.append(f"the agent never made {outcome.mcp_due[seq][:200]} at seq {seq}{more}")
    expected = recorded.trace.exit_code
    if is_cut_off(recorded.trace):
        return Verdict(
            [*reasons, "the recording was cut off, and was replayed to its last exchange"], [], not reasons
        )
    if outcome.exit and outcome.exit.code != expected:
        cause = f" ({outcome.exit.cause})" if outcome.exit.cause else ""
        reasons.append(
            f"the agent exited with {outcome.exit.code}{cause}, and with {expected} in the recording"
        )
    files, unchecked = [], []
    if not (outcome.reused or outcome.due):
        unchecked.append("no model call was replayed: the recording holds none that was answered")
    if not all(run.trace.run_start.shell is not False for run in (recorded, replayed)):
        unchecked.append("the commands' exit codes were not compared, because of --no-shell")
    elif not outcome.due:
        reasons += _commands_differ(recorded.trace, replayed.trace, recorded.adapter.rules.mask)
    if not (recorded.trees and replayed.trees):
        cause = "of --no-fs" if recorded.trees else "the recording has no snapshots"
        unchecked.append(f"the final files were not compared, because {cause}")
    elif recorded.trees[-1] != replayed.trees[-1] and not recorded.shadow.has(recorded.trees[-1]):
        reasons.append("the final files differ, and without the recording's snapshots orca cannot say which")
    else:
        files = _files_differ(recorded, replayed, [*CACHES, *recorded.adapter.state_files, *ignore])
    if files:
        more = f" and {len(files) - 5} more" if len(files) > 5 else ""
        reasons.append(f"the final files differ: {', '.join(files[:5])}{more}")
    return Verdict(reasons, files, False, unchecked)


def _commands_differ(recorded: Trace, replayed: Trace, mask: Callable[[str], str]) -> Iterator[str]:
    then, now = _exit_codes(recorded, mask), _exit_codes(replayed, mask)
    for command, results in then.items():
        again = now.get(command, [])
        for index, (code, asked) in enumerate(results):
            if asked and code is not None and (index >= len(again) or again[index][0] != code):
                ending = again[index][0] if index < len(again) else "did not run"
                ending = f"exited with {ending}" if isinstance(ending, int) else ending or "did not finish"
                yield f"`{command[:200]}` {ending}, and exited with {code} in the recording"


def _exit_codes(trace: Trace, mask: Callable[[str], str]) -> dict[str, list[tuple[int | None, bool]]]:
    """Each run of each command: its code (None if it ended with the agent), and whether the model asked."""
    codes = defaultdict(list)
    for command in shell_commands(trace):
        result = command.result
        code = (result.exit_code or 0) if result and not result.outlived_agent else None
        codes[mask(command.text)].append((code, command.call is not None))
    return codes


def _files_differ(recorded: StoredRun, replayed: StoredRun, ignore: Sequence[str]) -> list[str]:
    if recorded.trees[-1] == replayed.trees[-1]:
        return []
    paths = differing_paths(recorded.shadow, recorded.tree_at(-1), replayed.shadow, replayed.trees[-1])
    ignored = matcher(ignore)
    return [path for path in paths if not ignored(path)]
