"""A run as a trajectory in ATIF, the format that Harbor's tools read."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from orca.adapters import adapter_named
from orca.base.config import Price, load_config
from orca.base.errors import OrcaError
from orca.match.rules import Rules
from orca.record.billing import usage_of
from orca.report import content
from orca.report.usage import cost_of_reply
from orca.report.viewer.conversation import History
from orca.trace.events import AgentStart, ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent
from orca.trace.reader import Event, Trace
from orca.wire.model import Media, Opaque, Request, Text, Thinking, Tool
from orca.wire.parsing import FIELDS
from orca.wire.shape import present

VERSION = "ATIF-v1.8"
DISCLOSED = (
    "the system prompt, the prompts, the model's replies and reasoning, and each tool call with its result"
)
_TOTALS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")

Object = dict[str, Any]


def atif(trace: Trace, prices: Mapping[str, Price] | None = None) -> Object:
    """The main conversation, with a trajectory of its own for each subagent. Side calls are left out."""
    threads: dict[str, list[tuple[ModelRequest, ModelResponse]]] = {}
    for request, response in trace.exchanges():
        if response and response.status < 400 and not request.side:  # a failed call was made again
            threads.setdefault(request.agent_id, []).append((request, response))
    if "" not in threads:
        raise OrcaError(f"{trace.run_id} holds no reply of a model, and a trajectory needs a step")
    writer = _Writer(trace, load_config().prices if prices is None else prices, list(threads))
    main = writer.trajectory(threads.pop(""))
    extra = present(parent_run=trace.manifest.parent_run, exit_code=trace.exit_code)
    subagents = [writer.trajectory(exchanges) for exchanges in threads.values()]
    return main | present(subagent_trajectories=subagents or None, extra=extra or None)


class _Writer:
    def __init__(self, trace: Trace, prices: Mapping[str, Price], threads: list[str]) -> None:
        self._trace, self._prices = trace, prices
        self._ids = {name: f"{trace.run_id}/{name}" if name else trace.run_id for name in threads}
        self._effects: dict[int, list[Event]] = {}
        for event in trace.of(ToolCallEvent, ToolResultEvent, AgentStart):
            for cause in event.causes:
                self._effects.setdefault(cause, []).append(event)
        self._rules = Rules()
        with suppress(OrcaError):  # the run may be of an agent whose adapter is not installed
            self._rules = adapter_named(trace.manifest.adapter.id).rules

    def trajectory(self, exchanges: list[tuple[ModelRequest, ModelResponse]]) -> Object:
        steps: list[Object] = []
        history, told, tools = History(), set[str](), dict[str, Tool]()
        for event, response in exchanges:
            if request := self._request(event, history):
                tools |= {tool.name: tool for tool in request.tools}
                for source, text in self._news(request, told):
                    steps.append({"timestamp": event.ts, "source": source, "message": text})
            steps.append(self._reply(event, response))
        first, adapter = exchanges[0][0], self._trace.manifest.adapter
        definitions = [
            {
                "type": "function",
                "function": {"name": name, "description": t.description, "parameters": t.schema},
            }
            for name, t in tools.items()
        ]
        return {
            "schema_version": VERSION,
            "session_id": self._trace.run_id,
            "trajectory_id": self._ids[first.agent_id],
            "agent": present(
                name=first.agent or adapter.id,
                version=adapter.harness_version or "unknown",
                model_name=content.model_of(*exchanges[-1]),
                tool_definitions=definitions or None,
            ),
            "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
            "final_metrics": _totals(steps),
        }

    def _request(self, event: ModelRequest, history: History) -> Request | None:
        with suppress(OrcaError, ValueError):
            if (dialect := content.dialect_of(event)) and (body := self._trace.body(event)):
                return dialect.parse_request(event.path, history.read(body)[0])
        return None

    def _news(self, request: Request, told: set[str]) -> Iterator[tuple[str, str]]:
        """The source and text of what follows the model's last message. `told` holds what came before."""
        latest_first = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
        messages = list(latest_first)[::-1]
        # A compacted conversation starts again, with some of its old prompts.
        starts_again = len(messages) == len(request.messages) and self._trace.run_start.mode != "import"
        system, typed = [text for text in request.system if text not in told], []
        for role, block in ((message.role, block) for message in messages for block in message.blocks):
            if isinstance(block, Text):
                own, added = self._rules.separate(block.text) if role == "user" else ("", [block.text])
                system += added
                typed += [own] * bool(own.strip() and not (starts_again and own in told))
            elif isinstance(block, Media):
                typed.append(f"[{block.media_type or 'a file'}, left out]")
            elif isinstance(block, Opaque) and block.kind != FIELDS:
                system.append(content.as_text(block.raw))
        told.update(request.system, typed)
        yield from [("system", "\n\n".join(system))] * bool(system)
        yield from (("user", text) for text in typed)

    def _reply(self, request: ModelRequest, response: ModelResponse) -> Object:
        trace, model = self._trace, content.model_of(request, response)
        calls = [event for event in self._effects.get(response.seq, ()) if isinstance(event, ToolCallEvent)]
        results = [result for call in calls if (result := self._result(call))]
        metrics = None
        if tokens := usage_of(response):
            cost = cost_of_reply(model, response, self._prices)
            counts = (tokens.prompt, tokens.output, tokens.cache_read, cost)
            metrics = present(**dict(zip(_TOTALS, counts, strict=True)))
        return present(
            timestamp=response.ts,
            source="agent",
            model_name=model or None,
            message=content.said(trace, response),
            reasoning_content=content.said(trace, response, Thinking) or None,
            tool_calls=[
                {
                    "tool_call_id": _call_id(call),
                    "function_name": call.name,
                    "arguments": call.arguments
                    if isinstance(call.arguments, dict)
                    else {"input": call.arguments},
                }
                for call in calls
            ]
            or None,
            observation={"results": results} if results else None,
            metrics=metrics,
            extra={"orca_seq": response.seq, "orca_turn": request.turn},
        )

    def _result(self, call: ToolCallEvent) -> Object | None:
        effects = self._effects.get(call.seq, [])
        result = next((event for event in effects if isinstance(event, ToolResultEvent)), None)
        started = [e.agent_id for e in effects if isinstance(e, AgentStart) and e.agent_id]
        refs = [{"trajectory_id": self._ids[name]} for name in started if name in self._ids]
        if not (result or refs):
            return None
        return present(
            source_call_id=_call_id(call),
            content=content.output(self._trace, result) if result else None,
            subagent_trajectory_ref=refs or None,
            extra={"is_error": True} if result and result.is_error else None,
        )


def _call_id(call: ToolCallEvent) -> str:
    return call.tool_use_id or f"call_{call.seq}"


def _totals(steps: list[Object]) -> Object:
    """A total is left out unless every reply has its part."""
    metrics = [step.get("metrics", {}) for step in steps if step["source"] == "agent"]
    known = (name for name in _TOTALS if all(name in each for each in metrics))
    return {f"total_{name}": sum(each[name] for each in metrics) for name in known} | {
        "total_steps": len(steps)
    }
