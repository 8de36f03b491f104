"""Types a recorded session again.

A step is due once the model has given as many replies as it had then, and the screen shows what it
showed. Time counts only while nothing inside can run, so a slow or loaded machine just takes longer.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from orca.base.log import Log
from orca.capture.input.entries import Cue, InputEntry, InputStep, read_entries, write_entry
from orca.capture.input.keystrokes import CTRL_C, CTRL_D, CTRL_Z, ENTER, ESCAPE, PASTE_END, PASTE_START
from orca.capture.input.terminal_recorder import resume_soon
from orca.capture.input.watch import TICK, ScreenWatcher
from orca.record.flow import Halt
from orca.redact.placeholder import PLACEHOLDER
from orca.run.context import Run
from orca.run.plan import Plan
from orca.runtime.spec import Process
from orca.trace.reader import Trace

# Seconds of rest, as `Typist._rest` counts them.
SETTLED = 0.25
"""After the screen is as it was. Agents take an Enter that follows text any sooner for part of a paste."""
UNSURE = 1.0
"""On top of the agent's recorded pause, where the screen is not as it was: agents vary their wording."""
TURN_OVER = 1.5
UNKNOWN_QUESTION = 10.0
PATIENCE = 20.0
"""On top of twice the slowest recorded tool. After that, what the agent waits for is not coming."""
LONGEST = 600.0
BUSY_WEIGHT = 0.05
"""What busy time counts for. Were it nothing, one spinning background job would stop the replay."""
BURST = 40
"""Characters sent at once. Agents take many more for a paste."""


