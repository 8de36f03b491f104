"""Run the agent on an emulated terminal, and type on it what the user typed in the recording.

A step is due once the model has given as many replies as it had then, and the screen shows what it
showed. Time counts only while nothing inside can run, so a slow or loaded machine just takes longer.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from orca.base.log import Log, OnOutput
from orca.base.text import Sanitizer, printable_block
from orca.capture.capture import CaptureContext
from orca.capture.input.agent_process import InputCapture
from orca.capture.input.entries import Cue, InputEntry, InputStep, read_entries, write_entry
from orca.capture.input.keystrokes import CTRL_C, CTRL_D, CTRL_Z, ENTER, ESCAPE, PASTE_END, PASTE_START
from orca.capture.input.screen import TICK, Screen, ScreenWatcher
from orca.capture.shells import is_command_running
from orca.record.flow import Halt, ModelFlow
from orca.redact.placeholder import PLACEHOLDER
from orca.replay.cursor import Cursor
from orca.replay.stored_run import StoredRun
from orca.trace.events import ErrorEvent, ToolResultEvent
from orca.trace.notes import ShellEffects, TerminalSize
from orca.trace.reader import Trace

# The times below are seconds in which the agent is idle, as `TerminalPlayer._rest` counts them.
SETTLED = 0.25
"""The wait once the screen matches. Agents take an Enter that comes any sooner for part of a paste."""
UNSURE = 1.0
"""Added to the agent's recorded pause if the screen does not match, since agents vary their wording."""
TURN_OVER = 1.5
UNKNOWN_QUESTION = 10.0
PATIENCE = 20.0
"""Added to twice the slowest recorded tool. After that long the player gives up."""
LONGEST = 600.0
BUSY_WEIGHT = 0.05
"""How much a busy second counts. At zero, one spinning background job would stall the replay."""
BURST = 40
"""Characters sent at once. Agents take many more for a paste."""
_MAX_REPORTS = 100  # for an agent that asks its terminal questions, and never reads the replies
_MOVES_CURSOR = re.compile(rb"\x1b\[(?:\?1049h|[\d;]*[HA])")


