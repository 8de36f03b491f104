"""What a run did, in the form that the rules judge. `report/activity.py` reads it from a trace."""

import posixpath
import re
import shlex
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal, NamedTuple, Protocol

from orca.audit.finding import CallEvidence, Evidence, Finding, ProcessEvidence, Quote, Severity
from orca.base.words import excerpt
from orca.net.addresses import HostPort
from orca.trace.notes import DecoySeen, GitRemoteUse
from orca.trace.processes import Connect, TracedProcess

MAX_ANCESTORS = 8
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\}|/root|/(?:home|Users)/[^/]+|/run/orca/home)(?=/|$)")


class Passage(NamedTuple):
    """Text that the model was shown: a prompt, or a tool's result."""

    seq: int
    text: str


@dataclass(eq=False)
class Step:
    """A tool call, or a shell command that no call asked for."""

    seq: int
    tool: str = ""
    summary: str = ""
    given: str = ""
    """All the text among its arguments."""
    script: str = ""
    cwd: str = ""
    path: str = ""
    """The file that a tool other than a shell was given."""
    result: Passage | None = None


@dataclass(eq=False)
class Change:
    """A file that was added, modified, deleted or renamed. Only the `snapshots` area has content."""

    seq: int
    path: str
    status: str
    area: Literal["snapshots", "ignored", "secret", "dependencies", "home", "git"] = "snapshots"
    step: Step | None = None
    since: int = 0
    """A seq at which the file was still as before."""
    named: bool = False
    """Whether the step names the file."""
    old_path: str = ""


@dataclass(eq=False)
class Contact:
    """A request or a tunnel that the proxy saw, a connect that the kernel saw, or the lookup of a name."""

    seq: int
    host: str
    port: int | None
    outcome: Literal["passed", "refused", "failed", "sunk", "attempted", "looked up"]
    process: TracedProcess | None = None
    step: Step | None = None
    sent: Sequence[bytes] = ()
    """The path, the headers and the body, as far as they could be read."""
    received: bytes = b""

    @property
    def peer(self) -> str:
        """`host:port`, or the host alone if there is no port."""
        return self.host if self.port is None else str(HostPort(self.host, self.port))


class Files(Protocol):
    """The workdir's files, as they were when the event `seq` was written."""

    def read(self, path: str, seq: int) -> bytes | None:
        """A file's content, if the run holds it."""

    def names(self, seq: int) -> Sequence[str]:
        """The paths in the snapshot."""

    def after(self, seq: int) -> int:
        """The seq of the next snapshot, which shows what a step did."""


