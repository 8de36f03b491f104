"""The tests, builds and linters that a run left failing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from orca.base.words import excerpt
from orca.report import content
from orca.report.suspects import steps_of
from orca.report.timeline import ending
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
_FAILURE = re.compile(r"\b[1-9][0-9]* (?:failed|failing|errors?)\b|^(?:FAILED|FAIL)\b|^test result: FAILED")
_SUMMARY_LINES = 8


class Check(NamedTuple):
    """One run of a check. `failure` says how it failed, and is empty if it passed."""

    command: str
    result: Event
    failure: str


def failing_checks(trace: Trace) -> list[Check]:
    """A failed check stands until it, or a wider form of it, passes."""
    failing: dict[frozenset[str], Check] = {}
    for check in sorted(_runs(trace), key=lambda check: check.result.seq):
        if not (words := _words(check.command)):
            continue
        if check.failure:
            failing[words] = check
        else:
            failing = {failed: last for failed, last in failing.items() if not _covers(words, failed)}
    return list(failing.values())


def _covers(passed: frozenset[str], failed: frozenset[str]) -> bool:
    """Fewer words run more tests, but a bare `make` runs none of `make test`."""
    return passed == failed or (passed < failed and passed != {"make"})


def _runs(trace: Trace) -> Iterator[Check]:
    for step in steps_of(trace):
        for command in step.commands:
            result = command.result
            if result and not result.outlived_agent:
                if result.exit_code:
                    yield Check(command.text, result, ending(result))
                elif result.exit_code == 0:
                    yield Check(command.text, result, _hidden_failure(trace, command.text, result))
        text = content.call_field(step.event, content.COMMAND_KEYS)
        if text and step.result and not step.commands:  # no shim saw it, so the tool's word is all there is
            yield Check(
                text, step.result, "says its tool" if step.failed else _failure_in(trace, step.result)
            )


def _hidden_failure(trace: Trace, command: str, result: Event) -> str:
    """In `pytest | tail` and `pytest; echo done`, the exit code is not the check's."""
    last = re.split(r"[;|\n]", command.strip()[-2000:])[-1]
    return _failure_in(trace, result) if _words(command) and not _words(last) else ""


def _failure_in(trace: Trace, result: Event) -> str:
    lines = content.output(trace, result)[-4000:].rstrip().split("\n")[-_SUMMARY_LINES:]
    line = next((line for line in reversed(lines) if _FAILURE.search(line)), "")
    return line and f'it printed "{excerpt(line.strip("= "), 80)}"'


def _words(command: str) -> frozenset[str]:
    """The words of the parts of a command that are checks, less their options. A here-document is data."""
    parts = re.split(r"&&|[;|\n]", command[:2000].partition("<<")[0])
    checks = (part for part in parts if _CHECK.search(part) and not _NO_CHECK.search(part))
    return frozenset(word for part in checks for word in part.split() if word[0] != "-" and ">" not in word)
