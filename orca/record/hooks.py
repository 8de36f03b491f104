"""The points at which the recorder lets other sources of events act during a model call."""

from collections.abc import Sequence
from typing import NamedTuple

from orca.net.addresses import HostPort
from orca.net.http import HttpRequest
from orca.record.flow import ModelFlow
from orca.wire.model import ToolCall


class Subagent(NamedTuple):
    """The subagent that made a model request."""

    name: str
    id: str


class RecorderHooks:
    """Override the hooks that you need. The recorder calls them in the order of `Recorder.hooks`."""

    async def before_request(self, flow: ModelFlow) -> None:
        """Called before a request and its tool results are written, for one request at a time.

        Side calls are skipped. `flow.source_seq` is None unless the request matches a recorded one.
        """

    def subagent_of(self, flow: ModelFlow) -> Subagent | None:
        """Name the subagent that made a request, if one did. Called just before the request is written."""
        return None

    def after_request(self, flow: ModelFlow) -> None:
        """Called once a request is written, side calls included."""

    def after_sending(self, seq: int | None, peer: HostPort | None, sent: HttpRequest | bytes) -> None:
        """Called with all else that the sandbox sends and orca reads. `seq` is its event, if it has one."""

    async def before_reply(self, flow: ModelFlow) -> None:
        """Called before the first byte of a live reply goes to the agent."""

    async def before_input(self) -> None:
        """Called before the agent is given a line of the user's input."""

    def after_reply(self, flow: ModelFlow, calls: Sequence[tuple[ToolCall, int]]) -> None:
        """Called once a reply is written, with each of its tool calls and the seq of that call's event."""
