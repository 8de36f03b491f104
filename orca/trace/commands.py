"""A run's shell commands, each with its result and the tool call that asked for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orca.trace.reader import Event, Trace


@dataclass(frozen=True)
class ShellCommand:
    """`call` is inferred, from the command's text, and is None if the model did not ask for it."""

    text: str
    exec: Event
    result: Event | None
    call: Event | None


def shell_commands(trace: Trace) -> list[ShellCommand]:
    """The commands in the order in which they started, less the agent's own housekeeping."""
    results = {cause: event for event in trace.of("shell.result") for cause in event.causes}
    calls: dict[int, list[Event]] = {}
    for call in trace.of("tool.call"):
        calls.setdefault(call.turn, []).append(call)
    commands = []
    for event in trace.of("shell.exec"):
        if not event.attrs.get("helper") and (text := command_text(event)):
            # Side by side with a subagent or in the background, a command starts a few turns late.
            recent = (call for back in range(4) for call in calls.get(event.turn - back, ()))
            asking = next((call for call in recent if _asks_for(call, text)), None)
            commands.append(ShellCommand(text, event, results.get(event.seq), asking))
    return commands


def command_text(event: Event) -> str:
    """The command of a `shell.exec`, without the agent's wrapper where the recorder knew it."""
    argv = event.attrs.get("argv")
    words = [str(word) for word in argv] if isinstance(argv, list) else []
    return event.text("command") or (words[2] if len(words) > 2 and words[1] == "-c" else " ".join(words))


def _asks_for(call: Event, command: str) -> bool:
    # A free-form tool holds its commands inside source code, with quotes and line ends escaped.
    wanted = command.strip()
    escaped = wanted.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return any(wanted in text or escaped in text for text in _strings(call.attrs.get("input")))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
