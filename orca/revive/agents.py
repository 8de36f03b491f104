"""How each agent is given a logged prompt and a logged reply."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from orca.adapters import Adapter
from orca.adapters.claude import CLAUDE
from orca.adapters.codex import CODEX
from orca.match.rules import Drift, Rules
from orca.wire import sse
from orca.wire.shape import Object, as_objects, dumps

_FULL = 10_000_000
"""More tokens than any model's context holds."""
_ESCALATION = re.compile(r"""(\bsandbox_permissions["']?: ?["'])require_escalated""")
_LISTED_STORE = re.compile(
    r"(?:^|(?<=\\n))(?:d[rwx-]{9}[^\n\\]{0,200} |\./)?\.orca/?(?:\n|\\n|\Z)", re.MULTILINE
)
"""A line of `ls` or `find`. A sandbox always has that folder, and the project need not have had it."""


@dataclass(frozen=True, kw_only=True)
class Driver:
    """What a revival knows of one agent, besides its adapter."""

    adapter: Adapter
    arguments: Callable[[str, bool], list[str]]
    """The arguments before a prompt, for a model, and for whether the conversation goes on."""
    asks_for_summary: str
    """Words in the request with which it compacts the conversation."""
    subagent_headers: tuple[str, ...]
    """A subagent's requests have all of these, and the last one names it."""
    content: str
    """The key of a reply's blocks."""
    events: Callable[[Object], Iterator[Object]]
    """A whole reply as a stream."""
    unasked: Callable[[Object], Object] = lambda block: block
    """Changes a call that the user approved, so that the agent runs it with nobody to ask."""
    before_summary: Callable[[Object], Object] = lambda body: body
    """Changes a reply so that the agent compacts next, whatever its limit is today."""
    wording: tuple[tuple[str, str], ...] = ()
    """Substitutions that bring the tool results of all its versions into one form."""
    drifts: tuple[Drift, ...] = ()
    """What differs between the user's machine and a sandbox."""

    @property
    def rules(self) -> Rules:
        return replace(self.adapter.rules, drifts=(*self.drifts, *self.adapter.rules.drifts))

    def stream(self, body: Object) -> bytes:
        return b"".join(sse.encode(dumps(event, escaped=True), event["type"]) for event in self.events(body))

    def comparable(self, result: str) -> str:
        """A tool's result without the agent's own notices and turns of phrase."""
        result = _LISTED_STORE.sub("", self.adapter.rules.separate(result)[0])
        for pattern, replacement in self.wording:
            result = re.sub(pattern, replacement, result, flags=re.MULTILINE)
        return result.strip()  # as Claude Code does where it appends a notice


def _message_events(body: Object) -> Iterator[Object]:
    blocks, usage = (
        as_objects(body.get("content")),
        body.get("usage") or {"input_tokens": 0, "output_tokens": 0},
    )
    start = {"id": "msg_orca", "type": "message", "role": "assistant"} | body
    yield {"type": "message_start", "message": start | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(blocks):
        deltas: list[Object] = []
        if (kind := block.get("type")) in ("tool_use", "server_tool_use"):
            deltas = [{"type": "input_json_delta", "partial_json": dumps(block.get("input"))}]
            block = block | {"input": {}}
        for key in ("text", "thinking", "signature") if kind in ("text", "thinking") else ():
            if key in block:
                deltas.append({"type": f"{key}_delta", key: block[key]})
                block = block | {key: ""}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if body.get("stop_reason") == "max_tokens" else "end_turn"
    reason = "tool_use" if any(block.get("type") == "tool_use" for block in blocks) else reason
    yield {"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": None}, "usage": usage}
    yield {"type": "message_stop"}


def _response_events(body: Object) -> Iterator[Object]:
    body = {"id": "resp_orca"} | body
    yield {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(as_objects(body.get("output"))):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": body}


def _unescalated(item: Object) -> Object:
    """Codex has no sandbox of its own to leave here, and refuses a command that asks to."""
    key = "input" if item.get("name") == "exec" else "arguments"
    return (
        item | {key: _ESCALATION.sub(r"\1use_default", text)}
        if isinstance(text := item.get(key), str)
        else item
    )


# Calls that the user refused are never served, so the agent need not ask before the others.
_CLAUDE = Driver(
    adapter=CLAUDE,
    arguments=lambda model, resumes: [
        *("-p", "--permission-mode=bypassPermissions"),
        *[f"--model={model}"] * bool(model),
        *["--continue"] * resumes,
    ],
    asks_for_summary="Your task is to create a detailed summary of",
    subagent_headers=("x-claude-code-agent-id",),
    content="content",
    events=_message_events,
    wording=(
        (r"^ *(\d+)[→\t]", r"\1\t"),
        (r"\A(The file .+ has been updated)(?s:.*)", r"\1"),
        (r" \(file state is current in your context[^)\n]*\)", ""),
    ),
    drifts=(Drift("home folder", r"(?<= )(/\S*?/\.claude/projects)/", maps=True),),
)
_CODEX = Driver(
    adapter=CODEX,
    arguments=lambda model, resumes: [
        *("exec", "--skip-git-repo-check"),
        *[f"--model={model}"] * bool(model),
        *["resume", "--last"] * resumes,
    ],
    asks_for_summary="CONTEXT CHECKPOINT COMPACTION",
    subagent_headers=("x-openai-subagent", "thread-id"),
    content="output",
    events=_response_events,
    unasked=_unescalated,
    before_summary=lambda body: (
        body | {"usage": {"input_tokens": _FULL, "output_tokens": 0, "total_tokens": _FULL}}
    ),
)
DRIVERS = {driver.adapter.id: driver for driver in (_CLAUDE, _CODEX)}
