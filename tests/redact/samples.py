"""Made-up secrets, and streams that carry them. None is spelled out, or scanners would flag it."""

import json
import random
import string

ALPHANUMERIC = string.ascii_letters + string.digits


def token(length, seed=0, alphabet=ALPHANUMERIC):
    return "".join(random.Random(f"{length}{seed}").choices(alphabet, k=length))


KEY = "sk-ant-api03-" + token(60)
RANDOM = token(32)
PASSWORD = 'pä"ss\\n w/ord\n2'
SHAPES = [
    ("sk_api_key", KEY),
    ("sk_api_key", "sk-" + "a" * 16),
    ("jwt", f"eyJ{token(20)}.eyJ{token(40)}.{token(43)}"),
    *(("github_token", f"gh{letter}_{token(36)}") for letter in "posur"),
    ("github_token", f"github_pat_{token(22)}_{token(59)}"),
    ("aws_access_key_id", "AKIA" + token(16).upper()),
    *(("slack_token", f"xox{letter}-1234-{token(12)}") for letter in "baprs"),
    ("google_api_key", "AIza" + token(35)),
    ("high_entropy", RANDOM),
    ("high_entropy", f"{token(13)}/{token(7)}+{token(18)}"),
    ("high_entropy", token(22) + "=="),
]
PEM_LINES = [token(64, seed, ALPHANUMERIC + "+/") for seed in range(4)] + ["Qw3rZg=="]
PEM = "\n".join(["-----BEGIN RSA PRIVATE" + " KEY-----", *PEM_LINES, "-----END RSA PRIVATE" + " KEY-----"])


def cut(text, size):
    return [text[n : n + size] for n in range(0, len(text), size)]


def sse(events):
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


def events_of(stream):
    return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data: {")]


def _anthropic(kind, key):
    return (
        lambda n, text: {"type": "content_block_delta", "index": n, "delta": {"type": kind, key: text}},
        lambda event: (event["index"], event["delta"][key]),
    )


def _responses(kind):
    return (
        lambda n, text: {"type": kind, "delta": text, "item_id": f"item{n}", "output_index": n},
        lambda event: (event["output_index"], event["delta"]),
    )


def _call_of(event):
    (call,) = event["choices"][0]["delta"]["tool_calls"]
    return call["index"], call["function"]["arguments"]


# For each kind of delta: how to make the event for a fragment of text n, and how to read it back.
DELTAS = {
    "anthropic text": _anthropic("text_delta", "text"),
    "anthropic thinking": _anthropic("thinking_delta", "thinking"),
    "anthropic tool": _anthropic("input_json_delta", "partial_json"),
    "responses text": _responses("response.output_text.delta"),
    "responses tool": _responses("response.function_call_arguments.delta"),
    "chat text": (
        lambda n, text: {"choices": [{"delta": {"content": text}, "index": n}]},
        lambda event: (event["choices"][0]["index"], event["choices"][0]["delta"]["content"]),
    ),
    "chat tool": (
        lambda n, text: {
            "choices": [
                {"index": 0, "delta": {"tool_calls": [{"index": n, "function": {"arguments": text}}]}}
            ]
        },
        _call_of,
    ),
    "gemini": (
        lambda n, text: {"candidates": [{"content": {"parts": [{"text": text}]}, "index": n}]},
        lambda event: (
            event["candidates"][0]["index"],
            event["candidates"][0]["content"]["parts"][0]["text"],
        ),
    ),
}


def joined(kind, stream):
    """Each text of a stream, as a client would put it together."""
    texts = {}
    for n, fragment in map(DELTAS[kind][1], events_of(stream)):
        texts[n] = texts.get(n, "") + fragment
    return texts
