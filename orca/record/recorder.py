"""Writes what happens in a run, in the order in which it happens."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from orca.adapters import Adapter
from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.record.flow import Halt, OpenExchange
from orca.record.hooks import RecorderHooks
from orca.record.pairing import Pairing
from orca.redact.redactor import Redactor
from orca.trace.event import Event
from orca.trace.writer import TraceWriter
from orca.wire.model import Reply, ToolCall, ToolResult
from orca.wire.sse import is_stream

CLIENT_LEFT = 499
DELIVERY = 0.001
"""Seconds for a reply's last bytes to reach the agent, before the loop is busy with writing it down."""


class Failure(NamedTuple):
    """A model call that failed: its status, and the redacted error."""

    status: int
    said: str


class Recorder:
    """The run's one way into its trace. A failure to write ends the run, and never reaches the caller."""

    def __init__(self, writer: TraceWriter, redactor: Redactor, adapter: Adapter, log: OnLog) -> None:
        self.writer = writer
        self.redactor = redactor
        self.turn = 0
        """How many requests the conversation has made."""
        self.exchanges = 0
        self.failed_exchanges = 0
        self.last_failure: Failure | None = None
        self.calling = 0
        """How many tools the conversation's last reply asked for."""
        self.agent_ended = False
        self.hooks: list[RecorderHooks] = []
        self.stopped: asyncio.Future[Halt | OrcaError] = asyncio.get_running_loop().create_future()
        """The first reason to end the run early."""
        self._log = log
        self._version_in = adapter.version_in
        self._warned: set[str] = set()
        self._order = asyncio.Lock()
        self._open: dict[OpenExchange, tuple[int, int]] = {}
        self._ended: list[OpenExchange] = []
        self._pairing = Pairing()

    @property
    def replies(self) -> int:
        """How many of the conversation's requests the model has answered."""
        return self.exchanges - self.failed_exchanges

    @property
    def asking(self) -> bool:
        """Whether the conversation is waiting for a reply."""
        return self._order.locked() or self.reply_pending

    @property
    def reply_pending(self) -> bool:
        """Whether a request of the conversation is written and its reply is not."""
        return any(not exchange.side for exchange in self._open)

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

    def event(
        self,
        type: str,
        actor: str,
        *,
        attrs: Mapping[str, Any] | None = None,
        causes: Sequence[int] = (),
        body: str | bytes | None = None,
        payload: Any = None,
        turn: int | None = None,
    ) -> int:
        """Redact and append an event, in the current turn unless told otherwise. Returns its seq."""
        self._close_ended()
        turn = self.turn if turn is None else turn
        try:
            return self.writer.append(
                type, actor, turn=turn, attrs=attrs, causes=causes, body=body, payload=payload
            )
        except OrcaError as error:
            self.halt(error)
            return max(self.writer.count - 1, 0)

    def note(self, rule: str, **attrs: Any) -> int:
        """Append a `note`."""
        return self.event("note", "orca", attrs={"rule": rule, **attrs})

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

    async def opened(self, exchange: OpenExchange, *, source_seq: int | None) -> int:
        """Write the snapshot with the turn whose tools caused it, then their results, then the request."""
        self._close_ended()
        if not self._pairing.awaits(exchange.request):
            self.close_complete()
        if exchange.side:
            return self._write_request(exchange, [])  # its results are the conversation's
        async with self._order:
            try:
                for hook in self.hooks:
                    await hook.before_request(exchange, source_seq)
            except OrcaError as error:
                self.halt(error)
            self.turn += 1
            self._close_ended()
            causes = [self._write_result(*found) for found in self._pairing.take(exchange.request)]
            return self._write_request(exchange, causes)

    def ended(self, exchange: OpenExchange) -> None:
        """Write the reply in a moment, or before the next event, whichever comes first."""
        self._ended.append(exchange)
        asyncio.get_running_loop().call_later(DELIVERY, self._close_ended)

    def closed(self, exchange: OpenExchange, reply: Reply | None = None) -> None:
        """Write the reply and its tool calls. A second call does nothing."""
        if exchange not in self._open:
            return
        request_seq, turn = self._open.pop(exchange)
        status, text = exchange.status or CLIENT_LEFT, exchange.reply_text
        reply = reply or exchange.dialect.parse_reply(status, text)
        attrs = {
            "model": reply.model or exchange.request.model,
            "stop_reason": reply.stop_reason,
            "status": status,
            "duration_ms": round((time.monotonic() - exchange.started) * 1000),
            "streamed": is_stream(text),
            "headers": exchange.headers,
            **({"error": reply.error} if reply.error else {}),
            **exchange.attrs,
        }
        if usage := exchange.usage or reply.usage:
            attrs |= {"input_tokens": usage.input, "output_tokens": usage.output}
            attrs |= {"cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        # Clients hang up as soon as they have a stream's last event, and that is no abandonment.
        if exchange.ending == "aborted" or (exchange.ending == "abandoned" and not (text and reply.complete)):
            attrs[exchange.ending] = True
        seq = self.event("model.response", "model", attrs=attrs, causes=[request_seq], body=text, turn=turn)
        if not exchange.side:
            self.exchanges += 1
            if status >= 400:
                self.failed_exchanges += 1
                self.last_failure = Failure(status, self.redactor.text(reply.error or ""))
            self.calling = sum(isinstance(block, ToolCall) for block in reply.blocks)
        calls = []
        for call in (block for block in reply.blocks if isinstance(block, ToolCall)):
            attrs = {"tool_use_id": call.id, "name": call.name, "input": call.input}
            call_seq = self.event("tool.call", "model", attrs=attrs, causes=[seq], turn=turn)
            self._pairing.called(call, call_seq)
            calls.append((call, call_seq))
        for hook in self.hooks:
            hook.after_reply(exchange, calls)

    def open_replies(self) -> list[tuple[OpenExchange, Reply]]:
        """The replies that have begun and are not yet written, as far as they have come."""
        return [
            (exchange, exchange.dialect.parse_reply(exchange.status, exchange.reply_text))
            for exchange in self._open
            if exchange.status and exchange.chunks
        ]

    def close_complete(self) -> None:
        """Write the replies that are whole. An agent can act on one before the origin has closed it."""
        self._close_ended()
        for exchange, reply in self.open_replies():
            if reply.complete:
                self.closed(exchange, reply)

    async def settle(self) -> None:
        """Wait for the requests that are still being written, and close what is left open."""
        async with self._order:
            self._close_ended()
            for exchange in list(self._open):
                self.closed(exchange)

    def _close_ended(self) -> None:
        ended, self._ended = self._ended, []
        for exchange in ended:
            self.closed(exchange)

    def _write_request(self, exchange: OpenExchange, causes: list[int]) -> int:
        request, call = exchange.request, exchange.call
        if version := self._version_in(call.headers.get("user-agent", "")):
            self.writer.saw_version(version)
        subagent = next(filter(None, (hook.subagent_of(exchange) for hook in self.hooks)), None)
        attrs = {
            "model": request.model,
            "dialect": exchange.dialect.name,
            "path": self.redactor.url(call.target),
            "messages": len(request.messages),
            "tools": len(request.tools),
            **({"origin": str(call.origin)} if call.origin else {}),
            **({"side": True} if exchange.side else {}),
            **({"agent": subagent.name, "agent_id": subagent.id} if subagent else {}),
        }
        seq = self.event("model.request", "agent", attrs=attrs, causes=causes, body=call.body)
        self._open[exchange] = (seq, self.turn)
        return seq

    def _write_result(self, result: ToolResult, call_seq: int | None, name: str) -> int:
        attrs = {
            "tool_use_id": result.id,
            "name": name,
            "is_error": result.is_error,
            "bytes": len(result.text.encode(errors="replace")),
        }
        causes = [] if call_seq is None else [call_seq]
        return self.event("tool.result", "harness", attrs=attrs, causes=causes, payload=result.text)
