"""OpenAI Responses. The field lists are the SDK's, and the few more that Codex sends."""

import json
import time

from .chat import error
from .checks import check_fields, check_name, check_typed, is_sealed, new_id, require, seal, text_of

__all__ = ["NAME", "error", "events", "read", "whole"]

NAME = "openai-responses"
OPTIONAL = """access_programs background background_options client_metadata context_management conversation
    image include instructions max_output_tokens max_tool_calls metadata moderation parallel_tool_calls
    previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning
    safety_identifier service_tier storage_routing store stream stream_options temperature text tool_choice
    tools top_logprobs top_p truncation user"""
EVERY_ITEM = "id status internal_chat_message_metadata_passthrough"
UNCHECKED = """item_reference compaction web_search_call local_shell_call local_shell_call_output
    tool_search_call tool_search_output agent_message"""
ITEMS = {
    "message": ("role content", f"{EVERY_ITEM} phase"),
    "reasoning": ("summary", f"{EVERY_ITEM} content encrypted_content"),
    "function_call": ("call_id name arguments", f"{EVERY_ITEM} caller namespace"),
    "function_call_output": ("call_id output", f"{EVERY_ITEM} caller name namespace"),
    "custom_tool_call": ("call_id name input", f"{EVERY_ITEM} caller namespace"),
    "custom_tool_call_output": ("call_id output", f"{EVERY_ITEM} caller name"),
    "additional_tools": ("role tools", EVERY_ITEM),
    **dict.fromkeys(UNCHECKED.split()),
}
INPUT_PARTS = {
    "input_text": ("text", "prompt_cache_breakpoint"),
    "input_image": ("", "detail file_id image_url prompt_cache_breakpoint"),
    "input_file": ("", "detail file_data file_id file_url filename prompt_cache_breakpoint"),
}
OUTPUT_PARTS = {"output_text": ("text", "annotations logprobs"), "refusal": ("refusal", "")}
TOOL = "allowed_callers defer_loading description format output_schema parameters strict"
HEX = "0123456789abcdef"


def read(ask):
    body = ask.json
    check_fields(body, "body", "model input", OPTIONAL)
    require((body.get("max_output_tokens") or 16) >= 16, "max_output_tokens: below the minimum of 16")
    ask.model, ask.system = body["model"], body.get("instructions") or ""
    _read_tools(ask, body.get("tools") or ())
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    waiting = {}
    for index, item in enumerate(items):
        _read_item(ask, {"type": "message", **item}, f"input.{index}", waiting)
    require(not waiting, f"No tool output found for calls {list(waiting)}.")


def _read_tools(ask, tools):
    for tool in tools:
        if tool["type"] == "namespace":
            _read_tools(ask, tool["tools"])
            continue
        if tool["type"] in ("function", "custom"):
            check_fields(tool, "tools", "type name", TOOL)
            check_name(tool["name"], "tools.name", 128)
        ask.tools.append(tool.get("name", tool["type"]))


def _read_item(ask, item, where, waiting):
    check_typed(item, where, ITEMS)
    kind = item["type"]
    if kind == "message":
        require(item["role"] in ("user", "assistant", "system", "developer"), f"{where}.role: invalid value")
        _check_parts(item["content"], where, OUTPUT_PARTS if item["role"] == "assistant" else INPUT_PARTS)
        ask.hear(item["role"], text_of(item["content"]))
    elif kind == "additional_tools":
        _read_tools(ask, item["tools"])
    elif kind == "reasoning":
        if item.get("encrypted_content") is not None:
            valid = is_sealed(item["encrypted_content"], NAME)
            require(valid, f"{where}: The encrypted content could not be verified.")
        ask.hear("assistant", "")
    elif kind in ("function_call", "custom_tool_call"):
        require(len(item["call_id"]) <= 64, f"{where}.call_id: string too long")
        require(isinstance(item.get("arguments", item.get("input")), str), f"{where}: expected a string")
        waiting[item["call_id"]] = f"{kind}_output"
        ask.hear("assistant", "")
    elif kind in ("function_call_output", "custom_tool_call_output"):
        paired = waiting.pop(item["call_id"], None) == kind or ask.json.get("previous_response_id")
        require(paired, f"No tool call found for {kind} with call_id {item['call_id']}.")
        _check_parts(item["output"], where, INPUT_PARTS)
        ask.hear("tool", "")
        ask.tool_results.append(text_of(item["output"]))


def _check_parts(content, where, shapes):
    for index, part in enumerate(() if isinstance(content, str) else content):
        check_typed(part, f"{where}.content.{index}", shapes)


def whole(step, ask):
    fresh, output, cached = step.tokens(ask)
    return {
        "id": new_id("resp_", 50, HEX),
        "object": "response",
        "created_at": int(time.time()),
        "status": "incomplete" if step.truncated else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if step.truncated else None,
        "model": ask.model,
        "output": list(_items(step)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": fresh + cached,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": fresh + cached + output,
        },
    }


def _items(step):
    def item(kind, prefix, **fields):
        return {"id": new_id(prefix, 50, HEX), "type": kind, **fields}

    if step.thinking is not None:
        summary = [{"type": "summary_text", "text": step.thinking}]
        yield item("reasoning", "rs_", summary=summary, encrypted_content=seal(NAME))
    if step.text or not step.calls:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        yield item("message", "msg_", status="completed", role="assistant", content=content)
    for name, input in step.calls:
        namespace, _, name = name.rpartition(".")
        common = {"status": "completed", "call_id": new_id("call_"), "name": name}
        common |= {"namespace": namespace} if namespace else {}
        if isinstance(input, str):
            yield item("custom_tool_call", "ctc_", **common, input=input)
        else:
            yield item("function_call", "fc_", **common, arguments=json.dumps(input, ensure_ascii=False))


def events(step, ask):
    for number, (suffix, fields) in enumerate(_happenings(step, whole(step, ask))):
        yield f"response.{suffix}", {"type": f"response.{suffix}", "sequence_number": number, **fields}


def _happenings(step, response):
    opening = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    for index, item in enumerate(response["output"]):
        blank = {"summary": [], "content": [], "arguments": "", "input": "", "status": "in_progress"}
        added = {name: blank.get(name, value) for name, value in item.items()}
        yield "output_item.added", {"output_index": index, "item": added}
        for suffix, fields in _item_events(step, item):
            yield suffix, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _item_events(step, item):
    def streamed(name, field, text, **extra):
        for piece in step.pieces(text):
            yield f"{name}.delta", {"delta": piece, **extra}
        yield f"{name}.done", {field: text, **extra}

    def part(value, name, text_name, where, **extra):
        yield f"{name}.added", {"part": {**value, "text": ""}, **where}
        yield from streamed(text_name, "text", value["text"], **where, **extra)
        yield f"{name}.done", {"part": value, **where}

    if item["type"] == "message":
        return part(item["content"][0], "content_part", "output_text", {"content_index": 0}, logprobs=[])
    if item["type"] == "reasoning":
        return part(
            item["summary"][0], "reasoning_summary_part", "reasoning_summary_text", {"summary_index": 0}
        )
    if item["type"] == "function_call":
        return streamed("function_call_arguments", "arguments", item["arguments"])
    return streamed("custom_tool_call_input", "input", item["input"])
