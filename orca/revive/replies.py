"""Answer the agent's model calls with a log's replies, and give it the log's prompts.

A log has no whole requests to match. So each thread, the main one or a subagent's, is a queue of steps, and
a request gets the next reply of the thread that it continues.
"""

import asyncio
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from orca.base.words import count
from orca.capture.capture import CaptureContext
from orca.logs.log import Step, results_in
from orca.record.flow import ModelFlow
from orca.redact.restoration import restore
from orca.replay.pace import waiting_at_most
from orca.revive.agents import Driver
from orca.revive.check import Check, Reason
from orca.trace.jsonio import strings
from orca.wire.model import Block, Media, Opaque, Request, Text, ToolResult
from orca.wire.shape import Object, dumps
from orca.wire.translate import text_reply

NO_REPLY = "(The log has no reply here.)"
GO_ON = "Go on."
MAX_PROMPT = 120_000
"""Bytes. Linux allows no longer argument."""
_MAX_UNLOGGED = 20
"""How many requests in a row may have no reply in the log."""
_MODEL = re.compile(r"[\w.:/@\[\]-]{1,200}")


@dataclass
class _Thread:
    steps: deque[Step] = field(default_factory=deque)
    latest: datetime | None = None
    """When the log had the reply that was served last."""


class LoggedReplies:
    """One attempt to lead the agent through a log. `notes` says where its conversation is not the log's."""

    def __init__(self, driver: Driver, steps: Sequence[Step], check: Check) -> None:
        self.notes: list[str] = []
        self._driver, self._check = driver, check
        self._refused = {call_id for step in steps for call_id in step.refused}
        made = {call.id for step in steps for call in step.calls}
        self._gaps = [step.time for step in steps if any(result.id not in made for result in step.results)]
        """When the log has the result of a call that it has lost."""
        self._told = {text.strip() for step in steps for call in step.calls for text in strings(call.input)}
        self._main = _Thread()
        self._threads = {"": self._main}
        for step in steps:
            if step.reply:
                self._threads.setdefault(step.thread, _Thread()).steps.append(step)
        self._owners: dict[str, _Thread] = {}
        """The thread of each tool call's id, and of each live subagent's."""
        self._prompted: set[Step] = set()
        self._late: set[Step] = set()
        self._progress = asyncio.Event()
        self._turn = self._unlogged = 0
        self._served: list[tuple[float, int]] = []
        """The log's time of each reply that was served, with the new run's turn."""

    def next_arguments(self) -> list[str] | None:
        """The arguments that give the agent its next prompt. None at the end, or if it ignored the last."""
        step = next((step for step in self._main.steps if step.prompts or not step.compacts), None)
        if step is None or step in self._prompted:
            return None
        if not step.prompts:
            self._note(f'the log goes on unprompted, so orca said "{GO_ON}"', self._turn + 1)
        if any(isinstance(b, Media) for message in step.request.messages for b in message.blocks):
            self._note("the prompt goes without its images and documents", self._turn + 1)
        prompt = "\n\n".join(step.prompts).replace("\0", "").encode(errors="replace") or GO_ON.encode()
        if len(prompt) > MAX_PROMPT:
            self._check.reasons.append(Reason(self._turn + 1, f"the prompt was cut to {MAX_PROMPT:,} bytes"))
        arguments = self._driver.arguments(
            step.model if _MODEL.fullmatch(step.model) else "", bool(self._prompted)
        )
        self._prompted.add(step)
        return [*arguments, "--", prompt[:MAX_PROMPT].decode(errors="ignore")]

    async def answer(self, context: CaptureContext, flow: ModelFlow) -> None:
        """Send the log's reply to a request that is in the trace already."""
        request, turn = flow.request, context.recorder.turn
        news = _news(request)
        compacts = any(isinstance(b, Text) and self._driver.asks_for_summary in b.text for b in news)
        if flow.side or not (request.tools or compacts):
            return await flow.fail(400, "the log does not hold this call")
        self._turn = turn
        headers = [flow.http.headers.get(name, "") for name in self._driver.subagent_headers]
        subagent, results = headers[-1] if all(headers) else "", results_in(request)
        if subagent and not compacts:  # it may inherit its parent's open call, with a made-up result
            results = [each for each in results if self._owners.get(each.id) is self._owners.get(subagent)]
        self._check.results(results, context.recorder.redactor.text)
        thread = self._thread_of(subagent, news)
        if (step := self._next_step(thread, compacts)) is None:
            return await self._end_turn(flow, compacts)
        await self._wait_for_other_threads(step)
        calls = [call for call in step.calls if call.id not in self._refused]
        self._check.before(calls, turn, context.folder)
        self._owners |= dict.fromkeys((call.id for call in calls), thread)
        body = self._without_refused(step)
        if len(thread.steps) > 1 and thread.steps[1].compacts:
            body = self._driver.before_summary(body)
        self._advance(thread)
        self._served.append(((step.answered or step.time).timestamp(), turn))
        self._unlogged = 0
        await self._send(flow, step, body, turn)

    def finish(self) -> None:
        """Note the calls that the log has lost, and the replies that the agent never asked for."""
        for time in self._gaps:
            text = "the log has the result of a call, and not the call, so that was not run"
            self._check.reasons.append(Reason(self.turn_at(time.timestamp()), text))
        if left := sum(not step.compacts for thread in self._threads.values() for step in thread.steps):
            text = f"the agent ended with {count(left, 'turn')} of the log still to come"
            self._check.reasons.append(Reason(self._turn + 1, text))

    def turn_at(self, time: float) -> int:
        """The new run's turn for a time in the log. It is 0 before the first reply."""
        return max((turn for answered, turn in self._served if answered <= time), default=0)

    def _thread_of(self, name: str, news: list[Block]) -> _Thread:
        """By the subagent's name, by a thread's opening instructions, or by whose calls are answered."""
        if name in self._owners:
            return self._owners[name]
        told = (b.text if isinstance(b, Text) else b.raw if isinstance(b, Opaque) else None for b in news)
        texts = {self._check.bindings.as_recorded(text).strip() for text in strings(list(told))}
        opened = (
            thread
            for thread in self._threads.values()
            if thread is not self._main
            and thread.steps
            and texts & {p.strip() for p in thread.steps[0].prompts}
        )
        answered = (self._owners[b.id] for b in news if isinstance(b, ToolResult) and b.id in self._owners)
        if (thread := next(opened, None)) is None:
            thread = _Thread() if name else next(answered, self._main)
            if name and texts & self._told - {""}:
                text = "the agent started a subagent whose log is missing, so its work was not done"
                self._check.reasons.append(Reason(self._turn, text))
        self._owners |= {name: thread} if name else {}
        return thread

    def _next_step(self, thread: _Thread, compacts: bool) -> Step | None:
        """The step that answers a request, at the head of its queue. None if the log has no reply to it."""
        while thread.steps:
            step = thread.steps[0]
            if compacts:
                return step if step.compacts else None
            if thread is self._main and step.prompts and step not in self._prompted:
                return None  # the user broke in here, or a notice came later than it did
            if step.rewound:
                text = "the user went back to an earlier prompt, and the revived conversation does not"
                self._check.reasons.append(Reason(self._turn, text))
            if step.compacts:
                self._note("the log's conversation was compacted, and this one was not")
            elif refused := [call.name for call in step.calls if call.id in self._refused]:
                self._note(f"a call of {refused[0]} was refused in the log, and is left out")
                if len(refused) < len(step.calls):
                    return step
            else:
                return step
            self._advance(thread)
        return None

    def _advance(self, thread: _Thread) -> None:
        thread.latest = thread.steps.popleft().answered
        self._progress.set()
        self._progress.clear()

    async def _wait_for_other_threads(self, step: Step) -> None:
        """Keep the log's order of replies, so that a subagent's work lands in the same turn as it did."""

        def earlier() -> dict[Step, datetime]:
            heads = ((t.steps[0], t.latest) for t in self._threads.values() if t.steps)
            return {
                head: latest or head.time
                for head, latest in heads
                if head not in self._late
                and head.answered
                and step.answered
                and head.answered < step.answered
            }

        if waited := earlier():
            assert step.answered
            async with waiting_at_most((step.answered - min(waited.values())).total_seconds() + 5):
                while earlier():
                    await self._progress.wait()
            self._late.update(earlier())

    def _without_refused(self, step: Step) -> Object:
        assert step.body
        key = self._driver.content
        blocks = (b for b in step.body[key] if str(b.get("call_id") or b.get("id")) not in self._refused)
        return step.body | {key: list(map(self._driver.unasked, blocks))}

    async def _send(self, flow: ModelFlow, step: Step, body: Object, turn: int) -> None:
        bindings = self._check.bindings
        stream = flow.request.stream
        text = self._driver.stream(body).decode() if stream else dumps(body, escaped=True)
        text, missing = restore(text, bindings.live_of, bindings.cues)
        if missing:
            self._check.reasons.append(
                Reason(turn, f"the reply holds {missing[0]}, whose value is not known")
            )
        await flow.answer(
            "text/event-stream" if stream else "application/json", text.encode(errors="replace")
        )
        flow.source, flow.model, flow.usage = "trace", step.model, step.reply.usage if step.reply else None

    async def _end_turn(self, flow: ModelFlow, compacts: bool) -> None:
        self._unlogged += 1
        if self._unlogged > _MAX_UNLOGGED:
            return await flow.fail(400, "the log has no more replies")
        if compacts:
            self._note("the agent compacted the conversation, and the log has no summary to give it")
        else:
            self._note("the log has no reply here, so orca ended the turn")
        await flow.answer(*text_reply(flow.request, NO_REPLY))

    def _note(self, text: str, turn: int = 0) -> None:
        self.notes.append(f"turn {turn or self._turn}: {text}")


def _news(request: Request) -> list[Block]:
    """The blocks that follow the model's last message."""
    messages = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    return [block for message in messages for block in message.blocks]
