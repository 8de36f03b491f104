"""Record the execs, exits, connects and watched opens that the supervisor sees through the kernel."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import Any

from orca.capture.capture import Capture, CaptureContext
from orca.record.flow import ModelFlow
from orca.trace.jsonio import strings
from orca.trace.notes import ProcessBatch, ProcessTracingMissing, ShellInput
from orca.trace.processes import is_shell, name_of, valid_rows, words_of
from orca.wire.model import ToolCall

BATCH_ROWS = 2000
MAX_SHOWN = 20
"""How many programs of one tool call get a `shell_input` note. The batch has them all."""
_OPTION_WITH_VALUE = re.compile(r"--rcfile|--init-file|[-+]\w*[oO]")

Row = dict[str, Any]


class ProcessCapture(Capture):
    """Writes the rows in batches: before each model request, at `BATCH_ROWS`, and at the end."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._rows: list[Row] = []
        self._input_shells: set[int] = set()
        """The ids of the shells that read their commands from standard input."""
        self._calls: list[tuple[int, set[str]]] = []
        """The seq and words of each tool call in the latest reply that had any."""
        self._shown = Counter[int]()
        self._ended = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Have the agent traced from its start, or note why it is not."""
        context, reason = self.context, None
        if not context.options.shell:
            reason = "it was turned off by --no-shell"
        elif not context.options.sandbox:  # The filter would disable sudo, and break jobs that outlive orca.
            reason = "it was turned off by --no-sandbox"
        elif reason := await context.sandbox.trace_next(self._receive, context.watched_paths):
            self.recorder.warn(f"processes are not traced: {reason}")
        if reason:
            self.recorder.write(ProcessTracingMissing(reason=reason))
        try:
            yield
        finally:
            self._write_batch()
            self._ended = True

    async def before_request(self, flow: ModelFlow) -> None:
        """Write what the last reply's tools did."""
        self._write_batch()

    def after_reply(self, flow: ModelFlow, calls: Sequence[tuple[ToolCall, int]]) -> None:
        """Keep the words of the tool calls, to recognise the programs that they ask a shell for."""
        if calls:
            self._calls = [(seq, words_of("\n".join(strings(call.input)))) for call, seq in calls]

    def _receive(self, rows: list[Row]) -> None:
        if self._ended:
            return
        for row in valid_rows(rows):
            if row["kind"] == "exit" and self.recorder.agent_ended:
                row["outlived_agent"] = True
            self._rows.append(row)
        stop = next((row for row in rows if row.get("kind") == "stop"), None)
        if stop or len(self._rows) >= BATCH_ROWS:
            self._write_batch()
        if stop:
            self.recorder.write(ProcessTracingMissing(reason=str(stop.get("reason"))))
            self.recorder.warn(f"processes are not traced from here on: {stop.get('reason')}")

    def _write_batch(self) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        execs = [row for row in rows if row["kind"] == "exec"]
        for row in execs:
            if row.get("parent") in self._input_shells:
                name = name_of(row["argv"])
                row |= next(({"call": seq} for seq, words in self._calls if name in words), {})
            if _reads_commands(row["argv"]):
                self._input_shells.add(row["id"])
            row["argv"] = self.recorder.redactor.argv(row["argv"])
        kinds = Counter(row["kind"] for row in rows)
        batch = ProcessBatch(
            execs=kinds["exec"], exits=kinds["exit"], connects=kinds["connect"], opens=kinds["open"]
        )
        self.recorder.write(batch, payload=rows)
        self._write_inputs(execs, {row["id"]: row for row in rows if row["kind"] == "exit"})

    def _write_inputs(self, execs: list[Row], exits: dict[int, Row]) -> None:
        """Give the timeline the programs that a long-lived shell ran, since no shim sees those."""
        # By pid, since a program that calls exec ends when the one that replaced it does.
        ends = {row["pid"]: exits[row["id"]] for row in execs if row["id"] in exits}
        for row in (row for row in execs if "call" in row):
            self._shown[row["call"]] += 1
            if self._shown[row["call"]] <= MAX_SHOWN:
                end = ends.get(row["pid"], {})
                note = ShellInput(argv=row["argv"], exit_code=end.get("code"), signal=end.get("signal"))
                self.recorder.write(note, causes=[row["call"]])


def _reads_commands(argv: list[str]) -> bool:
    """Whether a command line starts a shell that has neither `-c` nor a script to run."""
    return is_shell(argv) and all(
        word.startswith(("-", "+")) or _OPTION_WITH_VALUE.fullmatch(before) for before, word in pairwise(argv)
    )