class TerminalPlayer(InputCapture):
    """Types the recorded entries. Once a fork is live, each prompt waits for the agent's turn to end."""

    def __init__(
        self, context: CaptureContext, parent: StoredRun, watcher: ScreenWatcher | None = None
    ) -> None:
        """`watcher` is given if the agent is on the user's terminal, whose size is not ours to change."""
        super().__init__(context)
        self._reports: asyncio.Queue[str] = asyncio.Queue()
        self._emulated = watcher is None
        if watcher is None:
            size = parent.trace.of(TerminalSize)[0]
            screen = Screen((size.rows or 24, size.columns or 80), self._queue_report)
            watcher = ScreenWatcher(screen, self.recorder)
        self._watcher, self._screen = watcher, watcher.screen
        self._output = _TextOutput(self._screen, context.output)
        self._secrets = parent.secrets
        self._entries = read_entries(parent.trace)
        if context.new_input:
            old, new = context.new_input
            index = [entry.typed_text.strip() for entry in self._entries].index(old)
            self._entries[index] = self._entries[index].saying(new)
        self._answers = [entry for entry in self._entries if entry.kind == "answer"]
        self._patience = min(PATIENCE + 2 * _slowest_tool(parent.trace), LONGEST)
        self._answered = 0
        self._approved: object = None  # the agent's state when orca last approved an action
        self._next = self._entries[0].steps[0].cue if self._entries else None
        self._moved_on = asyncio.Event()
        self._seen: tuple[object, ...] = ()
        self._text = ""
        self._quiet = 0.0  # seconds of rest since the screen's hashes changed
        self._still = 0.0  # and since its letters or digits did: a working agent counts the seconds
        self._least = SETTLED

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the agent on a terminal of the recorded size."""
        jobs, size = (self._type_all, self._send_reports), self._screen.size
        async with self._agent_running(*jobs, output=self._output.feed, terminal=size):
            try:
                yield
            finally:
                self._output.show()

    def _queue_report(self, report: str) -> None:
        if self._reports.qsize() < _MAX_REPORTS:
            self._reports.put_nowait(report)

    async def _send_reports(self) -> None:
        """Send the terminal's replies to the agent's questions, such as where the cursor is."""
        while True:
            await self.process.write((await self._reports.get()).encode())

    async def _type_all(self) -> None:
        """Type every entry, and see that the agent ends."""
        together = False  # keys that follow one another, like Ctrl-C twice, are not parted
        for entry in self._entries:
            await self._until_due(entry.steps[0].cue)
            if self.context.live and not together:
                await self._until_turn_is_over()
            if not (self.context.live and entry.kind == "answer"):
                await self._enter(entry)
                together = entry.kind == "keys" and entry.steps[-1].keys != ENTER
        self._expect(None)
        if self._entries:
            await self._until_gone(self._entries[-1].steps[-1].keys)

    async def play_prefix(self, entries: int, cursor: Cursor, mid_turn: bool) -> None:
        """Type the first `entries`, and return once the agent has had its replies and waits for the user."""
        for entry in self._entries[:entries]:
            await self._until_due(entry.steps[0].cue)
            await self._enter(entry)
        self._expect(None)
        while True:
            await self._rest()
            if cursor.due and self._still > self._patience:
                await self._give_up("the agent waits for input where the recording has it ask the model")
            if cursor.due or self.recorder.asking:
                continue
            ended = not self.recorder.calling and (cursor.went_live or not mid_turn)
            if ended and self._quiet >= SETTLED:
                return
            if self._still > 2 * TURN_OVER and not is_command_running(self.context):
                return  # The user interrupted a tool here, or the agent asks a question.

    async def _enter(self, entry: InputEntry) -> None:
        self._answered += entry.kind == "answer"
        if entry.kind == "hidden":
            self.recorder.warn("hidden input was not recorded, so the agent gets a stand-in for it")
        await self.recorder.before_input()
        await self._type(entry)

    async def _type(self, entry: InputEntry) -> None:
        self._output.show()
        typed: list[InputStep] = []
        for step in entry.steps:
            if typed:
                await self._until_due(step.cue)
            typed.append(replace(step, cue=self._watcher.cue()))
            if len(typed) == len(entry.steps):
                write_entry(self.recorder, InputEntry(entry.kind, typed))
            await self._press(step)

    async def _press(self, step: InputStep) -> None:
        keys = PLACEHOLDER.sub(lambda found: self._secrets.get(found[0], found[0]), step.keys)
        if step.kind == "paste":
            keys = PASTE_START + keys.replace("\n", ENTER) + PASTE_END
        elif step.kind == "text" and "\n" in keys:
            keys = keys.replace("\n", ENTER)
        elif step.kind == "text":
            burst = 1  # a first `/` or `!` changes the agent's mode
            while len(keys) > burst:
                await self._send(keys[:burst])
                keys, burst = keys[burst:], BURST
                while self._quiet < 2 * TICK:
                    await self._rest()
        await self._send(keys)
        self._least = SETTLED if step.kind != "key" or keys in (ESCAPE, ENTER) else TICK
        if keys == CTRL_Z:
            self._resume_soon()

    async def _send(self, keys: str) -> None:
        await self.process.write(keys.encode(errors="replace"))
        self._watcher.restart()
        self._quiet = self._still = 0

    async def _rest(self) -> None:
        """Wait one tick, and count it as idle time if nothing happened in it."""
        await asyncio.sleep(TICK)
        rest = TICK * (BUSY_WEIGHT if await self.context.sandbox.is_busy() else 1)
        self._watcher.update()
        seen = (self._watcher.hashes, self.recorder.replies, self.recorder.asking)
        text = "".join(filter(str.isalnum, "".join(self._screen.lines())))
        self._quiet = self._quiet + rest if seen == self._seen else 0
        self._still = (
            self._still + rest if self._quiet and text == self._text and not self.recorder.asking else 0
        )
        self._seen, self._text = seen, text

    # Following the recording

    async def _until_due(self, cue: Cue) -> None:
        self._expect(cue)
        if self._emulated and cue.size != self._screen.size:
            self._screen.resize(cue.size)
            self.process.resize(*self._screen.size)
        while not (self.context.live or self._has_replies(cue)):
            await self._rest()
            if self._still > self._patience:
                await self._give_up("the agent waits for input where the recording has it ask the model")
        while self._quiet < max(self._least, min(self._needed(cue), cue.waited_ms / 1000)):
            await self._rest()

    def _has_replies(self, cue: Cue) -> bool:
        replies = self.recorder.replies
        return replies > cue.replies or (replies == cue.replies and (self.recorder.asking or not cue.asking))

    def _needed(self, cue: Cue) -> float:
        if self.context.live or self._watcher.shows(cue):
            return SETTLED
        return min(UNSURE + 1.5 * cue.pause_ms / 1000, self._patience)

    def _expect(self, cue: Cue | None) -> None:
        self._next = cue
        self._moved_on.set()
        self._moved_on.clear()

    async def before_request(self, flow: ModelFlow) -> None:
        """Hold a recorded reply back until the keys that the user typed while waiting for it are typed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                while (
                    flow.source_seq
                    and self._next
                    and self._next.asking
                    and self._next.replies <= self.recorder.replies
                ):
                    await self._moved_on.wait()

    # Past the recording

    async def _until_turn_is_over(self) -> None:
        answered_at = -1
        while True:
            await self._rest()
            recorder = self.recorder
            if self._still < TURN_OVER:
                continue
            if not recorder.calling:
                return
            if await self._approve():
                continue
            refused = answered_at == recorder.replies  # an answer that led to nothing ended the turn
            unknown = self._still > UNKNOWN_QUESTION and not is_command_running(self.context)
            if self._answers and (self._shows_question() or (unknown and not refused)):
                answered_at = recorder.replies
                await self._answer()
            elif refused and self._still > 2 * TURN_OVER and not is_command_running(self.context):
                return
            elif unknown and self._still > self._patience:
                await self._give_up("the agent asks a question, and the recording holds no answer to one")

    async def _approve(self) -> bool:
        """Approve an action that the recording's provider checked itself. Here the sandbox contains it."""
        shown = " ".join(" ".join(self._screen.lines()).split())
        approvals, moment = self.context.adapter.approvals, (self.recorder.replies, self._watcher.hashes)
        if approvals is None or moment == self._approved:
            return False
        if approvals.notice in shown:
            if flag := _way_out(self.context):
                await self._give_up(
                    f"this model's provider does not check the agent's actions, and with {flag} "
                    "orca does not approve them unseen"
                )
            self.recorder.warn(
                "this model's provider does not check the agent's actions, "
                "so orca approves each one, in the sandbox and on a scratch copy"
            )
            keys: tuple[str, ...] = (ENTER,)
        elif self._approved and approvals.question in shown:
            keys = approvals.yes
        else:
            return False
        self._approved = moment
        cue = Cue(self.recorder.replies, False, True, self._screen.size, waited_ms=1000)
        await self._type(InputEntry("answer", [InputStep("key", key, cue) for key in keys]))
        return True

    def _shows_question(self) -> bool:
        """Whether the screen shows a recorded question. The tool in it varies, but its choices do not."""
        shown = (set(answer.steps[0].cue.shown) for answer in self._answers)
        return any(len(hashes & self._watcher.hashes) > min(len(hashes) / 2, 3) for hashes in shown)

    async def _answer(self) -> None:
        if self.context.in_place:
            await self._give_up(
                "the agent asks a question, and a recorded answer may not change your own folder"
            )
        entry = self._answers[min(self._answered, len(self._answers) - 1)]
        message = f"the agent asks a question; it gets the recorded answer {entry.text}"
        self.context.log(Log("info", "fork.answered", message))
        await self._enter(entry)

    async def _until_gone(self, last: str) -> None:
        """Wait for the agent's end. Repeat a double Ctrl-C, whose timing a loaded machine can miss."""
        retries = 2 if last in (CTRL_C, CTRL_D) else 0
        if self.context.live and not retries:
            await self._until_turn_is_over()
        while self._still < self._patience or (self.context.live and is_command_running(self.context)):
            await self._rest()
            if retries and self._still > 3 * TURN_OVER:
                retries -= 1
                await self._send(last)
                await asyncio.sleep(2 * TICK)
                await self._send(last)
        await self._give_up("the agent waits for more input than the recording holds")

    async def _give_up(self, reason: str) -> None:
        self.recorder.write(ErrorEvent(rule="input_stalled", reason=reason))
        self.recorder.halt(Halt("failed", reason))
        await asyncio.Future()  # until the run's end cancels it


