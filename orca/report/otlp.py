"""A run as OTLP/JSON spans, after the GenAI conventions. Prompts, arguments and output stay out."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from orca.record.billing import usage_of
from orca.report.content import model_of
from orca.report.suspects import steps_of
from orca.trace.events import ModelRequest, ModelResponse, ToolCallEvent
from orca.trace.reader import Event, Trace
from orca.version import __version__

SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
DISCLOSED = "the names of the agent, its models and its tools; times, token counts and failures; no content"
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_PROVIDERS = {"anthropic": "anthropic", "gemini": "gcp.gemini", "bedrock-converse": "aws.bedrock"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Attributes = Mapping[str, str | int | bool | list[str] | None]


def otlp(trace: Trace) -> dict[str, Any]:
    """An `ExportTraceServiceRequest`: one span for the agent and, under it, one for each model and tool call.

    Ids come from the run's id, so exporting twice gives the same spans.
    """
    spans = [_agent(trace), *_chats(trace), *_tools(trace)] if trace.events else []
    resource = {
        "service.name": trace.manifest.adapter.id,
        "service.version": trace.manifest.adapter.harness_version,
    }
    scope = {"scope": {"name": "orca", "version": __version__}, "schemaUrl": SCHEMA, "spans": spans}
    return {"resourceSpans": [{"resource": {"attributes": _attributes(resource)}, "scopeSpans": [scope]}]}


def _agent(trace: Trace) -> dict[str, Any]:
    manifest = trace.manifest
    first = next((event for event in trace.of(ModelRequest) if not event.side), None)
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": _provider(first),
        "gen_ai.agent.name": manifest.adapter.id,
        "process.exit.code": trace.exit_code,
        "orca.parent_run": manifest.parent_run,
        "orca.fork_point": manifest.fork_point,
    }
    error = "cut_off" if trace.exit_code is None else str(trace.exit_code or "")
    name = f"invoke_agent {manifest.adapter.id}"
    return _span(trace, name, _INTERNAL, None, trace.events[-1], attributes, error)


def _chats(trace: Trace) -> Iterator[dict[str, Any]]:
    for request, response in trace.exchanges():
        operation = "generate_content" if request.dialect == "gemini" else "chat"
        attributes: Attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _provider(request),
            "gen_ai.request.model": request.model,
            **(_answer(request, response) if response else {}),
        }
        name = f"{operation} {request.model}".strip()
        yield _span(
            trace, name, _CLIENT, request, response or trace.events[-1], attributes, _failure(response)
        )


def _answer(request: ModelRequest, response: ModelResponse) -> Attributes:
    tokens, stop = usage_of(response), response.stop_reason
    return {
        "gen_ai.response.model": model_of(request, response),
        "gen_ai.response.finish_reasons": [stop] if stop else None,
        "gen_ai.usage.input_tokens": tokens.prompt if tokens else None,  # here it includes the cached ones
        "gen_ai.usage.output_tokens": tokens.output if tokens else None,
        "gen_ai.usage.cache_read.input_tokens": tokens.cache_read if tokens else None,
        "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write if tokens else None,
        "orca.replayed": response.source == "trace",
    }


def _failure(response: ModelResponse | None) -> str:
    if response is None:
        return "no_response"
    if response.status >= 400:
        return str(response.status)
    return "stream_error" if response.aborted or response.error else ""


def _tools(trace: Trace) -> Iterator[dict[str, Any]]:
    for step in steps_of(trace):
        call, result = step.event, step.result
        if isinstance(call, ToolCallEvent):
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.id": call.tool_use_id,
            }
            name = f"execute_tool {call.name}".strip()
            error = "tool_error" if step.failed else ""
            yield _span(trace, name, _INTERNAL, call, result or call, attributes, error)


def _provider(request: ModelRequest | None) -> str:
    """The API that the client spoke, which is all that the conventions ask of an instrumentation."""
    return _PROVIDERS.get((request and request.dialect) or "anthropic", "openai")


def _span(
    trace: Trace, name: str, kind: int, start: Event | None, end: Event, attributes: Attributes, error: str
) -> dict[str, Any]:
    """The span that begins at `start`, or the root."""
    began = _nanoseconds(start or trace.events[0])
    ours = {"orca.seq": start.seq, "orca.turn": start.turn} if start else {}
    common = {"gen_ai.conversation.id": trace.run_id, "error.type": error}
    return {
        "traceId": _id(trace, "trace", 32),
        "spanId": _id(trace, str(start.seq) if start else "root", 16),
        **({"parentSpanId": _id(trace, "root", 16)} if start else {}),
        "name": _encodable(name),
        "kind": kind,
        "startTimeUnixNano": str(began),
        "endTimeUnixNano": str(max(began, _nanoseconds(end))),
        "attributes": _attributes({**attributes, **common, **ours}),
        "status": {"code": _ERROR} if error else {},
    }


def _id(trace: Trace, name: str, digits: int) -> str:
    return sha256(f"{trace.run_id}/{name}".encode()).hexdigest()[:digits]


def _nanoseconds(event: Event) -> int:
    microseconds = (datetime.fromisoformat(event.ts) - _EPOCH) // timedelta(microseconds=1)
    return min(max(microseconds * 1000, 0), (1 << 64) - 1)


def _attributes(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(v)} for key, v in attributes.items() if v is not None and v != ""]


def _value(value: str | int | bool | list[str]) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {"stringValue": _encodable(value)}


def _encodable(text: str) -> str:
    """Protobuf takes no lone surrogate."""
    return text.encode(errors="replace").decode()
