"""The shims' reports as events. They come from inside, so each field is checked and may be a lie."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orca.record.recorder import Recorder

_COMMAND_FLAG = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")
_RESULT_FIELDS = {
    **dict.fromkeys(("exit_code", "duration_ms", "stdout_bytes", "stderr_bytes"), int),
    **dict.fromkeys(("merged", "truncated"), bool),
    "signal": str,
}


class Shells:
    """The agent's shell calls that have started and not yet ended."""

    def __init__(self, recorder: "Recorder", unwrap: Callable[[str], str | None]) -> None:
        self.started = 0
        self.on_end: Callable[[str], None] = lambda command: None
        self._recorder = recorder
        self._unwrap = unwrap
        self._running: dict[str, tuple[int, int, str | None]] = {}

    @property
    def busy(self) -> bool:
        """Whether a command is running that may write to the workdir."""
        # One that began before the first request is the agent's launcher, and lasts as long as the agent.
        return any(command and turn for _, turn, command in self._running.values())

    def began(self, report: dict[str, Any]) -> None:
        """Write a `shell.exec`."""
        argv, cwd = report.get("argv"), report.get("cwd")
        if not (
            isinstance(argv, list) and all(isinstance(word, str) for word in argv) and isinstance(cwd, str)
        ):
            return
        script = _script(argv)
        command = self._unwrap(script) if script else None
        attrs = {"argv": argv, "cwd": cwd, **({"command": command} if command else {"helper": True})}
        seq = self._recorder.event("shell.exec", "harness", attrs=attrs)
        self._running[str(report.get("id"))] = (seq, self._recorder.turn, command)
        self.started += 1

    def ended(self, report: dict[str, Any]) -> None:
        """Write a `shell.result`."""
        if running := self._running.pop(str(report.get("id")), None):
            seq, _, command = running
            attrs = {
                name: report[name] for name, kind in _RESULT_FIELDS.items() if type(report.get(name)) is kind
            }
            if isinstance(report.get("unseen"), list) and report["unseen"]:
                attrs["unseen"] = [name for name in ("stdout", "stderr") if name in report["unseen"]]
            if self._recorder.agent_ended:
                attrs["outlived_agent"] = True
            output = {
                name: text for name in ("stdout", "stderr") if isinstance(text := report.get(name), str)
            }
            payload = output if any(output.values()) else None
            self._recorder.event(
                "shell.result", "harness", attrs={"signal": None} | attrs, causes=[seq], payload=payload
            )
            if command:
                self.on_end(command)


def _script(argv: list[str]) -> str | None:
    """What follows -c and any other options."""
    flagged = next((index for index, word in enumerate(argv) if _COMMAND_FLAG.fullmatch(word)), len(argv))
    return next((word for word in argv[flagged + 1 :] if not word.startswith("-")), None)
