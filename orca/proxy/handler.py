"""The proxy's handler: each call is answered from the trace, from the network, or not at all."""

import asyncio
import json
from collections.abc import Callable

from orca.match.results import Miss
from orca.net.http import HttpRequest, Responder
from orca.proxy.live import Live
from orca.proxy.traffic import Traffic
from orca.record.flow import CUT_OFF, Halt, OpenExchange, RunSide
from orca.replay.cursor import Hit
from orca.replay.playback import Playback
from orca.wire.dialect import Dialect, dialect_for
from orca.wire.model import Request


class ModelProxy:
    """A recording has only `live`, a replay only `playback`, and a fork has both."""

    def __init__(
        self,
        run: RunSide,
        traffic: Traffic,
        is_side_call: Callable[[Request], bool],
        playback: Playback | None,
        live: Live | None,
    ) -> None:
        self.playback = playback
        self.live = live
        self._run = run
        self._traffic = traffic
        self._is_side_call = is_side_call

    async def __call__(self, call: HttpRequest, responder: Responder) -> None:
        """Handle one call."""
        dialect = dialect_for(call.method, call.path)
        if dialect is None:
            await self._other(call, responder)
        else:
            await self._model_call(call, dialect, responder)

    async def _model_call(self, call: HttpRequest, dialect: Dialect, responder: Responder) -> None:
        try:
            document = json.loads(call.body.decode())
            request = dialect.parse_request(call.path, document)
        except (ValueError, RecursionError) as error:
            return await self._unreadable(call, dialect, responder, error)
        exchange = OpenExchange(call, dialect, document, request, self._is_side_call(request), responder)
        await self._converse(exchange)
        if exchange.ending == "aborted":
            responder.abort()
        else:
            await responder.finish()

    async def _converse(self, exchange: OpenExchange) -> None:
        found = self.playback.find(exchange) if self.playback else None
        source_seq = found.match.key if isinstance(found, Hit) else None
        # The snapshot runs beside the upstream call, and is written even if the agent hangs up meanwhile.
        opening = asyncio.ensure_future(self._run.opened(exchange, source_seq=source_seq))
        try:
            if self.playback and isinstance(found, Hit):
                return await self.playback.serve(exchange, found, await asyncio.shield(opening))
            if self.playback and isinstance(found, Miss):
                halt = self._miss(self.playback, exchange, found, await asyncio.shield(opening))
                if halt:
                    return await self._refuse(exchange, halt)
            assert self.live, "the cursor sends nothing live in a replay"
            outgoing = self.live.admit(exchange)
            if isinstance(outgoing, Halt):
                attrs = {"rule": f"fork_{outgoing.kind}", "reason": outgoing.reason}
                self._run.event("error", "orca", attrs=attrs, causes=[await asyncio.shield(opening)])
                return await self._refuse(exchange, outgoing)
            await self.live.answer(exchange, outgoing, asyncio.shield(opening))
        finally:
            if opening.done():
                self._run.ended(exchange)
            else:
                opening.add_done_callback(lambda _: self._run.ended(exchange))

    def _miss(self, playback: Playback, exchange: OpenExchange, miss: Miss, seq: int) -> Halt | None:
        if exchange.side:
            return Halt("unmatched", "this side call was not recorded")
        if playback.cursor.cut_off and not playback.cursor.due and not playback.cursor.loose:
            return CUT_OFF
        halt = playback.missed(miss, seq)
        if not playback.cursor.loose:
            return halt
        playback.cursor.crossed = True
        return None

    async def _refuse(self, exchange: OpenExchange, halt: Halt) -> None:
        if not exchange.side:
            self._run.halt(halt)
        await exchange.fail(400, halt.reason)  # the one status that no agent retries for long

    async def _other(self, call: HttpRequest, responder: Responder) -> None:
        if await self._traffic.replay(call, responder):
            return None
        live = self.live
        if live is None:
            return await self._traffic.refuse(call, responder, "it is not in the recording")
        if (outgoing := live.side_request(call)) is None:
            return await self._traffic.refuse(call, responder, "it is not a model route")
        await self._traffic.relay(call, responder, lambda: live.send(call.method, outgoing), outgoing.secrets)

    async def _unreadable(
        self, call: HttpRequest, dialect: Dialect, responder: Responder, error: Exception
    ) -> None:
        reason = f"the body is not a request of the {dialect.name} API: {error}"
        self._run.event("error", "orca", attrs={"rule": "bad_request", "path": call.path, "reason": reason})
        await responder.start(400, {"content-type": "application/json"})
        await responder.write(dialect.error_body(400, f"orca: {reason}"))
        await responder.finish()
