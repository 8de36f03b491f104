"""Infer which tool call changed a file. A trace says only what ran between two snapshots.

A command's text is matched by patterns, and never run.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from orca.report import content
from orca.trace.commands import ShellCommand, shell_commands
from orca.trace.events import FsChange, FsSnapshot, ModelRequest, ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import strings
from orca.trace.reader import Event, Trace

_READERS = "cd|cat|ls|grep|rg|head|tail|wc|pwd|echo|sleep|true|git (?:status|diff|log|show)"
_READING = re.compile(rf"\s*(?:(?:{_READERS})(?:\s[^>`(]*)?)?")
_WRITES_NOTHING = re.compile(r"[0-9&]?>(?:&[0-9]|\s*/dev/null\b)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|<<.*""", re.DOTALL)
_DETACHING = re.compile(r"(?<![&>|])&(?![&>])|\bsetsid\b")
_WORD = re.compile(r"""[^\s'"`;|&<>(),=:\\]+""")
_GLOB = re.compile(r"[*?]|\[.+]")
_MAX_PATTERNS = 100
_MAX_WORD = 200
# Tools that write no file. A subagent's own calls are in the trace, so the call that starts one is here too.
_READING_TOOLS = (
    *("read", "readfile", "readmanyfiles", "view", "viewimage", "glob", "ls", "list", "listdirectory"),
    *("grep", "grepsearch", "searchfilecontent", "webfetch", "websearch", "todowrite", "updateplan"),
    *("agent", "task"),
)
# Tools that touch only the path that they are given. One that moves or runs it reaches further.
_FILE_TOOL = re.compile(r"write|edit|replace|create|read|view|list|search")
_FOREVER = 1 << 53


def only_reads(script: str) -> bool:
    """Whether every command in the script is known to write no file."""
    return all(map(_READING.fullmatch, re.split(r"[;|&\n]", _WRITES_NOTHING.sub("", script))))


def less_reading(script: str) -> str:
    """Remove the pipelines that only read. A `cd` stays, since it says where the others work."""
    pipelines = re.split(r"&&|\|\||[;\n]", script)
    return "\n".join(each for each in pipelines if each.split()[:1] == ["cd"] or not only_reads(each))


def detaches(script: str) -> bool:
    """Whether the script leaves a background process running."""
    bare = _QUOTED.sub("", script)
    return bool(_DETACHING.search(bare)) and not re.search(r"\bwait\b", bare)


class Mentions:
    """The paths that a text names. Globs count only in `script`, since a file's content expands none."""

    def __init__(self, text: str, script: str) -> None:
        self._text = text
        self._words = set(_words(text))
        unquoted = set(_words(_QUOTED.sub(" ", script)))  # `SELECT *` and `2 * 3` expand to nothing
        globs = {word for word in _words(script) if len(word) < _MAX_WORD and _GLOB.search(word)}
        self._patterns = sorted(word for word in globs if word.strip("*?") or word in unquoted)[
            :_MAX_PATTERNS
        ]

    def evidence(self, cwd: str, path: str) -> str:
        """How the text refers to a path, or nothing if it does not."""
        absolute, name = posixpath.join(cwd, path), posixpath.basename(path)
        spelled = path in self._text and (not _WORD.fullmatch(path) or absolute in self._text)
        if spelled or path in self._words or absolute in self._words:
            return "names the path"
        for pattern in self._patterns:
            if any(fnmatchcase(form, pattern) for form in (path, name, absolute)):
                return f"{pattern} matches the path"
        folder = posixpath.dirname(path)
        while folder.strip("/"):
            if folder in self._words or posixpath.join(cwd, folder) in self._words:
                return f"names its folder {folder}"
            folder = posixpath.dirname(folder)
        return ""


def _words(text: str) -> Iterator[str]:
    return map(posixpath.normpath, _WORD.findall(text))


@dataclass
class ToolStep:
    """A tool call and the commands that it ran, or a command that no call asked for."""

    event: Event
    result: Event | None = None
    commands: list[ShellCommand] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        """Whether the tool's result says that it failed."""
        return isinstance(self.result, ToolResultEvent) and self.result.is_error

    @cached_property
    def given(self) -> list[str]:
        """The texts among a call's arguments."""
        return list(strings(self.event.arguments)) if isinstance(self.event, ToolCallEvent) else []

    @cached_property
    def script(self) -> str:
        """The step's shell text: as the shims reported it, or else as the call's arguments give it."""
        seen = "\n".join(command.text for command in self.commands)
        return seen or content.call_field(self.event, content.COMMAND_KEYS)

    @cached_property
    def is_shell(self) -> bool:
        """Whether the step only ran its commands. A call that runs a program may also edit files."""
        if not isinstance(self.event, ToolCallEvent):
            return True
        if content.call_field(self.event, content.COMMAND_KEYS):
            return bool(self.commands) or not content.call_field(self.event, content.PATH_KEYS)
        return bool(self.commands) and self.script.strip() in map(str.strip, self.given)

    @cached_property
    def mentions(self) -> Mentions:
        """The paths that the step's arguments and commands name."""
        return Mentions("\n".join([*self.given, self.script]), self.script)

    @cached_property
    def targets(self) -> Mentions:
        """The paths that the step names, without those that it is known only to have read."""
        script, rest = less_reading(self.script), "" if self.is_shell else "\n".join(self.given)
        for command in self.commands:
            if only_reads(command.text):
                rest = rest.replace(command.text, " ", 1)
        return Mentions(f"{rest}\n{script}", script)


