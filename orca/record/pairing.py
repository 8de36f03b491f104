"""Find the tool call that each tool result answers. No I/O.

Ids are not enough. Gemini's are optional and its clients invent their own, and some servers
give the same id in every turn.
"""

from typing import NamedTuple

from orca.wire.model import Request, ToolCall, ToolResult


class _ResultAndCall(NamedTuple):
    """A tool result, and its call as the agent's own history has it, if it has one."""

    result: ToolResult
    asked: ToolCall | None


class Pairing:
    """The calls that are written and have no result yet."""

    def __init__(self) -> None:
        self._waiting: dict[int, ToolCall] = {}
        self._answered: set[str] = set()

    @property
    def has_waiting(self) -> bool:
        """Whether any call has no result yet."""
        return bool(self._waiting)

    def called(self, call: ToolCall, seq: int) -> None:
        """Remember a tool call that was written at `seq`."""
        self._waiting[seq] = call
        self._answered.discard(call.id)

    def awaits(self, request: Request) -> bool:
        """Whether every result that ends this request has its call written."""
        return all(self._find(answer) is not None for answer in _answers(request))

    def take(self, request: Request) -> list[tuple[ToolResult, int | None, str]]:
        """The results that are new in this request, each with the seq and the name of its call."""
        taken = []
        for answer in _answers(request):
            if answer.result.id not in self._answered:
                self._answered.add(answer.result.id)
                seq = self._find(answer)
                call = answer.asked if seq is None else self._waiting.pop(seq)
                taken.append((answer.result, seq, call.name if call else "unknown"))
        return taken

    def _find(self, answer: _ResultAndCall) -> int | None:
        """The newest call that has the id and is the same call, or failing that, one of the two."""
        result, asked = answer
        ids = (result.id, asked.id if asked else None)
        fits = (
            (call.id in ids, bool(asked and (call.name, call.input) == (asked.name, asked.input)), seq)
            for seq, call in self._waiting.items()
        )
        same_id, same_call, seq = max(fits, default=(False, False, None))
        return seq if same_id or same_call else None


def _answers(request: Request) -> list[_ResultAndCall]:
    """The results that follow the model's last message. Where no id agrees, they are in the calls' order."""
    results: list[ToolResult] = []
    calls: list[ToolCall] = []
    for message in reversed(request.messages):
        if message.role == "assistant":
            calls = [block for block in message.blocks if isinstance(block, ToolCall)]
            break
        results[:0] = [block for block in message.blocks if isinstance(block, ToolResult)]
    by_id = {call.id: call for call in calls}
    if len(calls) == len(results) and not any(result.id in by_id for result in results):
        return list(map(_ResultAndCall, results, calls))
    return [_ResultAndCall(result, by_id.get(result.id)) for result in results]
