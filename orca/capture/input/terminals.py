"""An agent on a terminal: the user's own when recording, and one with no window after that."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orca.capture.input.agent_process import alongside, spawn
from orca.capture.input.screen import Screen
from orca.capture.input.terminal_recorder import InputRecorder
from orca.capture.input.transcript import _TextOutput
from orca.capture.input.watch import ScreenWatcher
from orca.run.context import Run
from orca.runtime import terminal
from orca.runtime.spec import Output, Process

# What an agent that is killed cannot undo: mouse, focus and paste reports, key codes, the hidden cursor.
_RESET = b"\x1b[?1000;1002;1003;1004;1006;2004;2026;2031l\x1b[<9u\x1b[>4;0m\x1b[0m\x1b[?25h"
_MAX_ANSWERS = 100  # for an agent that asks its terminal questions, and never reads
_OTHER_SCREEN, _OWN_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


@asynccontextmanager
async def on_users_terminal(run: Run) -> AsyncIterator[Process]:
    """Lend the agent the user's terminal, and record what is typed."""
    size = terminal.size()
    screen, away = Screen(size), False

    def output(_: str, data: bytes) -> None:
        nonlocal away
        run.io.output("stdout", data)
        screen.feed(data)
        there, back = data.rfind(_OTHER_SCREEN), data.rfind(_OWN_SCREEN)
        away = away if there == back else there > back

    process = await _spawn(run, output, size)
    scribe = InputRecorder(process, ScreenWatcher(screen, run.recorder), run.recorder)
    run.at_request.append(scribe.at_request)
    try:
        with terminal.raw_terminal(scribe.input.put_nowait, scribe.resize):
            async with alongside(run, scribe.forward(), scribe.follow()):
                yield process
    finally:
        scribe.flush()
        if run.outcome.exit is None or run.outcome.exit.signal:
            run.io.output("stdout", _OWN_SCREEN * away + _RESET)


@asynccontextmanager
async def on_replayed_terminal(run: Run, size: tuple[int, int]) -> AsyncIterator[Process]:
    """Give the agent a terminal of the recorded size, and type on it what the user typed."""
    from orca.capture.input.terminal_player import InputPlayer

    answers: asyncio.Queue[str] = asyncio.Queue()

    def asked(reply: str) -> None:
        if answers.qsize() < _MAX_ANSWERS:
            answers.put_nowait(reply)

    screen = Screen(size, asked)
    transcript = _TextOutput(screen, run.io.output)
    process = await _spawn(run, lambda _, data: transcript.feed(data), screen.size)
    typist = InputPlayer(run, process, ScreenWatcher(screen, run.recorder), transcript.show)

    async def answer() -> None:
        while True:
            await process.write((await answers.get()).encode())

    try:
        async with alongside(run, typist.type_all(), answer()):
            yield process
    finally:
        transcript.show()


async def _spawn(run: Run, output: Output, size: tuple[int, int]) -> Process:
    run.recorder.note("terminal", rows=size[0], columns=size[1])
    return await spawn(run, output, terminal=size)
