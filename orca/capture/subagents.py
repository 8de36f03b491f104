"""Record Claude Code's subagents. A tool call starts each one, and a header marks its model requests."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orca.capture.capture import Capture, CaptureContext
from orca.record.flow import ModelFlow
from orca.record.hooks import Subagent
from orca.trace.events import AgentStart
from orca.wire.model import Text, ToolCall

HEADER = "x-claude-code-agent-id"
MAX_NAME = 200
_TOOLS = ("Agent", "Task")
_UNKNOWN = "subagent"


class _Spawn(NamedTuple):
    """A tool call that asks for a subagent. It has no `seq` while its reply is still streaming."""

    call_id: str
    name: str
    prompt: str
    parent_id: str
    seq: int | None


class SubagentCapture(Capture):
    """Writes an `agent.start` before a subagent's first request, and labels all its requests."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._names: dict[str, str] = {}
        self._waiting: dict[str, _Spawn] = {}
        self._claimed: set[str] = set()

    def after_reply(self, flow: ModelFlow, calls: Sequence[tuple[ToolCall, int]]) -> None:
        """Remember each call that asks for a subagent."""
        for call, seq in calls:
            if call.id not in self._claimed and (spawn := _spawn_of(flow, call, seq)):
                self._waiting[call.id] = spawn

    def subagent_of(self, flow: ModelFlow) -> Subagent | None:
        """Name the subagent that made this request, and write its start if it is new."""
        agent_id = _agent_id(flow)
        if agent_id and agent_id not in self._names and not flow.side:
            self._start(agent_id, flow)
        return Subagent(self._names[agent_id], agent_id) if agent_id in self._names else None

    def _start(self, agent_id: str, flow: ModelFlow) -> None:
        event, causes = AgentStart(name=_UNKNOWN, agent_id=agent_id, tools=len(flow.request.tools)), []
        if spawn := self._claim(flow):
            event.name, event.tool_use_id, event.parent = (
                spawn.name,
                spawn.call_id,
                self._names.get(spawn.parent_id),
            )
            causes = [] if spawn.seq is None else [spawn.seq]
        self._names[agent_id] = event.name
        self.recorder.write(event, causes=causes)

    def _claim(self, flow: ModelFlow) -> _Spawn | None:
        """Find the call whose prompt opens this conversation. None if calls for different agents share it."""
        opening = (block for message in flow.request.messages[:1] for block in message.blocks)
        texts = {block.text.strip() for block in opening if isinstance(block, Text)}
        spawns = [spawn for spawn in (*self._waiting.values(), *self._streaming()) if spawn.prompt in texts]
        if len({(spawn.name, spawn.parent_id) for spawn in spawns}) != 1:
            return None
        self._claimed.add(spawns[0].call_id)
        self._waiting.pop(spawns[0].call_id, None)
        return spawns[0]

    def _streaming(self) -> Iterator[_Spawn]:
        """The calls in replies that are still streaming. Claude Code acts on each as soon as it arrives."""
        for flow, reply in self.recorder.open_replies():
            for call in (block for block in reply.blocks if isinstance(block, ToolCall)):
                if call.id not in self._claimed and (spawn := _spawn_of(flow, call, None)):
                    yield spawn


def _agent_id(flow: ModelFlow) -> str:
    agent_id = flow.http.headers.get(HEADER, "")
    return agent_id if len(agent_id) <= MAX_NAME else ""


def _spawn_of(flow: ModelFlow, call: ToolCall, seq: int | None) -> _Spawn | None:
    if call.name not in _TOOLS or not isinstance(call.input, dict):
        return None
    name, prompt = call.input.get("subagent_type") or "general-purpose", call.input.get("prompt")
    if not (isinstance(name, str) and len(name) <= MAX_NAME and isinstance(prompt, str)):
        return None
    return _Spawn(call.id, name, prompt.strip(), _agent_id(flow), seq)
