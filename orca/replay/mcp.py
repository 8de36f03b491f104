"""Match messages to an MCP server with the recorded ones, and send the recorded replies."""

from collections import ChainMap
from collections.abc import Iterator
from functools import partial

from orca.match.mcp import Call, Frame, McpMatcher
from orca.match.results import Miss
from orca.record.flow import McpFlow, McpResponder
from orca.record.recorder import Recorder
from orca.replay.hit import Hit, Rewrite
from orca.replay.pace import waiting_at_most
from orca.trace.events import McpRequest, McpResponse
from orca.trace.notes import McpExited
from orca.trace.reader import Trace
from orca.wire.jsonrpc import LISTEN, SUBSCRIPTION, Id, RpcMessage, parse

_Replies = tuple[McpFlow, Call, Iterator[Frame], Rewrite]


class RecordedMcpCalls:
    """The messages that a recording holds of one MCP server."""

    def __init__(self, recorder: Recorder, trace: Trace, server: str, values: dict[str, str]) -> None:
        self.matcher = McpMatcher(_frames(trace, server), recorder.redactor)
        self.values = ChainMap({}, values)
        """The run's values, and above them those that only calls to this server have revealed."""
        self._recorder = recorder
        self._subscriptions: dict[object, McpFlow] = {}
        """The open subscriptions, by the id that they had in the recording."""
        self._paused: dict[tuple[McpResponder, Id | None], _Replies] = {}
        """Replies that wait for the agent to answer a request of the server's, by that request's id."""

    def match(self, flow: McpFlow) -> Hit | Miss | None:
        """Find the recorded message. None means that nothing matches, and that nothing waits for it."""
        message = flow.message
        found = self.matcher.take(message, self.values)
        if isinstance(found, Miss):
            awaited = message.kind == "response" and (flow.responder, message.id) in self._paused
            return found if awaited or message.kind == "request" else None
        send, doubt = partial(self._send, flow, found.call), "a redacted value could not be compared"
        return Hit(found.call.seq, send, found.pairs, "minor" if found.pairs else "exact", doubt)

    async def _send(self, flow: McpFlow, call: Call, rewrite: Rewrite) -> None:
        message = flow.message
        if message.method == LISTEN and call.message.id is not None:
            self._subscriptions[call.message.id] = flow
        resumed = self._paused.pop((flow.responder, message.id), None) if message.kind == "response" else None
        await self._play(flow, call, iter(call.replies), rewrite)
        if resumed:
            await self._play(*resumed)

    async def _play(self, flow: McpFlow, call: Call, replies: Iterator[Frame], rewrite: Rewrite) -> None:
        for frame in replies:
            if frame.message is None:
                return flow.responder.exited(frame.exit_code or 0)
            if frame.late:  # a slow server's tools were missing from the first turns, so they must be again
                turn, seconds = frame.late
                async with waiting_at_most(seconds):
                    await self._recorder.reach_turn(turn)
            rewritten = (parse(rewrite(frame.message.text)) or [frame.message])[0]
            message, to = self._with_live_ids(rewritten, flow, call)
            flow.responder.deliver(message, to, "trace", frame.seq)
            if frame.seq in self.matcher.answered:  # the server waited for the agent here
                self._paused[flow.responder, message.id] = (flow, call, replies, rewrite)
                return None

    def _with_live_ids(self, message: RpcMessage, flow: McpFlow, call: Call) -> tuple[RpcMessage, McpFlow]:
        """A recorded message with this run's ids, and the request that it belongs to."""
        if message.kind == "response":
            return message.replacing(("id",), flow.message.id), flow
        token = call.message.meta.get("progressToken")
        if token is not None and message.params.get("progressToken") == token:
            live = flow.message.meta.get("progressToken", token)
            return message.replacing(("params", "progressToken"), live), flow
        for recorded_id, listener in self._subscriptions.items():
            if message.params and message.meta.get(SUBSCRIPTION) == recorded_id:
                return message.replacing(("params", "_meta", SUBSCRIPTION), listener.message.id), listener
        return message, flow


def _frames(trace: Trace, server: str) -> Iterator[Frame]:
    for event in trace.events:
        if isinstance(event, McpExited) and event.server == server:
            yield Frame(event.seq, False, None, exit_code=(event.exit_code or 0) % 256)
        elif isinstance(event, McpRequest | McpResponse) and event.server == server:
            cause, took = trace.event(event.causes[0]) if event.causes else None, event.duration_ms
            late = (event.turn, took / 1000) if took and cause and cause.turn < event.turn else None
            for message in parse(trace.body(event) or ""):
                from_agent = isinstance(event, McpRequest)
                yield Frame(event.seq, from_agent, message, cause.seq if cause else None, late=late)
