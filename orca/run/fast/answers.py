"""Under `--fast`, hold each shell of the prefix until it is known whether the trace can answer it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.base.text import printable
from orca.base.words import count
from orca.capture.capture import Capture, CaptureContext
from orca.capture.shells import ShellCapture
from orca.replay.stored_run import StoredRun
from orca.run.fast.safety import Answer, RecordedCommands, Unsafe
from orca.trace.events import ShellExec
from orca.trace.notes import ShellAnswered, ShellEffects, ShellRunAgain


class AnswersCapture(Capture):
    """Releases every held shell: with its recorded output, once its files are restored, or to run."""

    def __init__(self, context: CaptureContext, parent: StoredRun) -> None:
        super().__init__(context)
        self._shadow, self._recorded = parent.shadow, RecordedCommands(parent)
        self._releasing: set[asyncio.Task[None]] = set()
        self._saved_ms: list[int] = []
        self._reasons: list[str] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Have shells held while the agent runs, and then say what came of it."""
        await self.context.sandbox.hold_shells(True)
        try:
            yield
        finally:
            await asyncio.gather(*self._releasing)
            with suppress(OrcaError):
                await self.context.sandbox.hold_shells(False)
            self.context.log(Log("info", "fork.fast", self._summary()))

    def on_report(self, report: dict[str, Any]) -> None:
        """Take up a shell that waits."""
        if report.get("kind") == ShellExec.type and report.get("held"):
            task = asyncio.ensure_future(self._release(report["id"], report["cwd"]))
            self._releasing.add(task)
            task.add_done_callback(self._releasing.discard)

    async def _release(self, call: str, cwd: str) -> None:
        shells, answer = self.context.find(ShellCapture), None
        try:
            if shells and call in shells.open and not self.context.live:
                answer = await self._answer(*shells.open[call], cwd)
            await self.context.sandbox.release_shell(call, answer.output if answer else None)
        except OrcaError as error:
            self.recorder.halt(error)

    async def _answer(self, seq: int, turn: int, command: str, cwd: str) -> Answer | None:
        try:
            if not (answer := self._recorded.take(turn, command, cwd)):
                return None
            present = await self.context.sandbox.names_in(list(answer.folders))
            trees = self._recorded.trees_to_restore(answer, present)
        except Unsafe as reason:
            self._reasons.append(str(reason))
            self.recorder.write(ShellRunAgain(reason=str(reason)), causes=[seq])
            return None
        if trees:
            await asyncio.to_thread(self._shadow.correct, self.context.folder, self._shadow, *trees)
        self._saved_ms.append(answer.duration_ms)
        self.recorder.write(ShellAnswered(source_seq=answer.command.exec.seq), causes=[seq])
        effects = {"files": answer.files, "folders": answer.folders}  # for a fork of this fork
        self.recorder.write(ShellEffects(duration_ms=answer.duration_ms), causes=[seq], payload=effects)
        return answer

    def _summary(self) -> str:
        saved = f"{count(len(self._saved_ms), 'command')} from the trace ({sum(self._saved_ms) / 1000:.0f} s)"
        again = self._reasons and f"; {len(self._reasons)} ran again, the first because {self._reasons[0]}"
        return printable(f"--fast answered {saved}{again or ''}")
