"""Record the shell commands that the shims in the sandbox report."""

import re
from typing import Any

from orca.capture.capture import Capture, CaptureContext
from orca.trace.events import ShellExec, ShellResult

_HANDS_OVER = 'echo 1000 > /proc/self/oom_score_adj 2>/dev/null; exec "$0" "$@"'
"""OpenClaw's script that starts the real shell, whose command line follows it."""
_COMMAND_FLAG = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")
_STREAMS = ("stdout", "stderr")
_RESULT_FIELDS = {
    **dict.fromkeys(("exit_code", "duration_ms", "stdout_bytes", "stderr_bytes"), int),
    **dict.fromkeys(("merged", "truncated"), bool),
    "signal": str,
}


class ShellCapture(Capture):
    """Writes a `shell.exec` when a shell starts, and a `shell.result` when it ends."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self.open: dict[str, tuple[int, int, str]] = {}
        """The seq, turn and command of each shell that has not ended, by the id in its reports."""

    def on_report(self, report: dict[str, Any]) -> None:
        """Write the event that a shim's report stands for."""
        if report.get("kind") == ShellExec.type:
            self._began(report)
        elif report.get("kind") == ShellResult.type and (shell := self.open.pop(str(report.get("id")), None)):
            self._ended(report, shell[0], shell[2])

    def _began(self, report: dict[str, Any]) -> None:
        argv, cwd = report.get("argv"), report.get("cwd")
        if isinstance(argv, list) and all(isinstance(word, str) for word in argv) and isinstance(cwd, str):
            script = _script(argv)
            command = (script and self.context.adapter.unwrap(script)) or ""
            event = ShellExec(argv=argv, cwd=cwd, command=command, helper=not command)
            if type(process := report.get("process")) is int:
                event.process = process
            seq = self.recorder.write(event)
            self.open[str(report.get("id"))] = (seq, self.recorder.turn, command)

    def _ended(self, report: dict[str, Any], exec_seq: int, command: str) -> None:
        fields = {
            name: report[name] for name, kind in _RESULT_FIELDS.items() if type(report.get(name)) is kind
        }
        if isinstance(report.get("unseen"), list) and report["unseen"]:
            fields["unseen"] = [name for name in _STREAMS if name in report["unseen"]]
        event = ShellResult(
            signal=fields.pop("signal", None), **fields, outlived_agent=self.recorder.agent_ended
        )
        output = {name: text for name in _STREAMS if isinstance(text := report.get(name), str)}
        self.recorder.write(event, causes=[exec_seq], payload=output if any(output.values()) else None)
        if command and self.context.replayer:
            self.context.replayer.shell_ended(command)


def is_command_running(context: CaptureContext) -> bool:
    """Whether a command of the model's is running, and so may be writing to the workdir."""
    shells = context.find(ShellCapture)
    # One that began before the first request is the agent's launcher, and lasts as long as the agent.
    return shells is not None and any(command and turn for _, turn, command in shells.open.values())


def _script(argv: list[str]) -> str | None:
    """The script of `sh -c`: the first word after -c that is not an option."""
    flagged = next((index for index, word in enumerate(argv) if _COMMAND_FLAG.fullmatch(word)), len(argv))
    script = next((word for word in argv[flagged + 1 :] if not word.startswith("-")), None)
    return _script(argv[argv.index(script) + 1 :]) or script if script == _HANDS_OVER else script
