"""Compare how the model's commands, and the programs that they name, ended in a recording and its replay."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import NamedTuple

from orca.trace.commands import shell_commands
from orca.trace.events import ModelRequest, ToolCallEvent
from orca.trace.jsonio import strings
from orca.trace.processes import READER_LEFT, SIGPIPE, TracedProcess, name_of, process_tree, words_of
from orca.trace.reader import Trace

_POLLS = re.compile(
    r"\b(?:until|while(?! +(?:IFS=\S* +)?read\b)|(?:for|while)(?=.*\bbreak\b))\b.*\bdone\b", re.S
)
_BACKGROUND = re.compile(r".*(?<![&<>|])&(?![&>])", re.S)
_BRANCHES = re.compile(r"&&|\|\||\b(?:if|case|for|while|until|exit|set)\b")

Spelling = Callable[[str], str]
"""Turns a command into the text by which it is found in the other run."""


class OtherEnding(NamedTuple):
    """A command, or a program in one, that did not end as recorded."""

    seq: int
    """Of the tool call in the recording."""
    call_id: str
    said: str
    ran: bool = True
    missing: str = ""
    """The program that should have started whatever else happened, and did not."""


class _Member(NamedTuple):
    """A program that a command names, such as one side of a pipe."""

    name: str
    words: str
    code: int | None
    """None if it ran until the agent ended."""


_ByWords = dict[str, list[_Member]]


@dataclass
class _Command:
    text: str
    call: ToolCallEvent | None
    code: int | None = None
    """None if it ran until the agent ended, or was typed into a shell that did."""
    members: list[_Member] = field(default_factory=list)
    typed: bool = False


def other_endings(
    recorded: Trace, replayed: Trace, then: Spelling, now: Spelling, *, members: bool
) -> Iterator[OtherEnding]:
    """Yield the first thing that ended otherwise in each command that the model asked for."""
    last_request = max((event.seq for event in recorded.of(ModelRequest)), default=0)
    processes = process_tree(replayed) if members else []
    replays = _commands(replayed, processes, now, None)
    # If a shell ends before its background job starts a program, the kernel no longer ties the two.
    strays = _by_words(
        _member(each, now, None) for each in processes if not (each.command or each.call or each.helper)
    )
    for key, commands in _commands(
        recorded, process_tree(recorded) if members else [], then, last_request
    ).items():
        again = chain(replays.get(key, []), repeat(None))
        for old, new in zip(commands, again, strict=False):
            if old.call and (found := _compare(old, old.call, new, strays)):
                yield found


def _compare(
    old: _Command, call: ToolCallEvent, new: _Command | None, strays: _ByWords
) -> OtherEnding | None:
    shown = f"`{old.text[:200]}`"
    member, ending, missing = _other_member(old, new, strays) if new else (None, "", "")
    code = new.code if new else None
    if old.code is not None and old.code != code and {old.code, code} != {0, SIGPIPE}:
        said = f"{shown} {_ended(code) if new else 'did not run'}, and {_ended(old.code)} in the recording"
        return OtherEnding(call.seq, call.tool_use_id, said, code is not None, missing)
    if member:
        said = f"{member.name} in {shown} {ending}, and {_ended(member.code)} in the recording"
        return OtherEnding(call.seq, call.tool_use_id, said, code is not None or old.typed, missing)
    return None


def _other_member(old: _Command, new: _Command, strays: _ByWords) -> tuple[_Member | None, str, str]:
    """The first member that ended otherwise, how it ended, and its name if the program is missing."""
    polling = _words_in(_POLLS.search(old.text))  # how often such a loop goes round is a matter of timing
    unfinished = any(member.code is None for member in new.members)
    # What comes after a program that is still running has had no turn, unless the shell went on without it.
    pending = words_of(old.text) if new.code is None else _words_in(_BACKGROUND.match(old.text))
    theirs = _by_words(new.members)
    codes: dict[str, dict[int | None, None]] = defaultdict(dict)
    for member in new.members:
        codes[member.name][member.code] = None
    for words, runs in _by_words(old.members).items():
        first, again = runs[0], theirs.get(words) or strays.get(words, [])
        polls = first.name in polling
        if again:
            whole = len(runs) == len(again) and not polls
            for ours, live in zip(runs, again, strict=True) if whole else [(runs[-1], again[-1])]:
                if not _ended_alike(ours.code, live.code):
                    return ours, _ended(live.code), ""
        elif others := codes.get(first.name):  # its arguments hold a value that changes
            if not (polls or any(_ended_alike(first.code, code) for code in others)):
                return first, _ended(next(iter(others))), ""
        elif not (polls or old.typed or (unfinished and first.name in pending)):
            certain = new.code == 127 or not _BRANCHES.search(old.text.partition(first.name)[0])
            return first, "did not start", first.name if certain else ""
    return None, "", ""


def _words_in(part: re.Match[str] | None) -> set[str]:
    return words_of(part[0]) if part else set()


def _ended_alike(recorded: int | None, live: int | None) -> bool:
    """A pipe's writer races with its reader, and a background job with the end of the run."""
    if recorded == live or recorded in READER_LEFT or live in READER_LEFT:
        return True
    if recorded is None:
        return not live or live > 128
    return live is None and recorded < 128


def _ended(code: int | None) -> str:
    return "did not finish" if code is None else f"exited with {code}"


def _by_words(members: Iterable[_Member]) -> _ByWords:
    grouped = defaultdict(list)
    for member in members:
        grouped[member.words].append(member)
    return grouped


def _commands(
    trace: Trace, processes: Sequence[TracedProcess], spelling: Spelling, last_request: int | None
) -> dict[str, list[_Command]]:
    """The runs of each command. What a tool call typed into a long-lived shell counts as one command."""
    commands, by_seq = defaultdict(list), {}
    for shell in shell_commands(trace):
        result = shell.result
        code = (result.exit_code or 0) if result and not result.outlived_agent else None
        by_seq[shell.exec.seq] = _Command(shell.text, shell.call, code)
        commands[spelling(shell.text)].append(by_seq[shell.exec.seq])
    for process in processes:
        if not (process.named and (event := process.command.exec if process.command else process.call)):
            continue
        if isinstance(event, ToolCallEvent) and event.seq not in by_seq:
            by_seq[event.seq] = _Command(" ".join(strings(event.input)), event, typed=True)
            commands[event.tool_use_id].append(by_seq[event.seq])
        by_seq[event.seq].members.append(_member(process, spelling, last_request))
    return commands


def _member(process: TracedProcess, spelling: Spelling, last_request: int | None) -> _Member:
    return _Member(name_of(process.argv), spelling(" ".join(process.argv)), _code(process, last_request))


def _code(process: TracedProcess, last_request: int | None) -> int | None:
    """An agent stops its background jobs as it leaves, so what ends after `last_request` ends with it."""
    status = process.exit
    if status is None or status.outlived_agent:
        return None
    if status.signal and last_request is not None and process.exit_seq > last_request:
        return None
    return SIGPIPE if status.code is None else status.code  # an old kernel does not tell which signal
