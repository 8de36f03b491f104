"""Answers from the trace."""

import asyncio
from collections.abc import Mapping

from orca.match.results import Miss
from orca.record.flow import CUT_OFF, KEPT_HEADERS, Halt, OpenExchange, RunSide
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from orca.replay.cursor import Cursor, Hit
from orca.replay.pace import LONGEST, Pace
from orca.trace.reader import Event
from orca.wire.model import Request


class Playback:
    """Serves recorded replies, with this run's values in place of the recording's placeholders and ids."""

    def __init__(self, run: RunSide, cursor: Cursor, pace: Pace, redactor: Redactor, values: dict[str, str]):
        self.cursor = cursor
        self.pace = pace
        self.values = values
        """What to put in place of each recorded token. It is never written anywhere."""
        self.exhausted = asyncio.Event()
        """Set once the last reply that the conversation needs has gone."""
        self._run = run
        self._redactor = redactor

    def find(self, exchange: OpenExchange) -> Hit | Miss | None:
        """Ask the cursor. The live request is redacted first, as the recorded one was."""
        request: Request = exchange.request
        if (redacted := self._redactor.json(exchange.document)) != exchange.document:
            request = exchange.dialect.parse_request(exchange.call.path, redacted)
        found = self.cursor.take(request, exchange.side)
        if isinstance(found, Hit):
            self.pace.asked(found.exchange)
            self._learn(found.match.bindings)
        return found

    async def serve(self, exchange: OpenExchange, hit: Hit, seq: int) -> None:
        """Send a recorded reply. `seq` is this run's request."""
        match, response = hit.match, hit.exchange.response
        if match.level != "exact" and not exchange.side:
            self._diverged(match.level, match.rung, "; ".join(map(str, match.differences)), match.key, seq)
        if response is None:
            return await self._never_answered(exchange)
        if not exchange.side:
            await self.pace.turn_of(response.seq)
        text, missing = restore(self.cursor.trace.body(response) or "", self.values)
        if missing:
            detail = f"the reply holds {', '.join(missing[:3])}, whose value is not known here"
            self._diverged("major", 3, detail, match.key, seq)
        exchange.attrs |= {"source": "trace", "source_seq": match.key}
        if model := response.text("model"):
            exchange.attrs["model"] = model
        try:
            await self._send(exchange, response, text)
        finally:
            self.pace.answered(hit.exchange)
            if not self.cursor.due:
                self.exhausted.set()

    def missed(self, miss: Miss, seq: int) -> Halt:
        """Write down a miss. The result says how to end the run, if it is to end."""
        details = tuple(map(str, miss.differences[:5]))
        nearest = -1 if miss.nearest is None else miss.nearest
        if self.cursor.loose:
            self._diverged("major", 4, "; ".join((miss.reason, *details)), nearest, seq)
        else:
            attrs = {"rule": "replay_unmatched", "rung": 4, "reason": miss.reason, "source_seq": nearest}
            self._run.event("error", "orca", attrs={**attrs, "differences": details}, causes=[seq])
        where = f"; the nearest is seq {nearest}" if nearest >= 0 else ""
        return Halt(
            "unmatched",
            f"request {len(self.cursor.hits) + 1} has no recording: {miss.reason}{where}",
            details,
        )

    async def _send(self, exchange: OpenExchange, response: Event, text: str) -> None:
        status = int(response.number("status") or 200)
        cut = response.attrs.get("abandoned") or response.attrs.get("aborted")
        if text or not cut:
            await exchange.start(status if 200 <= status < 600 else 502, _headers(response))
            await exchange.write(text.encode(errors="surrogateescape"))
        if response.attrs.get("abandoned"):  # the agent hung up first, so give it the time to do so again
            await asyncio.sleep(min(1 + 2 * (response.number("duration_ms") or 0) / 1000, LONGEST))
        exchange.ending = "aborted" if cut else "finished"

    async def _never_answered(self, exchange: OpenExchange) -> None:
        if not exchange.side:
            if self.cursor.due:
                await self.exhausted.wait()
            self._run.halt(CUT_OFF)
        await exchange.fail(400, CUT_OFF.reason)

    def _learn(self, bindings: Mapping[str, str]) -> None:
        for recorded, live in bindings.items():
            value = self._redactor.values.get(live, live)
            if not PLACEHOLDER.fullmatch(value):
                self.values[recorded] = value

    def _diverged(self, level: str, rung: int, detail: str, source_seq: int, seq: int) -> None:
        attrs = {"level": level, "rung": rung, "detail": detail, "source_seq": source_seq}
        self._run.event("divergence", "orca", attrs=attrs, causes=[seq])


def _headers(response: Event) -> dict[str, str]:
    headers = {"content-type": "text/event-stream" if response.attrs.get("streamed") else "application/json"}
    if isinstance(recorded := response.attrs.get("headers"), dict):
        kept = ((name, recorded.get(name)) for name in KEPT_HEADERS)
        headers |= {name: v for name, v in kept if isinstance(v, str) and v.isascii() and v.isprintable()}
    if "retry-after" in headers:  # nobody is busy any more
        headers |= {"retry-after": "0", "retry-after-ms": "1"}
    return headers