class InputPlayer:
    """Plays the user. Once a fork is live, each prompt that is left comes when the agent's turn is over."""

    def __init__(self, run: Run, process: Process, watch: ScreenWatcher, show: Callable[[], None]) -> None:
        assert run.plan.parent
        self._run, self._recorder, self._process = run, run.recorder, process
        self._watch, self._show = watch, show
        self._secrets = run.plan.parent.secrets
        self._entries = read_entries(run.plan.parent.trace)
        self._answers = [entry for entry in self._entries if entry.kind == "answer"]
        self._patience = min(PATIENCE + 2 * _slowest_tool(run.plan.parent.trace), LONGEST)
        self._answered = 0
        self._approved: object = None  # the moment of the latest approval in the vendor's stead
        self._next = self._entries[0].steps[0].cue if self._entries else None
        self._moved_on = asyncio.Event()
        self._seen: tuple[object, ...] = ()
        self._text = ""
        self._quiet = 0.0  # seconds of rest since the screen's marks changed
        self._still = 0.0  # and since its letters or digits did: a working agent counts the seconds
        self._least = SETTLED
        run.at_request.append(self._hold_reply)

    async def type_all(self) -> None:
        """Type every entry, and see that the agent ends."""
        alone = False
        for entry in self._entries:
            await self._until_due(entry.steps[0].cue)
            if self._live and not alone:  # keys that follow one another, like Ctrl-C twice, stay together
                await self._until_turn_is_over()
            if not (self._live and entry.kind == "answer"):
                await self._enter(entry)
                alone = entry.kind == "keys" and entry.steps[-1].keys != ENTER
        self._expect(None)
        if self._entries:
            await self._until_gone(self._entries[-1].steps[-1].keys)

    @property
    def _live(self) -> bool:
        return bool(self._run.replayer and self._run.replayer.cursor.went_live)

    async def _enter(self, entry: InputEntry) -> None:
        self._answered += entry.kind == "answer"
        if entry.kind == "hidden":
            self._recorder.warn("hidden input was not recorded, so the agent gets a stand-in for it")
        await self._type(entry)

    async def _type(self, entry: InputEntry) -> None:
        self._show()
        typed: list[InputStep] = []
        for step in entry.steps:
            if typed:
                await self._until_due(step.cue)
            typed.append(replace(step, cue=self._watch.cue()))
            if len(typed) == len(entry.steps):
                write_entry(self._recorder, InputEntry(entry.kind, typed))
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
            resume_soon(self._process)

    async def _send(self, keys: str) -> None:
        await self._process.write(keys.encode(errors="replace"))
        self._watch.restart()
        self._quiet = self._still = 0

    async def _rest(self) -> None:
        """Let a moment pass, and count it if nothing happened in it."""
        await asyncio.sleep(TICK)
        rest = TICK * (BUSY_WEIGHT if await self._run.sandbox.is_busy() else 1)
        self._watch.look()
        seen = (self._watch.marks, self._recorder.replies, self._recorder.asking)
        text = "".join(filter(str.isalnum, "".join(self._watch.screen.lines())))
        self._quiet = self._quiet + rest if seen == self._seen else 0
        self._still = (
            self._still + rest if self._quiet and text == self._text and not self._recorder.asking else 0
        )
        self._seen, self._text = seen, text

    # Following the recording

    async def _until_due(self, cue: Cue) -> None:
        self._expect(cue)
        if cue.size != self._watch.screen.size:
            self._watch.screen.resize(cue.size)
            self._process.resize(*self._watch.screen.size)
        while not (self._live or self._has_replies(cue)):
            await self._rest()
            if self._still > self._patience:
                await self._give_up("the agent waits for input where the recording has it ask the model")
        while self._quiet < max(self._least, min(self._needed(cue), cue.waited_ms / 1000)):
            await self._rest()

    def _has_replies(self, cue: Cue) -> bool:
        replies = self._recorder.replies
        return replies > cue.replies or (replies == cue.replies and (self._recorder.asking or not cue.asking))

    def _needed(self, cue: Cue) -> float:
        if self._live or self._watch.shows(cue):
            return SETTLED
        return min(UNSURE + 1.5 * cue.pause_ms / 1000, self._patience)

    def _expect(self, cue: Cue | None) -> None:
        self._next = cue
        self._moved_on.set()
        self._moved_on.clear()

    async def _hold_reply(self, source_seq: int | None) -> None:
        """A trace answers at once. What was typed while the model was thinking has to come first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                while (
                    source_seq
                    and self._next
                    and self._next.asking
                    and self._next.replies <= self._recorder.replies
                ):
                    await self._moved_on.wait()

    # Past the recording

    async def _until_turn_is_over(self) -> None:
        answered_at = -1
        while True:
            await self._rest()
            recorder = self._recorder
            if self._still < TURN_OVER:
                continue
            if not recorder.calling:
                return
            if await self._approve():
                continue
            refused = answered_at == recorder.replies  # an answer that led to nothing ended the turn
            unknown = self._still > UNKNOWN_QUESTION and not self._run.shells.busy
            if self._answers and (self._shows_question() or (unknown and not refused)):
                answered_at = recorder.replies
                await self._answer()
            elif refused and self._still > 2 * TURN_OVER and not self._run.shells.busy:
                return
            elif unknown and self._still > self._patience:
                await self._give_up("the agent asks a question, and the recording holds no answer to one")

    async def _approve(self) -> bool:
        """The user left approvals to the vendor, so none was recorded. Here the sandbox is the check."""
        plan, shown = self._run.plan, " ".join(" ".join(self._watch.screen.lines()).split())
        approvals, moment = plan.adapter.approvals, (self._recorder.replies, self._watch.marks)
        if approvals is None or moment == self._approved:
            return False
        if approvals.notice in shown:
            if opening := _opening(plan):
                await self._give_up(
                    f"this model's provider does not check the agent's actions, and with {opening} "
                    "orca does not approve them unseen"
                )
            self._recorder.warn(
                "this model's provider does not check the agent's actions, "
                "so orca approves each one, in the sandbox and on a scratch copy"
            )
            keys: tuple[str, ...] = (ENTER,)
        elif self._approved and approvals.question in shown:
            keys = approvals.yes
        else:
            return False
        self._approved = moment
        cue = Cue(self._recorder.replies, False, True, self._watch.screen.size, waited_ms=1000)
        await self._type(InputEntry("answer", [InputStep("key", key, cue) for key in keys]))
        return True

    def _shows_question(self) -> bool:
        """The tool in a question varies, but its choices do not."""
        shown = (set(answer.steps[0].cue.shown) for answer in self._answers)
        return any(len(marks & self._watch.marks) > min(len(marks) / 2, 3) for marks in shown)

    async def _answer(self) -> None:
        if self._run.plan.in_place:
            await self._give_up(
                "the agent asks a question, and a recorded answer may not change your own folder"
            )
        entry = self._answers[min(self._answered, len(self._answers) - 1)]
        message = f"the agent asks a question; it gets the recorded answer {entry.text}"
        self._run.io.log(Log("info", "fork.answered", message))
        await self._enter(entry)

    async def _until_gone(self, last: str) -> None:
        """Agents end on two Ctrl-C within a second, which a loaded machine can miss."""
        retries = 2 if last in (CTRL_C, CTRL_D) else 0
        if self._live and not retries:
            await self._until_turn_is_over()
        while self._still < self._patience or (self._live and self._run.shells.busy):
            await self._rest()
            if retries and self._still > 3 * TURN_OVER:
                retries -= 1
                await self._send(last)
                await asyncio.sleep(2 * TICK)
                await self._send(last)
        await self._give_up("the agent waits for more input than the recording holds")

    async def _give_up(self, reason: str) -> None:
        self._recorder.event("error", "orca", attrs={"rule": "input_stalled", "reason": reason})
        self._recorder.halt(Halt("failed", reason))
        await asyncio.Future()  # until the run's end cancels it


def _opening(plan: Plan) -> str | None:
    """The flag by which an action could have an effect outside the sandbox."""
    flags = {
        "--in-place": plan.in_place,
        "--allow-host": plan.permissions.hosts,
        "a writable --mount": any(mount.writable for mount in plan.permissions.mounts),
    }
    return next((flag for flag, given in flags.items() if given), None)


def _slowest_tool(trace: Trace) -> float:
    pairs = ((trace.event(seq), result) for result in trace.of("tool.result") for seq in result.causes)
    return max([0, *((result.mono_us - call.mono_us) / 1e6 for call, result in pairs if call)])
