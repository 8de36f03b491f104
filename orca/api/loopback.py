"""A server on loopback, for the scripted models of `quickstart` and `adapter check`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@contextmanager
def answering(answer: Callable[[str, bytes], tuple[str, bytes] | None]) -> Iterator[str]:
    """Yield a URL at which `answer` turns each POST's path and body into a content type and a reply.

    None from it is a 404, and a ValueError is a 400.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                reply = answer(self.path, self.rfile.read(int(self.headers["content-length"] or 0)))
            except ValueError as error:
                return self.send_error(400, explain=str(error))
            if reply is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("content-type", reply[0])
            self.end_headers()
            self.wfile.write(reply[1])

        def log_message(self, format: str, *args: Any) -> None:
            """Say nothing."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
