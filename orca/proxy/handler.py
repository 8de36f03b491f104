"""The path of each request that the proxy reads: it is answered from the trace, live, or with an error."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from orca.match.results import Miss
from orca.net.http import HttpRequest, Responder, send_error
from orca.net.upstream import UpstreamError
from orca.proxy.fork_editor import ForkEditor
from orca.proxy.forwarder import Forwarder
from orca.proxy.framing import framing
from orca.proxy.sink import Sink
from orca.record.background import BackgroundCalls
from orca.record.flow import Halt, HttpFlow, ModelFlow
from orca.record.netlog import NetLog
from orca.record.recorder import Recorder
from orca.replay.hit import Hit
from orca.trace.events import ErrorEvent
from orca.wire.dialect import dialect_for
from orca.wire.model import Request
from orca.wire.requests import RequestReader
from orca.wire.translate import text_reply

if TYPE_CHECKING:  # a recording does not load the matchers
    from orca.replay.replayer import Replayer

LoggedAnswer = Callable[[ModelFlow], Awaitable[None]]
"""Answers a model call from an agent's own log."""

REFUSED = 400
"""The status of a model call that orca refuses. It is the one status that no agent retries for long."""
TURN_ENDED = "The user stopped me here."
"""The reply with which a rewind ends a turn half way. The model reads it as its own."""


class RequestHandler:
    """A recording has only a `forwarder`, a replay has only a `replayer`, and a fork has both.

    A revival has neither, and answers with `logged`.
    """

    def __init__(
        self,
        recorder: Recorder,
        netlog: NetLog,
        is_side_call: Callable[[Request], bool],
        replayer: "Replayer | None",
        forwarder: Forwarder | None,
        editor: ForkEditor | None = None,
        logged: LoggedAnswer | None = None,
        sink: Sink | None = None,
    ) -> None:
        self._recorder = recorder
        self._netlog = netlog
        self._is_side_call = is_side_call
        self._replayer = replayer
        self._forwarder = forwarder
        self._editor = editor
        self._logged = logged
        self._background = BackgroundCalls(recorder)
        self._sink = sink
        self._requests = RequestReader()

    async def __call__(self, http: HttpRequest, responder: Responder) -> None:
        """Make a flow of the request, and answer it. The path says whether it is a model call."""
        responder = framing(http, responder)
        if (dialect := dialect_for(http.method, http.path, http.body)) is None:
            flow = HttpFlow(http=http, responder=responder)
            await self._http_call(flow)
            return await flow.finish()
        try:
            document, request = self._requests.read(dialect, http.path, http.text)
        except (ValueError, RecursionError) as error:
            reason = f"the body is not a request of the {dialect.name} API: {error}"
            self._recorder.write(ErrorEvent(rule="bad_request", path=http.path, reason=reason))
            return await send_error(responder, REFUSED, dialect.error_body(REFUSED, f"orca: {reason}"))
        side = self._is_side_call(request)
        flow = ModelFlow(
            http=http, responder=responder, dialect=dialect, document=document, request=request, side=side
        )
        await self._model_call(flow)
        await flow.finish()

    async def _model_call(self, flow: ModelFlow) -> None:
        recorder, replayer, forwarder = self._recorder, self._replayer, self._forwarder
        # Decide: a hit, a miss, or None to go live.
        found = replayer.decide(flow) if replayer else None
        # Open: take the snapshot and write the request. This runs beside the call to the provider, and
        # is shielded so that it ends even if the agent hangs up. No reply is sent before it has ended.
        opening = asyncio.ensure_future(recorder.open(flow, live=not (replayer or self._logged)))
        opened = asyncio.shield(opening)
        try:
            if self._logged:
                await opened
                return await self._logged(flow)
            # Answer from the recording.
            if replayer and found:
                await opened
                if isinstance(found, Hit):
                    if self._editor:
                        self._editor.replayed(flow)
                    return await replayer.serve(flow, found)
                if refusal := replayer.refuse(flow, found):
                    return await flow.fail(REFUSED, refusal.reason)
            # Edit: a fork sends the prefix as it was recorded. What is admitted is the edited request.
            if self._editor:
                await opened
                self._editor.edit(flow)
            if replayer and replayer.cursor.paused and not flow.side:
                return await flow.answer(*text_reply(flow.request, TURN_ENDED))
            # Admit: check the run's permissions and budget, and have the provider prepare the request.
            assert forwarder, "the replayer sends nothing live in a replay"
            admitted = forwarder.admit_model_call(flow)
            if isinstance(admitted, Halt):
                await opened
                event = ErrorEvent(rule=f"fork_{admitted.kind}", reason=admitted.reason)
                recorder.write(event, causes=[flow.seq])
                if not flow.side:
                    recorder.halt(admitted)
                return await flow.fail(REFUSED, admitted.reason)
            # Answer live: sign the request, send it, and stream the reply.
            await forwarder.send_model_call(flow, admitted, opened)
        finally:
            # Close: write the reply and its tool calls.
            if opening.done():
                self._background.close(flow)
            else:
                opening.add_done_callback(lambda _: recorder.close(flow))

    async def _http_call(self, flow: HttpFlow) -> None:
        """The same steps with no snapshot. A refused call is not opened, so a flood cannot fill the trace."""
        replayer, forwarder = self._replayer, self._forwarder
        found = replayer.decide(flow) if replayer else None
        if self._logged:
            return await self._forbid(flow, "a log holds only the model's replies")
        if isinstance(found, Miss) and self._sink and flow.http.origin:
            return await self._sink.take(flow.http.origin, flow.http, flow.responder)
        if isinstance(found, Miss):
            return await self._forbid(flow, found.reason)
        if replayer and found:
            answering = replayer.serve(flow, found)
        else:
            assert forwarder, "the replayer sends nothing live in a replay"
            try:
                answering = forwarder.send_http_call(flow, await forwarder.admit_http_call(flow.http))
            except UpstreamError as error:
                return await self._forbid(flow, error.message)
        self._netlog.open(flow)
        try:
            await answering
        finally:
            self._netlog.close(flow)
            self._background.polled(flow)

    async def _forbid(self, flow: HttpFlow, reason: str) -> None:
        http = flow.http
        self._netlog.refused(http.host_port, reason, http)
        await flow.fail(403, f"{http.method} {http.origin or ''}{http.path} is refused: {reason}")
