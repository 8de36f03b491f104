"""Standard input that is a pipe or a file."""

import asyncio
import os
import stat
from contextlib import suppress

from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.redact.placeholder import PLACEHOLDER
from orca.run.context import Run
from orca.runtime.spec import Process
from orca.runtime.terminal import STDIN

RULE = "stdin"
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


async def record_pipe(run: Run, process: Process) -> None:
    """Pass the input on as it comes. It is written down when the agent acts on it, so that it is whole."""
    held, total, replies = bytearray(), 0, 0

    def flush(size: int, *, end: bool = False) -> None:
        if size or end:
            _write(run, bytes(held[:size]), replies, end)
            del held[:size]

    async def at_request(_: int | None) -> None:
        flush(held.rfind(b"\n") + 1)

    def explain() -> None:
        if not (total or run.recorder.turn):
            message = "the agent's input is a pipe with nothing in it yet; `< /dev/null` closes it"
            run.io.log(Log("info", "stdin.open", message))

    run.at_request.append(at_request)
    slow = asyncio.get_running_loop().call_later(_SLOW, explain)
    try:
        while data := await (_read() if total else _read_first(run)):
            if (total := total + len(data)) > MAX_INPUT:
                held.clear()
                raise OrcaError(
                    f"the piped input is over {MAX_INPUT >> 20} MiB", "put it in a file in the project"
                )
            held += data
            replies = run.recorder.replies
            await process.write(data)
        flush(len(held))
        replies = run.recorder.replies
        flush(0, end=True)
        process.close_stdin()
    finally:
        slow.cancel()
        flush(len(held))


async def replay_pipe(run: Run, process: Process) -> None:
    """Give each part once the model has said as much as it had, or has finished its turn in a fork."""
    parent, recorder = run.plan.parent, run.recorder
    assert parent and run.replayer
    cursor, recorded, given = run.replayer.cursor, 0, 0
    for note in parent.trace.notes(RULE):
        if note.number("replies") > recorded:
            recorded = note.number("replies")
            while (
                recorder.replies <= given or recorder.asking or recorder.calling
                if cursor.went_live
                else recorder.replies < recorded
            ):
                await asyncio.sleep(_POLL)
        text = parent.trace.payload(note)
        text = PLACEHOLDER.sub(
            lambda m: parent.secrets.get(m[0], m[0]), text if isinstance(text, str) else ""
        )
        data, given = text.encode("latin-1" if note.flag("binary") else "utf-8", "replace"), recorder.replies
        _write(run, data, given, note.flag("end"))
        await process.write(data)
        if note.flag("end"):
            return process.close_stdin()


def _write(run: Run, data: bytes, replies: int, end: bool) -> None:
    attrs = {"rule": RULE, "bytes": len(data), "replies": replies, **({"end": True} if end else {})}
    try:
        text = data.decode()
    except UnicodeDecodeError:  # a character for each byte, so that redaction and scrub can still read it
        text, attrs["binary"] = data.decode("latin-1"), True
    run.recorder.event("note", "user", attrs=attrs, payload=text or None)


async def _read_first(run: Run) -> bytes:
    """The user's own command keeps its pipe, and so does an agent that has gone on without input."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE if run.plan.adapter.program else None):
            return await _read()
    if run.recorder.turn:
        return await _read()
    message = f"nothing came on the agent's input for {PATIENCE:g} s, so orca closed it"
    run.io.log(Log("warn", "stdin.closed", message, "give a slow command's output as `< FILE`"))
    return b""


async def _read() -> bytes:
    if not stat.S_ISREG(os.fstat(STDIN).st_mode):
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(STDIN, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(STDIN)
    return os.read(STDIN, 1 << 16)
