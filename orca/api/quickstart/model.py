"""The demo's model: a fixed script behind the Anthropic Messages API."""

import json

_TEST = {"command": "python3 -B -m unittest"}
_SCRIPT: list[tuple[str, str | None, dict[str, str]]] = [
    ("I will run the tests first.", "run", _TEST),
    ("Both failures have two units. Reading the parser.", "read", {"path": "durations.py"}),
    (
        "Each unit overwrites the total instead of adding to it.",
        "edit",
        {"path": "durations.py", "old": "total = int(", "new": "total += int("},
    ),
    ("Running the tests again.", "run", _TEST),
    ("Fixed: parse() now adds up its units, and all four tests pass.", None, {}),
]


def scripted_reply(path: str, request: bytes) -> tuple[str, bytes]:
    """The next step of the script."""
    turn = len(json.loads(request)["messages"]) // 2
    text, tool, arguments = _SCRIPT[turn]
    call = {"type": "tool_use", "id": f"toolu_{turn}", "name": tool, "input": arguments}
    reply = {
        "id": f"msg_{turn}",
        "type": "message",
        "role": "assistant",
        "model": "scripted-demo",
        "content": [{"type": "text", "text": text}, *([call] if tool else [])],
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {"input_tokens": len(request) // 4, "output_tokens": len(text) // 4},
    }
    return "application/json", json.dumps(reply).encode()
