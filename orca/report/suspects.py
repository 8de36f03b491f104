"""Which call changed a file? A trace only says what ran between two snapshots, so this is inference."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from orca.report import content
from orca.trace.commands import ShellCommand, shell_commands
from orca.trace.reader import Event, Trace

# Tools that write no file. A subagent's own calls are in the trace, so the call that starts one is here too.
_READING_TOOLS = (
    *("read", "readfile", "readmanyfiles", "view", "viewimage", "glob", "ls", "list", "listdirectory"),
    *("grep", "grepsearch", "searchfilecontent", "webfetch", "websearch", "todowrite", "updateplan"),
    *("agent", "task"),
)
_READING_COMMAND = re.compile(
    r"\s*(?:cat|ls|grep|head|tail|wc|pwd|echo|sleep|git (?:status|diff|log|show))(?:\s[^>`(]*)?"
)
_WORD = re.compile(r"""[^\s'"`;|&<>(),=:\\]+""")
_GLOB = re.compile(r"[*?]|\[.+]")
_MAX_PATTERNS = 100
_FOREVER = 1 << 53


@dataclass
class Step:
    """A tool call and the commands that it ran, or a command that no call asked for."""

    event: Event
    result: Event | None = None
    commands: list[ShellCommand] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        """All that it was given."""
        given = content.strings(content.call_input(self.event)) if self.event.type == "tool.call" else ()
        return "\n".join([*given, *(command.text for command in self.commands)])

    @cached_property
    def words(self) -> set[str]:
        """Those of its words that could be paths, less any leading `./`."""
        return {posixpath.normpath(word) for word in _WORD.findall(self.text)}

    @cached_property
    def patterns(self) -> list[str]:
        """The words of its commands that a shell would expand. In a file's content, a star is just a star."""
        asked = content.call_field(self.event, content.COMMAND_KEYS)
        words = _WORD.findall("\n".join([asked, *(command.text for command in self.commands)]))
        found = {posixpath.normpath(word) for word in words if _GLOB.search(word) and len(word) < 200}
        return sorted(found)[:_MAX_PATTERNS]


class Window(NamedTuple):
    """A snapshot, the one before it, its changes, and the steps that were under way between the two."""

    before: Event | None
    snapshot: Event
    changes: list[Event]
    steps: list[Step]


class Suspect(NamedTuple):
    """A step that could have changed a path. `evidence` is empty if it merely ran at the time."""

    step: Step
    evidence: str


def steps_of(trace: Trace) -> list[Step]:
    """Every step, in order."""
    steps = {call.seq: Step(call) for call in trace.of("tool.call")}
    for result in trace.of("tool.result"):
        if call := content.cause_of(trace, result, "tool.call"):
            steps[call.seq].result = result
    launched = bool(trace.of("model.request"))
    for command in shell_commands(trace):
        if call := command.call or content.cause_of(trace, command.exec, "tool.call"):
            steps[call.seq].commands.append(command)
        elif command.exec.turn or not launched:  # one from before the first request is the agent itself
            steps[command.exec.seq] = Step(command.exec, command.result, [command])
    return [steps[seq] for seq in sorted(steps)]


def windows(trace: Trace) -> Iterator[Window]:
    """One for each snapshot."""
    waiting = sorted(steps_of(trace), key=_start, reverse=True)
    ours, active = "format" in trace.start, list[Step]()
    window = None
    for event in trace.of("fs.snapshot", "fs.change"):
        if event.type == "fs.snapshot":
            if window:
                yield window
            before = window.snapshot if window else None
            while waiting and _start(waiting[-1]) < event.seq:
                active.append(waiting.pop())
            # OrcaReplay takes its snapshot before a turn's tools have run, so they show a turn late.
            active = [
                step
                for step in active
                if _overlaps(step, before, event) or (not ours and step.event.turn >= event.turn - 1)
            ]
            window = Window(before, event, [], list(active))
        elif window:
            window.changes.append(event)
    if window:
        yield window


def suspects(trace: Trace, window: Window, *paths: str) -> list[Suspect]:
    """The steps that could have changed a file, which a rename gives two paths. The likeliest come first."""
    if window.snapshot.flag("corrected"):
        return []
    found = [
        Suspect(step, next(filter(None, (evidence(trace, step, path) for path in paths)), ""))
        for step in window.steps
        if any(_could_write(trace, step, path) for path in paths)
    ]
    return sorted(found, key=lambda suspect: not suspect.evidence)


def summary(trace: Trace, step: Step) -> str:
    """A step in a few words: its command, its pattern or its path."""
    return (
        content.call_summary(trace, step.event) if step.event.type == "tool.call" else step.commands[0].text
    )


def _start(step: Step) -> int:
    return min([step.event.seq, *(command.exec.seq for command in step.commands)])


def _overlaps(step: Step, before: Event | None, snapshot: Event) -> bool:
    since = before.seq if before else -1
    ends = [command.result.seq if command.result else _FOREVER for command in step.commands]
    # A call's result is written after the snapshot that shows its work.
    unanswered = step.result is not None and step.result.seq > snapshot.seq
    return unanswered or max([step.event.seq, *ends]) > since


def _could_write(trace: Trace, step: Step, path: str) -> bool:
    if step.commands:
        parts = (part for command in step.commands for part in re.split(r"&&|\|\||[;|&\n]", command.text))
        return not all(_READING_COMMAND.fullmatch(part) for part in parts)
    if re.sub(r"[_-]", "", step.event.text("name").lower()) in _READING_TOOLS:
        return False
    target = content.call_field(step.event, content.PATH_KEYS)
    if target and not content.call_field(step.event, content.COMMAND_KEYS):
        refused = step.result is not None and step.result.flag("is_error")
        target = posixpath.normpath(content.relative(trace, target))
        return not refused and (target == "." or f"{path}/".startswith(f"{target}/"))
    return True


def evidence(trace: Trace, step: Step, path: str) -> str:
    """How a step refers to a path, or nothing if it does not."""
    absolute, name = posixpath.join(trace.manifest.cwd, path), posixpath.basename(path)
    spelled = path in step.text and (not _WORD.fullmatch(path) or absolute in step.text)
    if spelled or path in step.words or absolute in step.words:
        return "names the path"
    for pattern in step.patterns:
        if any(fnmatchcase(form, pattern) for form in (path, name, absolute)):
            return f"{pattern} matches the path"
    folder = posixpath.dirname(path)
    while folder.strip("/"):
        if folder in step.words or posixpath.join(trace.manifest.cwd, folder) in step.words:
            return f"names its folder {folder}"
        folder = posixpath.dirname(folder)
    return ""
