"""One conversation and one reply, written out in each API's own words."""

import json

from orca.wire.dialect import dialect_named
from orca.wire.translate import Translation

ANTHROPIC, CHAT, RESPONSES, GEMINI = APIS = ("anthropic", "openai", "openai-responses", "gemini")
PAIRS = [(client, target) for client in APIS for target in APIS if client != target]
MODELS = {ANTHROPIC: "claude-haiku-4-5", CHAT: "gpt-4.1", RESPONSES: "gpt-5-mini", GEMINI: "gemini-2.5-pro"}

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
PNG = "iVBORw0KGgo="
PNG_URL = f"data:image/png;base64,{PNG}"
TEXT = "Look: 北🦀\u2028done"
INPUTS = [{"path": "北🦀.py"}, {"path": 'b "c"\n', "n": 2**70}]
ARGUMENTS = [json.dumps(value, ensure_ascii=False) for value in INPUTS]


def request_body(api):
    """The user shows an image, the model reads two files at once, and both results are in."""
    calls, results = [("c1", {"path": "a"}), ("c2", {"path": "b"})], [("c1", "A"), ("c2", "B")]
    tool = {"name": "read", "description": "Read a file"}
    if api == ANTHROPIC:
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
        uses = [{"type": "tool_use", "id": i, "name": "read", "input": value} for i, value in calls]
        answers = [{"type": "tool_result", "tool_use_id": i, "content": text} for i, text in results]
        messages = [
            {"role": "user", "content": [{"type": "text", "text": "Fix it"}, image]},
            {"role": "assistant", "content": [{"type": "text", "text": "Reading"}, *uses]},
            {"role": "user", "content": answers},
        ]
        tools = [tool | {"input_schema": SCHEMA}]
        return {"model": "m", "max_tokens": 999, "system": "Be brief", "messages": messages, "tools": tools}
    if api == CHAT:
        image = {"type": "image_url", "image_url": {"url": PNG_URL}}
        uses = [
            {"id": i, "type": "function", "function": {"name": "read", "arguments": json.dumps(value)}}
            for i, value in calls
        ]
        messages = [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [{"type": "text", "text": "Fix it"}, image]},
            {"role": "assistant", "content": "Reading", "tool_calls": uses},
            *({"role": "tool", "tool_call_id": i, "content": text} for i, text in results),
        ]
        tools = [{"type": "function", "function": tool | {"parameters": SCHEMA}}]
        options = {"max_tokens": 999, "stream_options": {"include_usage": True}}
        return {"model": "m", "messages": messages, "tools": tools, **options}
    if api == RESPONSES:
        image = {"type": "input_image", "image_url": PNG_URL}
        items = [
            {"role": "user", "content": [{"type": "input_text", "text": "Fix it"}, image]},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Reading", "annotations": []}]},
            *(
                {"type": "function_call", "call_id": i, "name": "read", "arguments": json.dumps(v)}
                for i, v in calls
            ),
            *({"type": "function_call_output", "call_id": i, "output": text} for i, text in results),
        ]
        tools = [{"type": "function", **tool, "parameters": SCHEMA}]
        return {
            "model": "m",
            "max_output_tokens": 999,
            "instructions": "Be brief",
            "input": items,
            "tools": tools,
        }
    uses = [{"functionCall": {"id": i, "name": "read", "args": value}} for i, value in calls]
    answers = [{"functionResponse": {"id": i, "name": "read", "response": {"output": t}}} for i, t in results]
    return {
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [
            {
                "role": "user",
                "parts": [{"text": "Fix it"}, {"inlineData": {"mimeType": "image/png", "data": PNG}}],
            },
            {"role": "model", "parts": [{"text": "Reading"}, *uses]},
            {"role": "user", "parts": answers},
        ],
        "tools": [{"functionDeclarations": [tool | {"parametersJsonSchema": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 999},
    }


def parse(api, body=None, *, stream=False, **changes):
    dialect = dialect_named(api)
    body = (request_body(api) if body is None else body) | changes
    return dialect.parse_request(dialect.path_for("m", stream), body | {"stream": stream})


def translation(client, target, body=None, *, stream=True, model=None, **changes):
    request = parse(client, body, stream=stream, **changes)
    return Translation(request, dialect_named(target), model or MODELS[target])


def carry(translated, *chunks, status=200):
    translated.start(status)
    return b"".join(map(translated.feed, chunks)) + translated.finish()


def stream_of(events, newline="\n"):
    lines = [": hello", ""]
    for event in events:
        lines += [f"event: {event['type']}"] if "type" in event else []
        lines += [f"data: {event if event == '[DONE]' else json.dumps(event, ensure_ascii=False)}", ""]
    return "".join(line + newline for line in lines).encode()


def chunk(finish=None, **delta):
    return {"model": "served", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def reply_events(api, name="read", arguments=ARGUMENTS):
    """Thinking, TEXT and parallel calls, interleaved where the API allows: 10 in, 90 cached, 7 out."""
    halves = [(n, text[:9]) for n, text in enumerate(arguments)] + [
        (n, text[9:]) for n, text in enumerate(arguments)
    ]
    return {ANTHROPIC: _message, CHAT: _completion, RESPONSES: _response, GEMINI: _candidates}[api](
        name, arguments, halves
    )


def _message(name, arguments, halves):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}
    thoughts = {"type": "thinking_delta", "thinking": "Hm"}, {"type": "signature_delta", "signature": "sig"}
    events = [
        {"type": "message_start", "message": {"model": "served", "content": [], "usage": usage}},
        {"type": "ping"},
        *block(0, {"type": "thinking", "thinking": ""}, *thoughts),
        *block(
            1,
            {"type": "text", "text": ""},
            *({"type": "text_delta", "text": t} for t in (TEXT[:7], TEXT[7:])),
        ),
    ]
    for n in range(len(arguments)):
        pieces = ({"type": "input_json_delta", "partial_json": text} for i, text in halves if i == n)
        events += block(2 + n, {"type": "tool_use", "id": f"id{n}", "name": name, "input": {}}, *pieces)
    ending = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}
    return [*events, ending, {"type": "message_stop"}]


def _completion(name, arguments, halves):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 90}}
    return [
        {"model": "", "choices": []},  # Azure opens with its content filter's verdict
        chunk(role="assistant", reasoning_content="Hm"),
        chunk(content=TEXT[:7]),
        chunk(content=TEXT[7:]),
        *(
            chunk(tool_calls=[{"index": n, "id": f"id{n}", "function": {"name": name}}])
            for n in range(len(arguments))
        ),
        *(chunk(tool_calls=[{"index": n, "function": {"arguments": text}}]) for n, text in halves),
        chunk("tool_calls"),
        {"choices": [], "usage": usage},
        "[DONE]",
    ]


