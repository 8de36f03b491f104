"""Anthropic Messages. The field lists are those of the SDK's beta parameter types."""

import itertools
import json

from .checks import check_fields, check_name, check_typed, is_bound, is_sealed, new_id, require, seal, text_of

NAME = "anthropic"
OPTIONAL = """billing_policy cache_control compaction container context_management diagnostics
    fallback_credit_token fallbacks inference_geo mcp_servers metadata output_config output_format resumption
    server_timeout_minutes service_tier speed stop_sequences stream system temperature thinking thread
    tool_choice tools top_k top_p"""
TOOL = """allowed_callers cache_control defer_loading description eager_input_streaming input_examples
    strict type"""
UNCHECKED = """search_result server_tool_use web_search_tool_result web_fetch_tool_result mcp_tool_use
    mcp_tool_result container_upload compaction tool_reference tool_addition tool_removal"""
BLOCKS = {
    "text": ("text", "cache_control citations"),
    "image": ("source", "cache_control transformations"),
    "document": ("source", "cache_control citations context title"),
    "thinking": ("thinking signature", ""),
    "redacted_thinking": ("data", ""),
    "tool_use": ("id name input", "cache_control caller toolset_name"),
    "tool_result": ("tool_use_id", "cache_control content is_error status toolset_name"),
    **dict.fromkeys(UNCHECKED.split()),
}
ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def read(ask):
    body = ask.json
    check_fields(body, "body", "model messages max_tokens", OPTIONAL)
    require(body["messages"], "messages: at least one message is required")
    ask.model, ask.system = body["model"], text_of(body.get("system"))
    for index, tool in enumerate(body.get("tools") or ()):
        if tool.get("type") in (None, "custom"):
            check_fields(tool, f"tools.{index}", "name input_schema", TOOL)
            check_name(tool["name"], f"tools.{index}.name", 128)
            require(
                tool["input_schema"].get("type") == "object", f"tools.{index}.input_schema.type: not object"
            )
        ask.tools.append(tool.get("name", tool.get("type")))
    for index, message in enumerate(body["messages"]):
        _check_message(message, f"messages.{index}")
        for block in _blocks([message], "thinking") if ask.by_model else ():
            ask.unbound += not is_bound(block["signature"], _prefix(body, index))
        ask.hear(message["role"], text_of(message["content"]))
        ask.tool_results += [text_of(block.get("content")) for block in _blocks([message], "tool_result")]
    _check_pairs(body["messages"])


def _prefix(body, end):
    """What the thinking of the message at `end` is bound to."""
    said = [(message["role"], text_of(message["content"])) for message in body["messages"][:end]]
    return json.dumps(
        [text_of(body.get("system")), [tool.get("name") for tool in body.get("tools") or ()], said]
    )


def _blocks(messages, kind):
    lists = (message["content"] for message in messages if isinstance(message["content"], list))
    return [block for blocks in lists for block in blocks if block["type"] == kind]


def _check_message(message, where):
    check_fields(message, where, "role content", "clear_at output_config")
    require(message["role"] in ("user", "assistant", "system"), f"{where}.role: unexpected role")
    require(message["content"] or message["role"] == "system", f"{where}: content must be non-empty")
    _check_content(message["content"], f"{where}.content")


def _check_content(content, place):
    for index, block in enumerate(content if isinstance(content, list) else ()):
        where = f"{place}.{index}"
        check_typed(block, where, BLOCKS)
        if block["type"] == "text":
            require(block["text"], f"{where}: text content blocks must be non-empty")
        elif block["type"] == "thinking":
            valid = is_sealed(block["signature"], NAME, block["thinking"])
            require(valid, f"{where}: Invalid `signature` in `thinking` block")
        elif block["type"] == "tool_use":
            check_name(block["id"], f"{where}.id", 256)
            require(isinstance(block["input"], dict), f"{where}.input: Input should be a valid dictionary")
        elif block["type"] == "tool_result":
            _check_content(block.get("content"), f"{where}.content")


def _check_pairs(messages):
    ids = [block["id"] for block in _blocks(messages, "tool_use")]
    require(len(ids) == len(set(ids)), "messages: `tool_use` ids must be unique")
    waiting = []
    for _, group in itertools.groupby(messages, lambda message: message["role"] == "assistant"):
        turn = list(group)
        answered = sorted(block["tool_use_id"] for block in _blocks(turn, "tool_result"))
        require(answered == waiting, f"messages: `tool_use` ids {waiting} got `tool_result` ids {answered}")
        waiting = sorted(block["id"] for block in _blocks(turn, "tool_use"))
    require(not waiting, f"messages: `tool_use` ids were found without `tool_result` blocks: {waiting}")


def error(status, message):
    return {"type": "error", "error": {"type": ERRORS.get(status, "api_error"), "message": message}}


def whole(step, ask):
    content = []
    if step.thinking is not None:
        signature = seal(NAME, step.thinking, _prefix(ask.json, None) if ask.by_model else "")
        content.append({"type": "thinking", "thinking": step.thinking, "signature": signature})
    if step.text:
        content.append({"type": "text", "text": step.text})
    for name, input in step.calls:
        content.append({"type": "tool_use", "id": new_id("toolu_01", 22), "name": name, "input": input})
    fresh, output, cached = step.tokens(ask)
    dropped = [{"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}] * ask.unbound
    return {
        **({"input_transformations": dropped} if "block_binding" in ask.json.get("thinking", ()) else {}),
        "id": new_id("msg_01", 22),
        "type": "message",
        "role": "assistant",
        "model": ask.model,
        "content": content,
        "stop_reason": "max_tokens" if step.truncated else "tool_use" if step.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": fresh,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": output,
        },
    }


def events(step, ask):
    message = whole(step, ask)
    usage = message["usage"]
    opening = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield _event("message_start", message=opening)
    yield _event("ping")
    for index, block in enumerate(message["content"]):
        blank, deltas = _split(step, block)
        yield _event("content_block_start", index=index, content_block={**block, **blank})
        for delta in deltas:
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=ending, usage={"output_tokens": usage["output_tokens"]})
    yield _event("message_stop")


def _split(step, block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in step.pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in step.pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"thinking": "", "signature": ""}, deltas
    pieces = ["", *step.pieces(json.dumps(block["input"], ensure_ascii=False))]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]


def _event(name, **fields):
    return name, {"type": name, **fields}
