"""Google's generateContent. The server takes the model's name from the path."""

import json

from .checks import check_fields, is_sealed, new_id, require, seal, text_of

NAME = "gemini"
OPTIONAL = "cachedContent generationConfig labels model safetySettings systemInstruction toolConfig tools"
PART = """codeExecutionResult executableCode fileData functionCall functionResponse inlineData text thought
    thoughtSignature"""
STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
UNSIGNED = "skip_thought_signature_validator"  # what a client may send for a call that has no signature


def read(ask):
    body = ask.json
    check_fields(body, "body", "contents", OPTIONAL)
    ask.system = text_of((body.get("systemInstruction") or {}).get("parts"))
    ask.tools = [
        spec["name"] for tool in body.get("tools", ()) for spec in tool.get("functionDeclarations", ())
    ]
    waiting = []
    for index, content in enumerate(body["contents"]):
        where = f"contents.{index}"
        check_fields(content, where, "parts", "role")
        for part in content["parts"]:
            check_fields(part, f"{where}.parts", "", PART)
            signature = part.get("thoughtSignature", UNSIGNED)
            require(
                signature == UNSIGNED or is_sealed(signature, NAME), f"{where}: Corrupted thought signature."
            )
        results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        require(
            sorted(result["name"] for result in results) == waiting, f"{where}: unpaired function response"
        )
        waiting = sorted(part["functionCall"]["name"] for part in content["parts"] if "functionCall" in part)
        ask.hear("assistant" if content.get("role") == "model" else "user", text_of(content["parts"]))
        ask.tool_results += [json.dumps(result["response"], ensure_ascii=False) for result in results]
    require(not waiting, f"contents: no function response for {waiting}")


def error(status, message):
    return {"error": {"code": status, "message": message, "status": STATUSES.get(status, "INTERNAL")}}


def whole(step, ask):
    return _reply(step, ask, _parts(step, [step.text] if step.text else []), new_id("", 22), last=True)


def events(step, ask):
    parts, response_id = _parts(step, step.pieces(step.text)), new_id("", 22)
    for index, part in enumerate(parts):
        yield None, _reply(step, ask, [part], response_id, last=index == len(parts) - 1)


def _parts(step, texts):
    parts = [{"text": text} for text in texts]
    parts += [{"functionCall": {"name": name, "args": input}} for name, input in step.calls]
    parts = parts or [{"text": ""}]
    if step.thinking is None:
        return parts
    parts[-len(step.calls) or -1]["thoughtSignature"] = seal(NAME)  # on the first call, or the last text
    return [{"text": step.thinking, "thought": True}, *parts]


def _reply(step, ask, parts, response_id, last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    reply = {"candidates": [candidate], "modelVersion": ask.model, "responseId": response_id}
    if last:
        fresh, output, cached = step.tokens(ask)
        candidate["finishReason"] = "MAX_TOKENS" if step.truncated else "STOP"
        reply["usageMetadata"] = {
            "promptTokenCount": fresh + cached,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": output,
            "totalTokenCount": fresh + cached + output,
        }
    return reply
