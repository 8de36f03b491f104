"""A run's process tree as rows, and the part of it that is worth a reader's time."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from orca.audit.activity import peer_of
from orca.audit.finding import Finding
from orca.base.words import excerpt, joined, some
from orca.trace.processes import TracedProcess

MAX_INDENT = 16


class ProcessRow(TypedDict):
    """A process. `call` is the seq of the tool call that led to it. `opens` holds watched files only."""

    id: int
    parent: int | None
    seq: int
    call: int | None
    program: str
    command: str
    exitCode: int | None
    connects: list[str]
    opens: list[str]


class Branch(NamedTuple):
    """A line of the tree. `worst` is the severity of the worst finding about the process, if it has any."""

    depth: int
    seq: int
    command: str
    facts: str
    worst: str


def process_rows(processes: Iterable[TracedProcess]) -> list[ProcessRow]:
    """List the processes so that each is followed by its descendants."""
    rows, waiting = [], [process for process in processes if process.parent is None][::-1]
    while waiting:
        process = waiting.pop()
        waiting += reversed(process.children)
        shell = process.command if process.command and process.command.exec.process == process.id else None
        row = ProcessRow(
            id=process.id,
            parent=process.parent.id if process.parent else None,
            seq=process.seq,
            call=process.call.seq if process.call else None,
            program=process.program,
            command=f"$ {shell.text}" if shell else shlex.join(process.argv),
            exitCode=process.exit.code if process.exit else None,
            connects=list(dict.fromkeys(map(peer_of, process.connects))),
            opens=list(dict.fromkeys(each.path for each in process.opens)),
        )
        rows.append(row)
    return rows


def outline(rows: Sequence[ProcessRow], findings: Sequence[Finding], limit: int) -> list[Branch]:
    """Pick about `limit` lines: the processes of findings, and then the shallowest of the tool calls."""
    by_id, depths = {row["id"]: row for row in rows}, dict[int | None, int]()
    for row in rows:
        depths[row["id"]] = depths.get(row["parent"], -1) + 1
    worst: dict[int, str] = {}
    for finding in findings:
        if "process" in finding["evidence"] and "accepted" not in finding:
            worst.setdefault(finding["evidence"]["process"]["id"], finding["severity"])
    called = [row for row in rows if row["call"] is not None]  # The others are the agent's housekeeping.
    rest = sorted(called or rows, key=lambda row: depths[row["id"]])
    shown: set[int] = set()
    for number in (*worst, *(row["id"] for row in rest)):
        wanted: int | None = number
        if len(shown) >= limit:
            break
        while wanted in by_id and wanted not in shown:
            shown.add(wanted)
            wanted = by_id[wanted]["parent"]
    return [
        Branch(
            depth=min(depths[row["id"]], MAX_INDENT),
            seq=row["call"] or row["seq"],
            command=excerpt(row["command"]) or "(a process whose arguments are not known)",
            facts=_facts(row),
            worst=worst.get(row["id"], ""),
        )
        for row in rows
        if row["id"] in shown
    ]


def _facts(row: ProcessRow) -> str:
    return joined(
        f"opened {some(row['opens'])}" if row["opens"] else "",
        f"connected to {some(row['connects'])}" if row["connects"] else "",
        f"exit {row['exitCode']}" if row["exitCode"] else "",
    )