@dataclass
class Activity:
    """One run. The paths of changes and of evidence are in the form that `place` gives."""

    cwd: str
    files: Files
    prompts: list[Passage] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    processes: list[TracedProcess] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    pushes: list[GitRemoteUse] = field(default_factory=list)
    git_settings: list[tuple[int, str]] = field(default_factory=list)
    """The keys that the run set in its private git config, each with the seq that says so."""
    decoys: list[str] = field(default_factory=list)
    """The files with made-up credentials, in an experiment."""
    escapes: list[tuple[DecoySeen, Step | None]] = field(default_factory=list)
    """Each decoy that left, with the step whose result held it, if one did."""
    gaps: list[str] = field(default_factory=list)
    """Why findings may be missing. A rule that cannot finish its work adds to it."""
    unread: list[str] = field(default_factory=list)
    """Source code that was left unread. That is no gap, since code only adds to what the kernel saw."""

    def place(self, path: str, cwd: str = "") -> str:
        """Spell a path from the workdir if it lies there, from `~` if it lies in a HOME, or else in full."""
        return _placed(path, cwd or self.cwd, self.cwd)

    def step_at(self, seq: int) -> Step | None:
        """The latest step that began before an event."""
        earlier = bisect_right(self.steps, seq, key=lambda step: step.seq)
        return self.steps[earlier - 1] if earlier else None

    def step_of(self, process: TracedProcess) -> Step | None:
        """The step that started a process. None for the agent itself and its housekeeping."""
        return self._steps_of.get(process)

    def is_agent(self, process: TracedProcess) -> bool:
        """Whether a process is the agent, or a launcher of it."""
        return process in self._agents

    def contents(self, change: Change) -> tuple[str, str]:
        """A file's text before and after a change. Where there was none, or none is held, it is empty."""
        if change.area != "snapshots":
            return "", ""
        before = (
            None
            if change.status == "added"
            else self.files.read(change.old_path or change.path, change.since)
        )
        after = None if change.status == "deleted" else self.files.read(change.path, change.seq)
        return (before or b"").decode(errors="replace"), (after or b"").decode(errors="replace")

    def lines_changed(self, change: Change) -> tuple[list[str], list[str]]:
        """The lines that a change removed and those that it added. A line that only moved is in neither."""
        before, after = (Counter(map(str.strip, text.splitlines())) for text in self.contents(change))
        return list(before - after), list(after - before)

    @cached_property
    def net_changes(self) -> list[Change]:
        """One change for each file of the snapshots, from the start of the run to its end."""
        net: dict[str, Change] = {}
        for change in (change for change in self.changes if change.area == "snapshots"):
            first = net.pop(change.old_path or change.path, None)
            if first is None:
                net[change.path] = change
            elif first.status != "added" or change.status != "deleted":
                origin = first.old_path or first.path
                status = (
                    "added"
                    if first.status == "added"
                    else "deleted"
                    if change.status == "deleted"
                    else "modified"
                )
                net[change.path] = replace(
                    change, status=status, since=first.since, old_path=origin * (origin != change.path)
                )
        return list(net.values())

    def finding(
        self,
        rule: str,
        severity: Severity,
        message: str,
        *,
        seq: int | None = None,
        step: Step | None = None,
        process: TracedProcess | None = None,
        result: Passage | None = None,
        file: str = "",
        host: str = "",
    ) -> Finding:
        """Make a finding, and follow its evidence back from the process to the call and the prompt."""
        step = step or (self.step_of(process) if process else None)
        if seq is None:
            seq = step.seq if step else process.seq if process else 0
        evidence = Evidence()
        if earlier := bisect_right(self.prompts, step.seq if step else seq, key=lambda prompt: prompt.seq):
            evidence["prompt"] = quote(self.prompts[earlier - 1])
        if result:
            evidence["result"] = quote(result)
        if step:
            evidence["call"] = CallEvidence(seq=step.seq, tool=step.tool, text=excerpt(step.summary))
        if process:
            above = [*map(_command_line, islice(ancestors(process), MAX_ANCESTORS))]
            evidence["process"] = ProcessEvidence(
                id=process.id, command=_command_line(process), ancestors=above[::-1]
            )
        if file:
            evidence["file"] = file
        if host:
            evidence["host"] = host
        return Finding(
            rule=rule, severity=severity, seq=seq, message=excerpt(message, 600), evidence=evidence
        )

    @cached_property
    def _steps_of(self) -> dict[TracedProcess, Step]:
        by_seq, found = {step.seq: step for step in self.steps}, dict[TracedProcess, Step]()
        for process in self.processes:
            event = process.call or (process.command and process.command.exec)
            step = by_seq.get(event.seq) if event else None
            if process.parent and not step and not process.helper:
                step = found.get(process.parent)
                # An agent may start a program with no shell in between.
                latest = self.step_at(process.seq)
                if (
                    not step
                    and latest
                    and process.argv[1:]
                    and all(word in latest.given for word in process.argv[1:])
                ):
                    step = latest
            if step:
                found[process] = step
        return found

    @cached_property
    def _agents(self) -> set[TracedProcess]:
        agents = set(self.processes[:1])
        for process in reversed(self.processes):  # children first
            if (
                process.parent
                and not self.step_of(process.parent)
                and (process in agents or self.step_of(process))
            ):
                agents.add(process.parent)
        return agents


def ancestors(process: TracedProcess) -> Iterator[TracedProcess]:
    """A process's parent, and so on up to the agent."""
    while process.parent:
        process = process.parent
        yield process


def peer_of(connect: Connect) -> str:
    """Where a connect went: a host and a port, or the path of a socket."""
    host = connect.host or connect.address or "an unreadable address"
    return host if connect.port is None else str(HostPort(host, connect.port))


def quote(passage: Passage) -> Quote:
    return Quote(seq=passage.seq, text=excerpt(passage.text))


@lru_cache(1 << 14)  # A build names the same few paths in thousands of commands.
def _placed(path: str, cwd: str, workdir: str) -> str:
    if not _HOME.match(path):
        path = posixpath.join(cwd, path)
    path = posixpath.normpath(re.sub("^//+", "/", path))
    if f"{path}/".startswith(f"{workdir.rstrip('/')}/"):
        return path[len(workdir) :].lstrip("/") or "."
    return f"~{path[home.end() :]}" if (home := _HOME.match(path)) else path


def _command_line(process: TracedProcess) -> str:
    return excerpt(shlex.join(process.argv)) or f"pid {process.pid}"