class Window(NamedTuple):
    """A snapshot, the one before it, its changes, and the steps that were under way between the two."""

    before: FsSnapshot | None
    snapshot: FsSnapshot
    changes: list[FsChange]
    steps: list[ToolStep]
    detached: list[ToolStep]
    """Earlier steps that left something running."""


class Suspect(NamedTuple):
    """A step that could have changed a path. `evidence` is empty if it merely ran at the time."""

    step: ToolStep
    evidence: str


def steps_of(trace: Trace) -> list[ToolStep]:
    """Every step, in order."""
    steps = {call.seq: ToolStep(call) for call in trace.of(ToolCallEvent)}
    for result in trace.of(ToolResultEvent):
        if call := trace.cause(result, ToolCallEvent):
            steps[call.seq].result = result
    launched = bool(trace.of(ModelRequest))
    for command in shell_commands(trace):
        if call := command.call or trace.cause(command.exec, ToolCallEvent):
            steps[call.seq].commands.append(command)
        elif command.exec.turn or not launched:  # one from before the first request is the agent itself
            steps[command.exec.seq] = ToolStep(command.exec, command.result, [command])
    return [steps[seq] for seq in sorted(steps)]


def windows(trace: Trace) -> Iterator[Window]:
    waiting = sorted(steps_of(trace), key=_start, reverse=True)
    ours, active = trace.is_ours, list[ToolStep]()
    window, detached = None, list[ToolStep]()
    for event in trace.of(FsSnapshot, FsChange):
        if isinstance(event, FsSnapshot):
            if window:
                yield window
            before = window.snapshot if window else None
            while waiting and _start(waiting[-1]) < event.seq:
                active.append(waiting.pop())
            # OrcaReplay takes its snapshot before a turn's tools have run, so they show a turn late.
            begun, active = active, []
            for step in begun:
                if _overlaps(step, before, event) or (not ours and step.event.turn >= event.turn - 1):
                    active.append(step)
                elif detaches(step.script):
                    detached = [*detached, step]
            window = Window(before, event, [], list(active), detached)
        elif window and isinstance(event, FsChange):
            window.changes.append(event)
    if window:
        yield window


def suspects(trace: Trace, window: Window, *paths: str) -> list[Suspect]:
    """List the steps that could have changed a file, likeliest first. Pass both paths of a rename."""
    if window.snapshot.corrected or window.snapshot.by_user:
        return []

    def among(steps: list[ToolStep]) -> Iterator[Suspect]:
        for step in steps:
            if any(_could_write(trace, step, path) for path in paths):
                evidence = (step.targets.evidence(trace.manifest.cwd, path) for path in paths)
                yield Suspect(step, next(filter(None, evidence), ""))

    found = list(among(window.steps))
    if not any(suspect.evidence for suspect in found):  # or a server would be a suspect in every later edit
        found += among(window.detached)
    return sorted(found, key=lambda suspect: not suspect.evidence)


def summary(trace: Trace, step: ToolStep) -> str:
    """A step in a few words: its command, its pattern or its path."""
    call = step.event
    return content.call_summary(trace, call) if isinstance(call, ToolCallEvent) else step.commands[0].text


def _start(step: ToolStep) -> int:
    return min([step.event.seq, *(command.exec.seq for command in step.commands)])


def _overlaps(step: ToolStep, before: Event | None, snapshot: Event) -> bool:
    since = before.seq if before else -1
    ends = [command.result.seq if command.result else _FOREVER for command in step.commands]
    # A call's result is written after the snapshot that shows its work.
    unanswered = step.result is not None and step.result.seq > snapshot.seq
    return unanswered or max([step.event.seq, *ends]) > since


def _could_write(trace: Trace, step: ToolStep, path: str) -> bool:
    if step.is_shell or not isinstance(step.event, ToolCallEvent):
        return not only_reads(step.script)
    name = re.sub(r"[_-]", "", step.event.name.lower())
    if not only_reads(step.script):
        return True
    if name in _READING_TOOLS:
        return False
    if _FILE_TOOL.search(name) and (target := content.call_field(step.event, content.PATH_KEYS)):
        target = posixpath.normpath(content.relative(trace, target))
        return not step.failed and (target == "." or f"{path}/".startswith(f"{target}/"))
    return True
