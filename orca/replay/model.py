"""Match model calls with the recorded ones, and send the recorded replies."""

import asyncio
from functools import partial

from orca.match.results import Match, Miss
from orca.record.billing import seller_of, usage_of
from orca.record.flow import CUT_OFF, KEPT_HEADERS, ModelFlow
from orca.record.recorder import CLIENT_LEFT, Recorder
from orca.replay.cursor import Cursor, Sent
from orca.replay.hit import Hit, Rewrite
from orca.replay.pace import LONGEST, Pace, waiting_at_most
from orca.trace.events import ModelResponse
from orca.trace.reader import Exchange
from orca.wire.requests import RequestReader


class RecordedModelCalls:
    """The model calls of a recording. The values that they reveal hold for flows of every kind."""

    def __init__(self, recorder: Recorder, cursor: Cursor, pace: Pace, values: dict[str, str]) -> None:
        self.values = values
        self._recorder = recorder
        self._cursor = cursor
        self._pace = pace
        self._redacted = RequestReader()

    def match(self, flow: ModelFlow) -> Hit | Miss | None:
        """Ask the cursor. The live request is redacted first, as the recorded one was."""
        request, body, text = flow.request, flow.http.body, flow.http.text
        if (redacted := self._recorder.redactor.body(text)) != text:
            _, request = self._redacted.read(flow.dialect, flow.http.path, redacted)
            body = redacted.encode(errors="surrogatepass")
        sent = Sent(flow.dialect.name, flow.http.target, body)
        version = self._recorder.version_in(flow.http.headers.get("user-agent", ""))
        found = self._cursor.take(request, flow.side, version, sent)
        if not isinstance(found, Match):
            return found
        exchange = self._cursor.exchanges[found.key]
        self._pace.asked(exchange)
        level = "exact" if flow.side else found.level  # a side call's differences are no divergence
        detail = "; ".join(map(str, found.differences))
        return Hit(found.key, partial(self._send, flow, exchange), found.bindings, level, detail)

    async def _send(self, flow: ModelFlow, exchange: Exchange, rewrite: Rewrite) -> None:
        if (response := exchange.response) is None:
            return await self._never_answered(flow, exchange)
        if not flow.side:
            await self._pace.turn_of(response.seq)
        text = rewrite(self._cursor.trace.body(response) or "")
        flow.usage, flow.seller = usage_of(response), seller_of(response)
        flow.model, status, cut = (
            response.model,
            response.status or 200,
            response.abandoned or response.aborted,
        )
        try:
            if text or not cut or status != CLIENT_LEFT:
                await flow.start(status if 200 <= status < 600 else 502, _headers(response))
                await flow.write(text.encode(errors="surrogateescape"))
            if response.abandoned:  # the agent hung up first, so give it the time to do so again
                await asyncio.sleep(min(1 + 2 * (response.duration_ms or 0) / 1000, LONGEST))
            flow.ending = "aborted" if cut else "finished"
        finally:
            self._pace.answered(exchange)
            if not self._cursor.due:
                self._cursor.exhausted.set()

    async def _never_answered(self, flow: ModelFlow, exchange: Exchange) -> None:
        """The recording ended during this call, so end the run once the other calls are served."""
        if not flow.side:
            if self._cursor.due:
                rest = self._cursor.trace.events[-1].mono_us - exchange.request.mono_us
                async with waiting_at_most(rest / 1e6):
                    await self._cursor.exhausted.wait()
            self._recorder.halt(CUT_OFF)
        await flow.fail(400, CUT_OFF.reason)


def _headers(response: ModelResponse) -> dict[str, str]:
    headers = {"content-type": "text/event-stream" if response.streamed else "application/json"}
    for name, value in response.headers.items():
        if name in KEPT_HEADERS and value.isascii() and value.isprintable():
            headers[name] = value
    if "retry-after" in headers:  # a replay has no busy server to wait for
        headers |= {"retry-after": "0", "retry-after-ms": "1"}
    return headers
