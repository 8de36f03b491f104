"""Serve the script on loopback in every model API, and send all of an agent's model calls there."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from orca.api.adapter_check.script import next_step
from orca.net.addresses import Origin
from orca.providers.provider import VENDORS, Provider
from orca.providers.routes import Routes
from orca.wire.dialect import CHAT, dialect_for
from orca.wire.model import Request
from orca.wire.shape import Object
from orca.wire.translate import Translation


class ScriptedRoutes(Routes):
    """No key is loaded, and a server that the agent's settings name gets none of its model calls."""

    def __init__(self, url: str) -> None:
        super().__init__(dict.fromkeys(VENDORS, url), None, {})

    def for_call(self, family: str, origin: Origin | None, path: str, *, named: bool) -> Provider:
        """The scripted model, for a model call to any server."""
        return super().for_call(family, None if dialect_for("POST", path) else origin, path, named=named)


@contextmanager
def scripted_model(workdir: str) -> Iterator[str]:
    """Serve the script for as long as the block lasts. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            if (dialect := dialect_for("POST", self.path)) is None:
                return self.send_error(404)
            try:
                content_type, reply = _reply(dialect.parse_request(self.path, json.loads(body)), workdir)
            except ValueError as error:
                return self.send_error(400, explain=str(error))
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, format: str, *args: Any) -> None:
            """Say nothing."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _reply(request: Request, workdir: str) -> tuple[str, bytes]:
    """The script speaks Chat Completions, and is translated as a fork's model is."""
    own_tools = tuple(tool for tool in request.tools if tool.kind != "hosted")
    translation = Translation(replace(request, tools=own_tools, params={}), CHAT, request.model)
    step = next_step(request, [tool["function"] for tool in translation.body.get("tools", ())], workdir)
    choice: Object = {"message": {"content": step}, "finish_reason": "stop"}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        choice = {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    reply = {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    content_type = translation.start(200)
    return content_type, translation.feed(json.dumps(reply).encode()) + translation.finish()