def _response(name, arguments, halves):
    def event(kind, index, **fields):
        return {"type": f"response.{kind}", "output_index": index, **fields}

    reasoning = {"type": "reasoning", "summary": [{"text": "Hm"}], "encrypted_content": "sig"}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]}
    calls = [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"id{n}", "name": name, "arguments": text}
        for n, text in enumerate(arguments)
    ]
    usage = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 90}}
    response = {
        "model": "served",
        "status": "completed",
        "output": [reasoning, message, *calls],
        "usage": usage,
    }
    return [
        {"type": "response.created", "response": {"model": "served"}},
        event("output_item.added", 0, item={"type": "reasoning", "summary": []}),
        event("output_item.done", 0, item=reasoning),
        event("output_item.added", 1, item=message | {"content": []}),
        *(event("output_text.delta", 1, delta=text) for text in (TEXT[:7], TEXT[7:])),
        event("output_item.done", 1, item=message),
        *(event("output_item.added", 2 + n, item=call | {"arguments": ""}) for n, call in enumerate(calls)),
        *(event("function_call_arguments.delta", 2 + n, delta=text) for n, text in halves),
        *(event("output_item.done", 2 + n, item=call) for n, call in enumerate(calls)),
        {"type": "response.completed", "response": response},
    ]


def _candidates(name, arguments, halves):
    def parts(*given, **fields):
        return {"modelVersion": "served", "candidates": [{"content": {"parts": list(given)}, **fields}]}

    calls = [
        {"functionCall": {"id": f"id{n}", "name": name, "args": json.loads(t)}}
        for n, t in enumerate(arguments)
    ]
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 90,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 2,
    }
    return [
        parts({"text": "Hm", "thought": True, "thoughtSignature": "sig"}),
        parts({"text": TEXT[:7]}),
        parts({"text": TEXT[7:]}),
        parts(*calls, finishReason="STOP") | {"usageMetadata": usage},
    ]


def reply_body(api):
    """The same reply, not streamed."""
    events = reply_events(api)
    if api == ANTHROPIC:
        content = [
            {"type": "thinking", "thinking": "Hm", "signature": "sig"},
            {"type": "text", "text": TEXT},
            *({"type": "tool_use", "id": f"id{n}", "name": "read", "input": v} for n, v in enumerate(INPUTS)),
        ]
        usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 7}
        return {"model": "served", "content": content, "stop_reason": "tool_use", "usage": usage}
    if api == CHAT:
        calls = [
            {"id": f"id{n}", "function": {"name": "read", "arguments": t}} for n, t in enumerate(ARGUMENTS)
        ]
        message = {"reasoning_content": "Hm", "content": TEXT, "tool_calls": calls}
        choice = {"message": message, "finish_reason": "tool_calls"}
        return {"model": "served", "choices": [choice], "usage": events[-2]["usage"]}
    return events[-1]["response"] if api == RESPONSES else events