def _way_out(context: CaptureContext) -> str | None:
    """The flag by which an action could have an effect outside the sandbox."""
    flags = {
        "--in-place": context.in_place,
        "--allow-host": context.permissions.hosts,
        "a writable --mount": any(mount.writable for mount in context.permissions.mounts),
    }
    return next((flag for flag, given in flags.items() if given), None)


def _slowest_tool(trace: Trace) -> float:
    pairs = ((trace.event(seq), result) for result in trace.of(ToolResultEvent) for seq in result.causes)
    skipped = (note.duration_ms / 1000 for note in trace.of(ShellEffects))  # as they took before --fast
    return max([0, *skipped, *((result.mono_us - call.mono_us) / 1e6 for call, result in pairs if call)])


class _TextOutput:
    """Shows the terminal as plain text: lines as they come, or the new rows of a full-screen program."""

    def __init__(self, screen: Screen, output: OnOutput) -> None:
        self._screen, self._output = screen, output
        self._sanitizer = Sanitizer()
        self._drawn = False
        self._shown: set[str] = set()

    def feed(self, stream: str, data: bytes) -> None:
        """Take the agent's output."""
        self._screen.feed(data)
        self._drawn = self._drawn or bool(_MOVES_CURSOR.search(data))
        if not self._drawn:
            self._output("stdout", self._sanitizer.feed(data).encode())

    def show(self) -> None:
        """Print what has come on the screen since the last time."""
        if self._drawn:
            lines = self._screen.lines()
            new = [line for line in lines if line not in self._shown and any(map(str.isalnum, line))]
            self._shown = set(lines)
            self._output("stdout", printable_block("".join(f"{line}\n" for line in new)).encode())
