"""The `Recorder` writes a run's events to its trace, in the order in which they happen."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from orca.adapters import Adapter
from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.match.outline import model_blocks
from orca.record.billing import billing_of
from orca.record.flow import KEPT_HEADERS, Halt, ModelFlow
from orca.record.hooks import RecorderHooks
from orca.record.made_up import MadeUpValues
from orca.record.pairing import Pairing
from orca.redact.redactor import Redactor
from orca.trace.event import Event
from orca.trace.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent
from orca.trace.writer import TraceWriter
from orca.wire.model import Reply, ToolCall, ToolResult
from orca.wire.sse import is_stream

CLIENT_LEFT = 499
DELIVERY = 0.001
"""Seconds for a live request to go out, before the loop is busy with writing the last reply down."""
NEXT_REQUEST = 0.006
"""Seconds for which a reply stays unwritten, so that a request that follows at once can go out first."""


class Failure(NamedTuple):
    """A model call that failed: its status, and the redacted error."""

    status: int
    said: str


class Recorder:
    """The only writer of a running trace. A failure to write is not raised: it ends the run."""

    def __init__(self, writer: TraceWriter, redactor: Redactor, adapter: Adapter, log: OnLog) -> None:
        self.writer = writer
        self.redactor = redactor
        self.turn = 0
        """How many requests the conversation has made."""
        self.exchanges = 0
        self.failed_exchanges = 0
        self.last_failure: Failure | None = None
        self.agent_ended = False
        self.hooks: list[RecorderHooks] = []
        self.made_up: MadeUpValues | None = None
        """Set in the user's own runs."""
        self.stopped: asyncio.Future[Halt | OrcaError] = asyncio.get_running_loop().create_future()
        """The first reason to end the run early."""
        self._log = log
        self._calling = 0
        self.version_in = adapter.version_in
        self._warned: set[str] = set()
        self._order = asyncio.Lock()
        self._turn_began = asyncio.Event()
        self._open: dict[ModelFlow, int] = {}
        """The flows whose request is written and whose reply is not, each with its turn."""
        self._ended: list[ModelFlow] = []
        self._pairing = Pairing()

    @property
    def replies(self) -> int:
        """How many of the conversation's requests the model has answered."""
        self._close_ended()
        return self.exchanges - self.failed_exchanges

    @property
    def calling(self) -> int:
        """How many tools the conversation's last reply asked for."""
        self._close_ended()
        return self._calling

    @property
    def asking(self) -> bool:
        """Whether the conversation is waiting for a reply."""
        return self._order.locked() or self.reply_pending

    @property
    def reply_pending(self) -> bool:
        """Whether a request of the conversation is written and its reply is not."""
        self._close_ended()
        return any(not flow.side for flow in self._open)

    @property
    def tools_pending(self) -> bool:
        """Whether a tool call is written and its result is not."""
        self._close_ended()
        return self._pairing.has_waiting

    def write(
        self,
        event: Event,
        *,
        causes: Sequence[int] = (),
        body: str | bytes | None = None,
        payload: Any = None,
        turn: int | None = None,
    ) -> int:
        """Redact and append an event, in the current turn unless told otherwise. Returns its seq."""
        self._close_ended()
        turn = self.turn if turn is None else turn
        try:
            return self.writer.write(event, turn=turn, causes=causes, body=body, payload=payload)
        except OrcaError as error:
            self.halt(error)
            return max(self.writer.count - 1, 0)

    def warn(self, message: str) -> None:
        """Tell the user, once."""
        if message not in self._warned:
            self._warned.add(message)
            self._log(Log("warn", "run.warning", self.redactor.text(message)))

    def halt(self, halt: Halt | OrcaError) -> None:
        """End the run. The reason can quote the agent or a provider, and is shown and saved."""
        if isinstance(halt, Halt):
            redact = self.redactor.text
            halt = Halt(halt.kind, redact(halt.reason), tuple(map(redact, halt.details)))
        if not self.stopped.done():
            self.stopped.set_result(halt)

    async def reach_turn(self, turn: int) -> None:
        """Wait until the conversation has made this many requests."""
        while self.turn < turn:
            await self._turn_began.wait()

    async def open(self, flow: ModelFlow, *, live: bool = False) -> None:
        """Run the hooks, such as the snapshot, and then write the request's tool results and the request."""
        if flow.side:
            self._write_replies_before(flow)
            return self._write_request(flow, [])  # its results are the conversation's
        async with self._order:
            if live and self._ended:
                await asyncio.sleep(DELIVERY)
            self._write_replies_before(flow)
            try:
                for hook in self.hooks:
                    await hook.before_request(flow)
            except OrcaError as error:
                self.halt(error)
            self.turn += 1
            self._turn_began.set()
            self._turn_began.clear()
            self._close_ended()
            causes = [self._write_result(*found) for found in self._pairing.take(flow.request)]
            self._write_request(flow, causes)

    def _write_replies_before(self, flow: ModelFlow) -> None:
        self._close_ended()
        if not self._pairing.awaits(flow.request):
            self.close_complete()

    async def before_reply(self, flow: ModelFlow) -> None:
        """Run the hooks that come before a live reply."""
        for hook in self.hooks:
            await hook.before_reply(flow)

    async def before_input(self) -> None:
        """Run the hooks that come before a line of input."""
        for hook in self.hooks:
            await hook.before_input()

    def close(self, flow: ModelFlow) -> None:
        """Write the reply in a moment, or as soon as an event or a question depends on it."""
        flow.ended = time.monotonic()
        self._ended.append(flow)
        asyncio.get_running_loop().call_later(NEXT_REQUEST, self._close_ended)

    def _write_reply(self, flow: ModelFlow, reply: Reply | None = None) -> None:
        """Write the reply and its tool calls. A second call does nothing."""
        if flow not in self._open:
            return
        turn = self._open.pop(flow)
        status, text = flow.status or CLIENT_LEFT, flow.reply_text
        reply = reply or flow.dialect.parse_reply(status, text)
        event = ModelResponse(
            model=flow.model or reply.model or flow.request.model,
            stop_reason=reply.stop_reason,
            status=status,
            duration_ms=flow.duration_ms,
            streamed=is_stream(text),
            headers={name: flow.headers[name] for name in KEPT_HEADERS if name in flow.headers},
            error=flow.error or reply.error or "",
            source=flow.source,
            source_seq=flow.source_seq if flow.source == "trace" else None,
            upstream=flow.upstream,
            decoded_from=flow.decoded_from,
            retries=flow.retries,
            withheld_tools=flow.withheld_tools,
            aborted=flow.ending == "aborted",
            # Clients hang up as soon as they have a stream's last event, and have then abandoned nothing.
            abandoned=flow.ending == "abandoned" and not (text and reply.complete),
        )
        if usage := flow.usage or reply.usage:
            event.input_tokens, event.output_tokens = usage.input, usage.output
            event.cache_read_tokens, event.cache_write_tokens = usage.cache_read, usage.cache_write
            event.billing = billing_of(usage, "" if flow.seller == flow.upstream else flow.seller) or None
        seq = self.write(event, causes=[flow.seq], body=text, turn=turn)
        if not flow.side:
            self.exchanges += 1
            if status >= 400:
                self.failed_exchanges += 1
                self.last_failure = Failure(status, self.redactor.text(reply.error or ""))
            self._calling = sum(isinstance(block, ToolCall) for block in reply.blocks)
        calls = []
        for call in (block for block in reply.blocks if isinstance(block, ToolCall)):
            called = ToolCallEvent(tool_use_id=call.id, name=call.name, input=call.input)
            call_seq = self.write(called, causes=[seq], turn=turn)
            self._pairing.called(call, call_seq)
            calls.append((call, call_seq))
        if self.made_up:
            try:
                self.made_up.after_reply(reply)
            except OSError as error:
                self.warn(f"a redacted value could not be kept for your replay: {error.strerror}")
        for hook in self.hooks:
            hook.after_reply(flow, calls)

    def open_replies(self) -> list[tuple[ModelFlow, Reply]]:
        """The replies that have begun and are not yet written, as far as they have come."""
        return [(flow, flow.reply()) for flow in self._open if flow.status and flow.body and not flow.awaited]

    def close_complete(self) -> None:
        """Write the replies that are whole. An agent can act on one before the origin has closed it."""
        self._close_ended()
        for flow, reply in self.open_replies():
            if reply.complete:
                self._write_reply(flow, reply)

    async def settle(self) -> None:
        """Wait for the requests that are still being written, and close what is left open."""
        async with self._order:
            self._close_ended()
            for flow in list(self._open):
                self._write_reply(flow)

    def _close_ended(self) -> None:
        ended, self._ended = self._ended, []
        for flow in ended:
            self._write_reply(flow)

    def _write_request(self, flow: ModelFlow, causes: list[int]) -> None:
        request, http = flow.request, flow.http
        if version := self.version_in(http.headers.get("user-agent", "")):
            self.writer.saw_version(version)
        subagent = next(filter(None, (hook.subagent_of(flow) for hook in self.hooks)), None)
        event = ModelRequest(
            model=request.model,
            dialect=flow.dialect.name,
            path=self.redactor.url(http.target),
            messages=len(request.messages),
            tools=len(request.tools),
            model_blocks=model_blocks(request),
            origin=str(http.origin or ""),
            side=flow.side,
        )
        if subagent:
            event.agent, event.agent_id = subagent
        flow.seq = self.write(event, causes=causes, body=http.text)
        self._open[flow] = self.turn
        if self.made_up:
            self.made_up.after_request()
        for hook in self.hooks:
            hook.after_request(flow)

    def _write_result(self, result: ToolResult, call_seq: int | None, name: str) -> int:
        size = len(result.text.encode(errors="replace"))
        event = ToolResultEvent(tool_use_id=result.id, name=name, is_error=result.is_error, bytes=size)
        return self.write(event, causes=[] if call_seq is None else [call_seq], payload=result.text)
