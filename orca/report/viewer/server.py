"""Serve the viewer's page on loopback, only to requests that have its token."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from orca.base.errors import OrcaError, UsageError
from orca.report.viewer.page import HtmlPage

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
def serving(page: HtmlPage, port: int = 0) -> Iterator[str]:
    """Serve `page` from a thread, and yield its URL. Port 0 is any free one."""
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port", "give one from 1 to 65535, or none")
    try:
        server = _Server(page, port)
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

    def __init__(self, page: HtmlPage, port: int) -> None:
        super().__init__((_ADDRESS, port), _PageHandler)
        self.page = page
        self.target = f"/?token={secrets.token_urlsafe(24)}"


class _PageHandler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        # A site that points its own name at loopback still sends that name. The port may be a tunnel's.
        if self.headers.get("Host", "").partition(":")[0] not in (_ADDRESS, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"orca answers only to 127.0.0.1 and localhost.\n")
        elif not secrets.compare_digest(self.path.encode(), self.server.target.encode()):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the whole address that orca printed.\n")
        else:
            self._send(HTTPStatus.OK, "text/html", self.server.page.html)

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
