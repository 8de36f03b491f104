"""The host's handle on a program that runs inside the sandbox."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from orca.base.text import printable
from orca.runtime.frames import Frame, Kind, Violation, field
from orca.runtime.spec import Exit, Output
from orca.runtime.streams import Outlet


class RemoteProcess:
    """Implements `spec.Process`. `notify` sends a request about it, and `ask` awaits the answer too."""

    def __init__(
        self, outlet: Outlet, output: Output, notify: Callable[..., None], ask: Callable[..., Awaitable[Any]]
    ) -> None:
        self._outlet, self._output, self._notify, self._ask = outlet, output, notify, ask
        self._writing = asyncio.Lock()
        self._ended = asyncio.Event()
        self._end: Exit | Exception | None = None

    async def write(self, data: bytes) -> None:
        """Send input. It is dropped if the program has ended."""
        async with self._writing:
            await self._outlet.write(data)

    def close_stdin(self) -> None:
        """End the input. On a terminal this types its end-of-file key."""
        self._outlet.send(Kind.EOF)
        self._outlet.close()

    def resize(self, rows: int, columns: int) -> None:
        """Change the size of its terminal."""
        self._notify("resize", rows=rows, columns=columns)

    def signal(self, number: int) -> None:
        """Signal its process group."""
        self._notify("signal", number=number)

    async def hidden_input(self) -> bool:
        """Whether its terminal is reading a line without showing it."""
        return bool(await self._ask("hidden_input"))

    async def wait(self) -> Exit:
        """Wait until the program has exited and its output has been delivered."""
        await self._ended.wait()
        if isinstance(self._end, Exception):
            raise self._end
        assert self._end is not None
        return self._end

    def receive(self, frame: Frame) -> None:
        """Take a frame from inside. Background jobs may write after the program has ended."""
        if frame.kind is Kind.CREDIT:
            self._outlet.grant(frame.payload)
        elif frame.kind in (Kind.STDOUT, Kind.STDERR):
            self._output("stdout" if frame.kind is Kind.STDOUT else "stderr", frame.payload)
        else:
            raise Violation(f"a {frame.kind.name} frame for a program")

    def exited(self, message: dict[str, Any]) -> None:
        """Handle the supervisor's exit event for this program."""
        code = field(message, "code", int)
        if not 0 <= code <= 255 or self._end:
            raise Violation("an exit that cannot be")
        signal, cause = (field(message, name, str, None) for name in ("signal", "cause"))
        self.end(Exit(code, signal and printable(signal[:16]), cause and printable(cause[:1024])))

    def end(self, end: Exit | Exception) -> None:
        """Set the result of `wait`, unless it is already set."""
        self._end = self._end or end
        self._outlet.close()
        self._ended.set()
