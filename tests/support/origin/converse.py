"""Bedrock's Converse, answered by way of the Messages dialect. AWS's own description checks each request."""

import functools

import botocore.session
from botocore.validate import ParamValidator

from .checks import require


@functools.cache
def request_shape():
    return botocore.session.Session().get_service_model("bedrock-runtime").shape_for("ConverseRequest")


def as_messages(model, body):
    problems = ParamValidator().validate({"modelId": model, **body}, request_shape())
    require(not problems.has_errors(), problems.generate_report())
    roles = [message["role"] for message in body["messages"]]
    require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "A conversation must alternate")
    blocks = [block for message in body["messages"] for block in message["content"]]
    require("toolConfig" in body or not any("toolUse" in b for b in blocks), "toolConfig must be defined")
    limit = body.get("inferenceConfig", {}).get("maxTokens", 512)
    if "llama" in model:
        require(limit <= 8192, "The maximum tokens you requested exceeds the model limit of 8192.")
        require(not any("cachePoint" in b for b in blocks), "Your request did not allow prompt caching.")
        require(
            not any("status" in b.get("toolResult", ()) for b in blocks), "No support for the status field."
        )
    specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
    return {
        "max_tokens": limit,
        "system": _content(body.get("system", ())),
        "messages": [{"role": m["role"], "content": _content(m["content"])} for m in body["messages"]],
        "tools": [{"name": spec["name"], "input_schema": spec["inputSchema"]["json"]} for spec in specs],
    }


def _content(blocks):
    return [_block(*pair) for block in blocks for pair in block.items() if pair[0] != "cachePoint"]


def _block(kind, value):
    if kind == "toolUse":
        return {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value["input"]}
    if kind == "toolResult":
        return {
            "type": "tool_result",
            "tool_use_id": value["toolUseId"],
            "content": _content(value["content"]),
        }
    if kind == "reasoningContent":
        thought = value["reasoningText"]
        return {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature", "")}
    return (
        {"type": kind, "source": value["source"]} if kind == "image" else {"type": "text", "text": str(value)}
    )


def whole(message):
    def block(b):
        if b["type"] == "thinking":
            return {
                "reasoningContent": {"reasoningText": {"text": b["thinking"], "signature": b["signature"]}}
            }
        if b["type"] == "tool_use":
            return {"toolUse": {"toolUseId": b["id"], "name": b["name"], "input": b["input"]}}
        return {"text": b["text"]}

    output = {"message": {"role": "assistant", "content": [block(b) for b in message["content"]]}}
    return {"output": output, "stopReason": message["stop_reason"], **_metadata(message["usage"])}


def events(stream):
    for name, event in stream:
        place, delta = {"contentBlockIndex": event.get("index")}, event.get("delta")
        if name == "message_start":
            usage = event["message"]["usage"]
            yield "messageStart", {"role": "assistant"}
        elif name == "content_block_start" and (block := event["content_block"])["type"] == "tool_use":
            yield (
                "contentBlockStart",
                place | {"start": {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}},
            )
        elif name == "content_block_delta":
            ((field, text),) = (pair for pair in delta.items() if pair[0] != "type")
            forms = {
                "text": {"text": text},
                "partial_json": {"toolUse": {"input": text}},
                "thinking": {"reasoningContent": {"text": text}},
                "signature": {"reasoningContent": {"signature": text}},
            }
            yield "contentBlockDelta", place | {"delta": forms[field]}
        elif name == "content_block_stop":
            yield "contentBlockStop", place
        elif name == "message_delta":
            yield "messageStop", {"stopReason": delta["stop_reason"]}
            yield "metadata", _metadata(usage | event["usage"])


def _metadata(usage):
    fresh, output, cached = (usage[f"{name}_tokens"] for name in ("input", "output", "cache_read_input"))
    counts = {"inputTokens": fresh, "outputTokens": output, "cacheReadInputTokens": cached}
    return {"usage": counts | {"totalTokens": fresh + output + cached}, "metrics": {"latencyMs": 1}}
