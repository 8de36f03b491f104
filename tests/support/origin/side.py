"""The calls beside inference. Each answer depends only on its request."""

import base64
import hashlib
import json
import struct

from .checks import Rejected


def answer(method, path, body, models):
    if method == "GET" and path.endswith("/models"):
        common = {"object": "model", "type": "model", "created": 0, "owned_by": "scripted"}
        return {"object": "list", "data": [{"id": name, **common} for name in models], "has_more": False}
    if method == "POST":
        if path.endswith(("/count_tokens", "/input_tokens")):
            return {"input_tokens": _tokens(body)}
        if path.endswith(":countTokens"):
            return {"totalTokens": _tokens(body)}
        if path.endswith("/embeddings"):
            return _embeddings(body)
        if path.endswith("/alpha/search"):
            return {"output": f"Found: {body['commands']['search_query'][0]['q']}"}
        if path.endswith("/rerank"):
            return _rerank(body)
    raise Rejected(f"no route for {method} {path}", 404)


def _tokens(value):
    return len(json.dumps(value)) // 4 + 1


def _embeddings(body):
    inputs = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = []
    for index, text in enumerate(inputs):
        vector = [byte / 128 - 1 for byte in hashlib.sha256(ascii(text).encode()).digest()[:8]]
        if body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack("<8f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": _tokens(inputs), "total_tokens": _tokens(inputs)}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


def _rerank(body):
    words = set(body["query"].lower().split())
    results = [
        {"index": index, "relevance_score": len(words & set(str(text).lower().split())) / (len(words) or 1)}
        for index, text in enumerate(body["documents"])
    ]
    return {"results": sorted(results, key=lambda result: -result["relevance_score"])[: body.get("top_n")]}
