"""Find the tests, builds and linters that a run left failing."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orca.base.text import printable_block
from orca.base.words import excerpt
from orca.report import content
from orca.report.suspects import ToolStep, only_reads, steps_of
from orca.report.timeline import ending
from orca.trace import notes
from orca.trace.processes import READER_LEFT, TracedProcess, name_of, process_tree
from orca.trace.reader import Event, Trace

# A command such as grep fails in order to say no, so only those that look like checks count.
_CHECK = re.compile(
    r"(?<![a-z])(?:(?:py|unit|vi|c|doc)?tests?|checks?|typecheck|(?:es|py)?lint|build|verify|r?spec|make|tox|nox"
    r"|jest|mocha|mypy|pyright|ruff|tsc|clippy|vet|phpunit)(?![a-z])"
)
_NO_CHECK = re.compile(
    r"^\s*(?:cat|ls|grep|rg|find|head|tail|sed|diff|git|which|test|\[|rm|cd|cp|mv|mkdir|touch|echo|tee|wc)\s"
    r"|\s(?:--version|--help|--collect-only)(?:\s|$)"
)
# What the last lines of a failed check say, by tool.
_FAILURE = re.compile(
    r"\b[1-9][0-9]* (?:failed|failing|failures?|errors?)\b"  # pytest, jest, mocha, rspec, mypy, tsc
    r"|^(?:--- )?FAIL(?:ED|URES)?\b|^test result: FAILED"  # unittest, go, phpunit, cargo
    r"|^\W+fail [1-9]"  # node --test
    r"|^g?make(?:\[\d+\])?: \*\*\*|^npm (?:error|ERR!)|^error(?:\[E\d+\])?: |\bBUILD FAIL"
    r"|No module named |: (?:command )?not found$|^[A-Z]\w*Error\b|^Segmentation fault"  # it never got going
)
_FIXES = re.compile(r"\b(?:fix|format|fmt|write|update|generate|add|install)\b")
_SUMMARY_LINES = 12
_STOP_KEYS = ("<Esc>", "<Ctrl-C>")


class Check(NamedTuple):
    """One run of a test, build or linter. `failure` says how it failed, and is empty if it passed."""

    command: str
    result: Event
    failure: str


def failing_checks(trace: Trace) -> list[Check]:
    """List the checks that failed and did not pass later, alone or as part of a wider command."""
    failing: dict[frozenset[str], Check] = {}
    for check in sorted(_runs(trace), key=lambda check: check.result.seq):
        if not (words := _words(check.command)):
            continue
        if check.failure:
            failing[words] = check
        else:
            failing = {failed: last for failed, last in failing.items() if not _covers(words, failed)}
    return list(failing.values())


def only_checks(script: str) -> bool:
    """Whether a script only reads, and runs tests, builds or linters that are asked to fix nothing."""
    parts = re.split(r"&&|[;|\n]", script[:2000])
    return not _FIXES.search(script) and all(_is_check(part) or only_reads(part) for part in parts)


def _covers(passed: frozenset[str], failed: frozenset[str]) -> bool:
    """Whether a passed check includes a failed one. `pytest` covers `pytest a.py`, but `make` is exempt."""
    return passed == failed or (passed < failed and passed != {"make"})


def _runs(trace: Trace) -> Iterator[Check]:
    typed, programs = trace.of(notes.TypedInput), _traced_checks(trace)
    for step in steps_of(trace):
        keys = _typed_during(step, typed)
        for command in step.commands:
            result = command.result
            stopped = result and result.signal and any(key in keys for key in _STOP_KEYS)
            if result and not result.outlived_agent and not stopped:
                if result.exit_code:
                    yield Check(command.text, result, ending(result))
                elif result.exit_code == 0:
                    failure = _traced_failure(command.text, programs[command.exec.seq])
                    if failure is None:
                        failure = _hidden_failure(trace, command.text, result)
                    yield Check(command.text, result, failure)
        text = content.call_field(step.event, content.COMMAND_KEYS)
        # If no shim saw the command, only the tool can tell. After an answer, an error means "declined".
        if text and step.result and not step.commands and not (keys and step.failed):
            failure = "says its tool" if step.failed else _traced_failure(text, programs[step.event.seq])
            yield Check(text, step.result, _failure_in(trace, step.result) if failure is None else failure)


def _traced_checks(trace: Trace) -> dict[int, list[TracedProcess]]:
    """The programs that look like checks, by the seq of the command or else the tool call that names them."""
    programs = defaultdict(list)
    for process in process_tree(trace):
        asker = process.command.exec if process.command else process.call
        if process.named and asker and _is_check(" ".join(process.argv)[:2000]):
            programs[asker.seq].append(process)
    return programs


def _traced_failure(command: str, programs: Sequence[TracedProcess]) -> str | None:
    """How a check in a command failed, by its own exit code. None unless the kernel saw how each ended."""
    passed = 0
    for process in {tuple(process.argv): process for process in programs}.values():  # the last try counts
        status = process.exit
        if status and status.code == 0:
            passed += 1
        elif status and not (status.signal or status.outlived_agent or status.code in READER_LEFT):
            return f"{excerpt(name_of(process.argv), 40)} exited with {status.code}"
    return "" if passed >= len(set(_checks_in(command))) else None


def _typed_during(step: ToolStep, typed: list[notes.TypedInput]) -> str:
    """What the user typed between a tool call and its result."""
    first = bisect(typed, step.event.seq, key=lambda note: note.seq)
    last = bisect(typed, step.result.seq, key=lambda note: note.seq) if step.result else first + 1
    return "".join(note.line for note in typed[first:last])


def _hidden_failure(trace: Trace, command: str, result: Event) -> str:
    """Look for a failure in the output where the exit code is another command's, as in `pytest | tail`."""
    last = re.split(r"[;|\n]", command.strip()[-2000:])[-1]
    return _failure_in(trace, result) if _words(command) and not _words(last) else ""


def _failure_in(trace: Trace, result: Event) -> str:
    lines = printable_block(content.output(trace, result)[-4000:]).rstrip().split("\n")[-_SUMMARY_LINES:]
    line = next((line for line in reversed(lines) if _FAILURE.search(line)), "")
    return line and f'it printed "{excerpt(line.strip("= "), 80)}"'


def _words(command: str) -> frozenset[str]:
    """Reduce a command to the words of its checks, without options or here-documents."""
    words = (word for part in _checks_in(command) for word in part.split())
    return frozenset(word for word in words if word[0] != "-" and ">" not in word)


def _checks_in(command: str) -> list[str]:
    parts = re.split(r"&&|[;|\n]", command[:2000].partition("<<")[0])
    return [part.strip() for part in parts if _is_check(part)]


def _is_check(simple_command: str) -> bool:
    return bool(_CHECK.search(simple_command)) and not _NO_CHECK.search(simple_command)
