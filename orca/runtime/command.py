"""Run one of the user's own commands, such as --setup or --verify, inside a sandbox."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from orca.runtime.session import Sandbox

KEPT_OUTPUT = 256 << 10


@dataclass(frozen=True)
class CommandResult:
    """A finished command. `exit_code` is None after a time-out, and `output` is the end of both streams."""

    exit_code: int | None
    output: str
    duration_ms: int

    @property
    def started(self) -> bool:
        """False if the shell could not find or execute the command."""
        return self.exit_code not in (126, 127)


async def run_command(
    sandbox: Sandbox, command: str, cwd: str, timeout: float | None, env: Mapping[str, str] | None = None
) -> CommandResult:
    """Run `command` in a shell. Nothing that it started is left running."""
    output, began, code, cut = bytearray(), time.monotonic(), None, False

    def keep(stream: str, data: bytes) -> None:
        nonlocal cut
        output.extend(data)
        if len(output) > KEPT_OUTPUT:
            del output[:-KEPT_OUTPUT]
            cut = True

    argv = ["/bin/sh", "-c", f"exec 2>&1\n{command}"]
    process = await sandbox.spawn(argv, env={**sandbox.env, **(env or {})}, cwd=cwd, output=keep, shims=False)
    with suppress(TimeoutError):
        code = (await asyncio.wait_for(process.wait(), timeout)).code
    await sandbox.kill_all()
    text = output.decode(errors="replace")
    whole_lines = text.partition("\n")[2] if cut else text  # half of a secret would get past the redactor
    return CommandResult(code, whole_lines, round((time.monotonic() - began) * 1000))
