"""A run's shell commands, each with its result and the tool call that asked for it."""

from collections import Counter
from dataclasses import dataclass

from orca.trace.events import ShellExec, ShellResult, ToolCallEvent
from orca.trace.jsonio import strings
from orca.trace.reader import Trace


@dataclass(frozen=True)
class ShellCommand:
    """A shell command. `call` is inferred from its text, and is None if the model did not ask for it."""

    text: str
    exec: ShellExec
    result: ShellResult | None
    call: ToolCallEvent | None


def shell_commands(trace: Trace) -> list[ShellCommand]:
    """List the commands in the order in which they started, without the agent's housekeeping."""
    results = {cause: event for event in trace.of(ShellResult) for cause in event.causes}
    calls: dict[int, list[ToolCallEvent]] = {}
    for call in trace.of(ToolCallEvent):
        calls.setdefault(call.turn, []).append(call)
    commands, runs = [], Counter[tuple[int, str]]()
    for event in trace.of(ShellExec):
        if not event.helper and (text := event.script):
            # Side by side with a subagent or in the background, a command starts a few turns late.
            recent = (calls.get(event.turn - back, []) for back in range(4))
            if asking := next(filter(None, (_asker(turn, text, runs) for turn in recent)), None):
                runs[asking.seq, text] += 1
            commands.append(ShellCommand(text, event, results.get(event.seq), asking))
    return commands


def _asker(calls: list[ToolCallEvent], command: str, runs: Counter[tuple[int, str]]) -> ToolCallEvent | None:
    """Find the call that asked for a command. Prefer an exact match, and then the call used least so far."""

    def remoteness(call: ToolCallEvent) -> tuple[bool, int]:
        return command.strip() not in map(str.strip, strings(call.input)), runs[call.seq, command]

    return min((call for call in calls if _asks_for(call, command)), key=remoteness, default=None)


def _asks_for(call: ToolCallEvent, command: str) -> bool:
    # A free-form tool holds its commands inside source code, with quotes and line ends escaped.
    wanted = command.strip()
    escaped = wanted.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return any(wanted in text or escaped in text for text in strings(call.input))
