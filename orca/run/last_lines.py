"""Why a run failed: the last lines of its check, and of an agent that exited with an error."""

from typing import Literal

from orca.base.text import printable_block
from orca.capture.capture import CaptureContext
from orca.trace.notes import AgentOutput, Verified
from orca.trace.reader import Trace

KEPT_BYTES = 64 << 10
SHOWN_LINES = 12
LONGEST_LINE = 300


class OutputTail:
    """The end of what an agent prints."""

    def __init__(self) -> None:
        self._streams = {"stderr": bytearray(), "stdout": bytearray()}

    def add(self, stream: Literal["stdout", "stderr"], data: bytes) -> None:
        kept = self._streams[stream]
        kept += data
        if len(kept) > KEPT_BYTES:  # cut between lines, since the redactor would not know half a secret
            del kept[: kept.find(b"\n", -KEPT_BYTES) + 1 or len(kept)]

    def record(self, run: CaptureContext) -> None:
        """Write it to the trace, which redacts it, if the agent failed."""
        stream = next((name for name, kept in self._streams.items() if kept.strip()), None)
        if stream and run.exit and run.exit.code:
            text = printable_block(self._streams[stream].decode(errors="replace"))
            run.recorder.write(AgentOutput(stream=stream), payload=text)


def cause_of(run: Trace) -> str:
    """The last lines of the agent if it failed, and of the check if that did, each under a heading."""
    notes = [(f"the agent's {note.stream}", run.payload(note)) for note in run.of(AgentOutput)]
    notes += [("the check's output", run.payload(note)) for note in run.of(Verified) if note.exit_code != 0]
    lines = []
    for heading, text in notes:
        if last := printable_block(str(text or "")).strip().splitlines()[-SHOWN_LINES:]:
            lines += [f"{heading}:", *(f"  {line[:LONGEST_LINE]}" for line in last)]
    return "\n".join(lines)
