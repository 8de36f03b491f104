"""Keep a replay's replies in the order in which things happened in the recording.

A trace answers at once, so work that ran beside a model call (a subagent, a background job) would fall
behind, and the agent would report it to the model in a later turn. A reply therefore waits for whatever
overlapped it and ended first in the recording. It never waits for the model's own slowness.
"""

import asyncio
from bisect import bisect
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from typing import NamedTuple

from orca.trace.commands import shell_commands
from orca.trace.reader import Exchange, Trace

GRACE = 3.0
"""Seconds allowed on top of twice the recorded time. What has not happened by then is given up."""
LONGEST = 600.0


@asynccontextmanager
async def waiting_at_most(recorded_seconds: float) -> AsyncIterator[None]:
    """Stop waiting for something once it has taken much longer than it did in the recording."""
    with suppress(TimeoutError):
        async with asyncio.timeout(min(GRACE + 2 * recorded_seconds, LONGEST)):
            yield


class _Step(NamedTuple):
    seq: int
    key: Hashable
    seconds: float


class Pace:
    """What happened when in the recording, and which of it has happened again."""

    def __init__(self, trace: Trace, mask: Callable[[str], str], stop: int | None = None) -> None:
        self._mask = mask
        self._ended: Counter[str] = Counter()
        self._done: set[Hashable] = set()
        self._changed = asyncio.Event()
        exchanges = [
            e for e in trace.exchanges() if not e.request.side and (stop is None or e.request.seq <= stop)
        ]
        steps = [*_overlapping(exchanges), *self._background(trace, exchanges)]
        self._steps = deque(sorted(steps, key=lambda step: step.seq))

    def asked(self, exchange: Exchange) -> None:
        """Note that a recorded request has been made again."""
        self._happened(("asked", exchange.request.seq))

    def answered(self, exchange: Exchange) -> None:
        """Note that a recorded reply has been sent again."""
        self._happened(("answered", exchange.request.seq))

    def shell_ended(self, command: str) -> None:
        """Note that a shell command has ended."""
        command = self._mask(command)
        self._ended[command] += 1
        self._happened((command, self._ended[command]))

    async def turn_of(self, response_seq: int) -> None:
        """Wait until all that came before this reply in the recording has happened again."""
        while self._steps and self._steps[0].key in self._done:
            self._steps.popleft()
        before = takewhile(lambda step: step.seq < response_seq, self._steps)
        earlier = [step for step in before if step.key not in self._done]
        if not earlier:
            return
        async with waiting_at_most(max(step.seconds for step in earlier)):
            while any(step.key not in self._done for step in earlier):
                await self._changed.wait()
        self._happened(*(step.key for step in earlier))

    def _happened(self, *keys: Hashable) -> None:
        self._done.update(keys)
        self._changed.set()
        self._changed.clear()

    def _background(self, trace: Trace, exchanges: list[Exchange]) -> list[_Step]:
        """The commands that ended while an exchange was open, or ran across the start of one."""
        starts = [exchange.request.seq for exchange in exchanges]
        ends = sorted(exchange.response.seq for exchange in exchanges if exchange.response)
        counts: Counter[str] = Counter()
        steps = []
        ended = [(c.result, c) for c in shell_commands(trace) if c.result]
        for result, command in sorted(ended, key=lambda pair: pair[0].seq):
            text = self._mask(command.text)
            counts[text] += 1
            begun = bisect(starts, result.seq)
            if begun > bisect(starts, command.exec.seq) or begun > bisect(ends, result.seq):
                seconds = (result.duration_ms or 0) / 1000
                # A tool can start, and end, while the reply that asks for it is still streaming.
                if command.call is None or command.call.seq < result.seq:
                    steps.append(_Step(result.seq, (text, counts[text]), seconds))
        return steps


def _overlapping(exchanges: list[Exchange]) -> list[_Step]:
    """A step for the request, and one for the reply, of each model call that overlapped another."""
    spans = [(e.request.seq, e.response.seq) for e in exchanges if e.response]
    steps, latest_end = [], -1
    for index, (start, end) in enumerate(spans):
        if start < latest_end or (index + 1 < len(spans) and spans[index + 1][0] < end):
            steps += [_Step(start, ("asked", start), 0), _Step(end, ("answered", start), 0)]
        latest_end = max(latest_end, end)
    return steps
