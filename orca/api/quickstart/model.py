"""The demo's model: a fixed script behind the Anthropic Messages API, on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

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


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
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
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing."""


@contextmanager
def scripted_model() -> Iterator[str]:
    """Serve the script for as long as the block lasts. Yields its URL."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
