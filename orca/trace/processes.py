"""A run's processes as the kernel saw them, each with its shell command, tool call and exit status."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import NamedTuple

from orca.trace.commands import ShellCommand, shell_commands
from orca.trace.events import ShellExec, ToolCallEvent
from orca.trace.jsonio import Json
from orca.trace.notes import ProcessBatch, ProcessTracingMissing
from orca.trace.reader import Trace

SIGPIPE = 141
READER_LEFT = (SIGPIPE, 120)
"""The exit codes of a pipe's writer whose reader has left. Python gives 120 if it cannot flush its output."""
_SHELLS = frozenset({"sh", "ash", "dash", "bash", "ksh", "zsh", "fish"})
_WORD = re.compile(r"(?:\\[nt])?([\w.+@\[-]+)")  # A tool's input may be source code, with escaped line ends.
_MAYBE_INT, _MAYBE_STR, _MAYBE_BOOL = (int, NoneType), (str, NoneType), (bool, NoneType)
_ROWS: dict[str, dict[str, tuple[type, ...]]] = {
    "exec": {
        **dict.fromkeys(("id", "pid"), (int,)),
        **dict.fromkeys(("parent", "call"), _MAYBE_INT),
        **dict.fromkeys(("program", "cwd"), (str,)),
        "argv": (list,),
        "cut": _MAYBE_BOOL,
    },
    "exit": {"id": (int,), "code": _MAYBE_INT, "signal": _MAYBE_STR, "outlived_agent": _MAYBE_BOOL},
    "connect": {"id": _MAYBE_INT, "pid": (int,), "address": (str,), "port": _MAYBE_INT, "host": _MAYBE_STR},
    "open": {"id": _MAYBE_INT, "pid": (int,), "path": (str,)},
}


class ExitStatus(NamedTuple):
    """How a process ended. Before Linux 6.15, a death by signal has no code, and the signal is `unknown`."""

    code: int | None
    """128 + n after signal n."""
    signal: str | None = None
    outlived_agent: bool = False


class Connect(NamedTuple):
    """An attempt to connect. `address` is an IP address, a unix socket's path, or empty if unreadable."""

    address: str
    port: int | None
    host: str | None
    """The name that was looked up to get this address, if one was."""
    seq: int


class Open(NamedTuple):
    """An attempt to open a watched file. An empty `path` means that the process's opens were unreadable."""

    path: str
    pid: int
    seq: int


@dataclass(eq=False)
class TracedProcess:
    """One exec. A fork that never calls exec counts as part of the program that made it."""

    id: int
    pid: int
    seq: int
    """The note that holds it."""
    program: str = ""
    """The file that was run, with links resolved. Empty if the caller's memory was unreadable."""
    argv: list[str] = field(default_factory=list)
    cwd: str = ""
    cut: bool = False
    """Whether words are missing from the end of `argv`."""
    parent: "TracedProcess | None" = field(default=None, repr=False)
    children: list["TracedProcess"] = field(default_factory=list, repr=False)
    exit: ExitStatus | None = None
    """None if its end was not seen. A program that called exec has the status of the one that replaced it."""
    exit_seq: int = -1
    """The note that holds its end."""
    command: ShellCommand | None = None
    call: ToolCallEvent | None = None
    named: bool = False
    """Whether a shell started it and its command names it, as for each member of a pipeline or list."""
    helper: bool = False
    """Whether it is part of a shell that the agent ran for its own housekeeping."""
    connects: list[Connect] = field(default_factory=list)
    opens: list[Open] = field(default_factory=list)


def process_tree(trace: Trace) -> list[TracedProcess]:
    """List every process in the order of its start, so parents come first. Check `tracing_gap` as well."""
    shells = {event.process: event for event in trace.of(ShellExec)}
    commands = {command.exec.seq: command for command in shell_commands(trace)}
    words = {seq: words_of(command.text) for seq, command in commands.items()}
    processes: dict[int, TracedProcess] = {}
    for batch in trace.of(ProcessBatch):
        for row in valid_rows(trace.payload(batch)):
            if row["kind"] != "exec":
                _add_action(processes, row, batch.seq)
            elif row["id"] not in processes:
                process = processes[row["id"]] = _new_process(
                    row, processes.get(row.get("parent", 0)), batch.seq
                )
                if shell := shells.get(process.id):
                    process.command, process.helper = commands.get(shell.seq), shell.helper
                    process.call = process.command.call if process.command else None
                elif isinstance(call := trace.event(row.get("call") or -1), ToolCallEvent):
                    process.command, process.helper, process.call, process.named = None, False, call, True
                elif process.command and process.parent and is_shell(process.parent.argv):
                    process.named = name_of(process.argv) in words[process.command.exec.seq]
    for process in reversed(processes.values()):
        if (parent := process.parent) and parent.pid == process.pid and parent.exit is None:
            parent.exit, parent.exit_seq = process.exit, process.exit_seq
    return list(processes.values())


def tracing_gap(trace: Trace) -> str | None:
    """Why `process_tree` may lack processes, or None if the whole run was traced."""
    if missing := trace.of(ProcessTracingMissing):
        return missing[0].reason or "no reason is given"
    return None if trace.of(ProcessBatch) else "the trace has no record of processes"


def valid_rows(rows: Json) -> Iterator[dict[str, Json]]:
    """The well-formed rows of a batch."""
    for row in rows if isinstance(rows, list) else ():
        shape = _ROWS.get(str(row.get("kind"))) if isinstance(row, dict) else None
        typed = shape and all(type(row.get(key)) in types for key, types in shape.items())
        if typed and (row["kind"] != "exec" or all(isinstance(word, str) for word in row["argv"])):
            yield row


def name_of(argv: Sequence[str]) -> str:
    """The name by which a program was called, without its folder or the dash of a login shell."""
    return posixpath.basename(argv[0]).removeprefix("-") if argv else ""


def is_shell(argv: Sequence[str]) -> bool:
    """Whether a command line starts a shell."""
    return name_of(argv) in _SHELLS


def words_of(text: str) -> set[str]:
    """The words of a command that could be a program's name."""
    return set(_WORD.findall(text))


def _new_process(row: dict[str, Json], parent: TracedProcess | None, seq: int) -> TracedProcess:
    process = TracedProcess(
        row["id"], row["pid"], seq, row["program"], row["argv"], row["cwd"], bool(row.get("cut")), parent
    )
    if parent:
        parent.children.append(process)
        process.command, process.call, process.helper = parent.command, parent.call, parent.helper
    return process


def _add_action(processes: dict[int, TracedProcess], row: dict[str, Json], seq: int) -> None:
    # An orphan that never called exec has no id. It gets an entry of its own, so that its acts are not lost.
    number = row["id"] if row.get("id") is not None else -row["pid"]
    if number not in processes and row["kind"] == "exit":
        return
    if number not in processes:
        processes[number] = TracedProcess(number, row["pid"], seq)
    process = processes[number]
    if row["kind"] == "exit":
        process.exit = ExitStatus(row.get("code"), row.get("signal"), bool(row.get("outlived_agent")))
        process.exit_seq = seq
    elif row["kind"] == "connect":
        process.connects.append(Connect(row["address"], row.get("port"), row.get("host"), seq))
    else:
        process.opens.append(Open(row["path"], row["pid"], seq))
