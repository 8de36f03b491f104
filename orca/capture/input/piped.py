"""Record and replay standard input that is a pipe or a file."""

import asyncio
import os
import stat
from contextlib import AbstractAsyncContextManager, suppress

from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.capture.capture import CaptureContext
from orca.capture.input.agent_process import InputCapture
from orca.record.flow import ModelFlow
from orca.record.recorder import Recorder
from orca.redact.placeholder import PLACEHOLDER
from orca.replay.stored_run import StoredRun
from orca.runtime.terminal import STDIN
from orca.trace.notes import PipedInput

MAX_INPUT = 32 << 20
PATIENCE = 30.0
"""Seconds for which a known agent may wait on an empty pipe. Many CI runners leave one open for ever."""
_SLOW = 5.0
_POLL = 0.02


def is_piped() -> bool:
    """Whether orca's own input is something other than a terminal or /dev/null."""
    try:
        mode = os.fstat(STDIN).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


class PipeRecorder(InputCapture):
    """Passes input on as it comes, but records it at the next request, so that no secret is cut in two."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._held = bytearray()
        self._replies = 0  # how many the model had given when the latest input came

    def running(self) -> AbstractAsyncContextManager[None]:
        """Start the agent on a pipe."""
        return self._agent_running(self._forward)

    async def before_request(self, flow: ModelFlow) -> None:
        """Record the whole lines that the agent has been given."""
        self._flush(self._held.rfind(b"\n") + 1)

    async def _forward(self) -> None:
        total, slow = 0, asyncio.get_running_loop().call_later(_SLOW, self._explain_wait)
        try:
            while data := await (_read() if total else self._read_first()):
                slow.cancel()
                if (total := total + len(data)) > MAX_INPUT:
                    self._held.clear()
                    hint = "put it in a file in the project"
                    raise OrcaError(f"the piped input is over {MAX_INPUT >> 20} MiB", hint)
                await self.recorder.before_input()
                self._held += data
                self._replies = self.recorder.replies
                await self.process.write(data)
            await self.recorder.before_input()
            self._flush(len(self._held))
            _write(self.recorder, b"", self.recorder.replies, end=True)
            self.process.close_stdin()
        finally:
            slow.cancel()
            self._flush(len(self._held))

    def _flush(self, size: int) -> None:
        if size:
            _write(self.recorder, bytes(self._held[:size]), self._replies, end=False)
            del self._held[:size]

    def _explain_wait(self) -> None:
        if not self.recorder.turn:
            message = "the agent's input is a pipe with nothing in it yet; `< /dev/null` closes it"
            self.context.log(Log("info", "stdin.open", message))

    async def _read_first(self) -> bytes:
        """Give up on a pipe that stays empty, if the agent is a known one and has made no request."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE if self.context.adapter.program else None):
                return await _read()
        if self.recorder.turn:
            return await _read()
        message = f"nothing came on the agent's input for {PATIENCE:g} s, so orca closed it"
        self.context.log(Log("warn", "stdin.closed", message, "give a slow command's output as `< FILE`"))
        return b""


class PipePlayer(InputCapture):
    """Gives each part of the input after as many replies as recorded, or, when live, at the end of a turn."""

    def __init__(self, context: CaptureContext, parent: StoredRun) -> None:
        super().__init__(context)
        self._parent = parent

    def running(self) -> AbstractAsyncContextManager[None]:
        """Start the agent on a pipe."""
        return self._agent_running(self._play)

    async def _play(self) -> None:
        trace, secrets, recorder = self._parent.trace, self._parent.secrets, self.recorder
        recorded = given = 0
        for note in trace.of(PipedInput):
            if note.replies > recorded:
                recorded = note.replies
                while (
                    recorder.replies <= given or recorder.asking or recorder.calling
                    if self.context.live
                    else recorder.replies < recorded
                ):
                    await asyncio.sleep(_POLL)
            await recorder.before_input()
            text = trace.payload(note)
            if (change := self.context.new_input) and not note.replies and str(text).strip() == change[0]:
                text = str(text).replace(*change)
            text = PLACEHOLDER.sub(lambda m: secrets.get(m[0], m[0]), text if isinstance(text, str) else "")
            data, given = text.encode("latin-1" if note.binary else "utf-8", "replace"), recorder.replies
            _write(recorder, data, given, end=note.end)
            await self.process.write(data)
            if note.end:
                return self.process.close_stdin()


def _write(recorder: Recorder, data: bytes, replies: int, *, end: bool) -> None:
    note = PipedInput(bytes=len(data), replies=replies, end=end)
    try:
        text = data.decode()
    except UnicodeDecodeError:  # a character for each byte, so that redaction and scrub can still read it
        text, note.binary = data.decode("latin-1"), True
    recorder.write(note, payload=text or None)


async def _read() -> bytes:
    if not stat.S_ISREG(os.fstat(STDIN).st_mode):
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(STDIN, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(STDIN)
    return os.read(STDIN, 1 << 16)
