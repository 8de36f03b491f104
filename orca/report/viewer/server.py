"""Serve the viewer's page on loopback, only to requests that have its token."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

from orca.base.errors import OrcaError, UsageError
from orca.base.text import printable
from orca.report.viewer.page import HtmlPage

Answer = Callable[[str, str], object]
"""Answers the `&QUESTION=TEXT` after the token, with another page or with data."""
_ADDRESS = "127.0.0.1"
_HEADERS = {
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextmanager
def serving(page: HtmlPage, port: int, answer: Answer) -> Iterator[str]:
    """Serve `page` from a thread, and yield its URL. Port 0 is any free one."""
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port", "give one from 1 to 65535, or none")
    try:
        server = _Server(page, port, answer)
    except OSError as error:
        hint = "give another --port, or none for any free one"
        raise OrcaError(f"cannot listen on {_ADDRESS}:{port}: {error.strerror}", hint) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{_ADDRESS}:{server.server_address[1]}{server.target}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, page: HtmlPage, port: int, answer: Answer) -> None:
        super().__init__((_ADDRESS, port), _PageHandler)
        self.page, self.answer = page, answer
        self.target = f"/?token={secrets.token_urlsafe(24)}"


class _PageHandler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        target, _, query = self.path.partition("&")
        # A site that points its own name at loopback still sends that name. The port may be a tunnel's.
        if self.headers.get("Host", "").partition(":")[0] not in (_ADDRESS, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"orca answers only to 127.0.0.1 and localhost.\n")
        elif not secrets.compare_digest(target.encode(), self.server.target.encode()):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the whole address that orca printed.\n")
        else:
            self._answer(query)

    def _answer(self, query: str) -> None:
        status, (question, _, text) = HTTPStatus.OK, query.partition("=")
        try:
            result = self.server.answer(question, unquote(text)) if query else self.server.page
        except (OrcaError, OSError) as error:
            hint = error.hint if isinstance(error, OrcaError) else None
            status, result = HTTPStatus.BAD_REQUEST, {"error": {"message": str(error), "hint": hint}}
        if isinstance(result, HtmlPage):
            self._send(status, "text/html", result.html)
        else:
            self._send(status, "application/json", json.dumps(_printable(result)).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: a request's line holds the token."""

    def _send(self, status: HTTPStatus, media_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{self.server.page.policy}; frame-ancestors 'none'")
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _printable(value: object) -> object:
    """JSON data with the control characters in its texts spelled out, as they are in the page."""
    if isinstance(value, dict):
        return {name: _printable(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
