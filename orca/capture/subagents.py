"""Claude Code's subagents, read from the wire: a header marks their requests, and a tool call starts each."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from orca.record.flow import ModelFlow
from orca.record.hooks import RecorderHooks, Subagent
from orca.wire.model import Text, ToolCall

if TYPE_CHECKING:
    from orca.record.recorder import Recorder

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


class SubagentCapture(RecorderHooks):
    """Writes an `agent.start` before a subagent's first request, and labels all its requests."""

    def __init__(self, recorder: "Recorder") -> None:
        self._recorder = recorder
        self._names: dict[str, str] = {}
        self._waiting: dict[str, _Spawn] = {}
        self._claimed: set[str] = set()

    def after_reply(self, exchange: ModelFlow, calls: Sequence[tuple[ToolCall, int]]) -> None:
        """Remember each call that asks for a subagent."""
        for call, seq in calls:
            if call.id not in self._claimed and (spawn := _spawn_of(exchange, call, seq)):
                self._waiting[call.id] = spawn

    def subagent_of(self, exchange: ModelFlow) -> Subagent | None:
        """The attrs that say whose request this is."""
        agent_id = _agent_id(exchange)
        if agent_id and agent_id not in self._names and not exchange.side:
            self._start(agent_id, exchange)
        return Subagent(self._names[agent_id], agent_id) if agent_id in self._names else None

    def _start(self, agent_id: str, exchange: ModelFlow) -> None:
        attrs = {"name": _UNKNOWN, "agent_id": agent_id, "tools": len(exchange.request.tools)}
        causes = []
        if spawn := self._claim(exchange):
            attrs |= {"name": spawn.name, "tool_use_id": spawn.call_id}
            attrs |= {"parent": self._names[spawn.parent_id]} if spawn.parent_id in self._names else {}
            causes = [] if spawn.seq is None else [spawn.seq]
        self._names[agent_id] = spawn.name if spawn else _UNKNOWN
        self._recorder.event("agent.start", "harness", attrs=attrs, causes=causes)

    def _claim(self, exchange: ModelFlow) -> _Spawn | None:
        """The call whose prompt this conversation opens with, unless calls for different agents share it."""
        opening = (block for message in exchange.request.messages[:1] for block in message.blocks)
        texts = {block.text.strip() for block in opening if isinstance(block, Text)}
        spawns = [spawn for spawn in (*self._waiting.values(), *self._streaming()) if spawn.prompt in texts]
        if len({(spawn.name, spawn.parent_id) for spawn in spawns}) != 1:
            return None
        self._claimed.add(spawns[0].call_id)
        self._waiting.pop(spawns[0].call_id, None)
        return spawns[0]

    def _streaming(self) -> Iterator[_Spawn]:
        """Claude Code starts a tool as soon as its call has arrived, before the rest of the reply."""
        for exchange, reply in self._recorder.open_replies():
            for call in (block for block in reply.blocks if isinstance(block, ToolCall)):
                if call.id not in self._claimed and (spawn := _spawn_of(exchange, call, None)):
                    yield spawn


def _agent_id(exchange: ModelFlow) -> str:
    agent_id = exchange.http.headers.get(HEADER, "")
    return agent_id if len(agent_id) <= MAX_NAME else ""


def _spawn_of(exchange: ModelFlow, call: ToolCall, seq: int | None) -> _Spawn | None:
    if call.name not in _TOOLS or not isinstance(call.input, dict):
        return None
    name, prompt = call.input.get("subagent_type") or "general-purpose", call.input.get("prompt")
    if not (isinstance(name, str) and len(name) <= MAX_NAME and isinstance(prompt, str)):
        return None
    return _Spawn(call.id, name, prompt.strip(), _agent_id(exchange), seq)
