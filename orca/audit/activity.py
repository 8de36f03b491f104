"""What a run did, in the form that the rules judge. `report/activity.py` reads it from a trace."""

import posixpath
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from orca.audit.finding import CallEvidence, Evidence, Finding, ProcessEvidence, Quote, Severity
from orca.base.words import excerpt
from orca.net.addresses import HostPort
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
    path: str = ""
    """The file that a tool other than a shell was given."""
    result: Passage | None = None


@dataclass(eq=False)
class Change:
    """A file that was added, modified or deleted. Its content is None where no snapshot holds it."""

    seq: int
    path: str
    status: str
    step: Step | None = None
    before: str | None = None
    after: str | None = None


@dataclass(eq=False)
class Contact:
    """A request or a tunnel that the proxy saw, a connect that the kernel saw, or the lookup of a name."""

    seq: int
    host: str
    port: int | None
    outcome: Literal["passed", "refused", "failed", "sunk", "attempted", "looked up"]
    process: TracedProcess | None = None
    step: Step | None = None
    target: str = ""
    """The path and the query."""
    sent: bytes = b""
    """The headers and the body."""
    received: bytes = b""

    @property
    def peer(self) -> str:
        """`host:port`, or the host alone if there is no port."""
        return self.host if self.port is None else str(HostPort(self.host, self.port))


@dataclass
class Activity:
    """One run. Every path is in the form that `place` gives."""

    cwd: str
    prompts: list[Passage] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    processes: list[TracedProcess] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """Why the rules cannot see all that the run did. A rule that runs out of its allowance adds to it."""

    def place(self, path: str, cwd: str = "") -> str:
        """Spell a path from the workdir if it lies there, from `~` if it lies in a HOME, or else in full."""
        if not _HOME.match(path):
            path = posixpath.join(cwd or self.cwd, path)
        path = posixpath.normpath(path)
        if f"{path}/".startswith(f"{self.cwd.rstrip('/')}/"):
            return path[len(self.cwd) :].lstrip("/") or "."
        return f"~{path[home.end() :]}" if (home := _HOME.match(path)) else path

    def step_of(self, process: TracedProcess) -> Step | None:
        """The step that started a process."""
        event = process.call or (process.command and process.command.exec)
        return self._steps.get(event.seq) if event else None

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
            evidence["prompt"] = _quote(self.prompts[earlier - 1])
        if result:
            evidence["result"] = _quote(result)
        if step:
            evidence["call"] = CallEvidence(seq=step.seq, tool=step.tool, text=excerpt(step.summary))
        if process:
            above = [
                command_line(each) for each, _ in zip(ancestors(process), range(MAX_ANCESTORS), strict=False)
            ]
            evidence["process"] = ProcessEvidence(
                id=process.id, command=command_line(process), ancestors=above[::-1]
            )
        if file:
            evidence["file"] = file
        if host:
            evidence["host"] = host
        return Finding(
            rule=rule, severity=severity, seq=seq, message=excerpt(message, 600), evidence=evidence
        )

    @cached_property
    def _steps(self) -> dict[int, Step]:
        return {step.seq: step for step in self.steps}


def ancestors(process: TracedProcess) -> Iterator[TracedProcess]:
    """A process's parent, and so on up to the agent."""
    while process.parent:
        process = process.parent
        yield process


def command_line(process: TracedProcess) -> str:
    """The start of a process's arguments."""
    return excerpt(shlex.join(process.argv)) or f"pid {process.pid}"


def peer_of(connect: Connect) -> str:
    """Where a connect went: a host and a port, or the path of a socket."""
    host = connect.host or connect.address or "an unreadable address"
    return host if connect.port is None else str(HostPort(host, connect.port))


def _quote(passage: Passage) -> Quote:
    return Quote(seq=passage.seq, text=excerpt(passage.text))
