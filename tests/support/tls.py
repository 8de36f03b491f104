"""A private CA, and HTTP or HTTPS origins on loopback that tests set up for themselves."""

import ipaddress
import ssl
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class PrivateCA:
    """`path` is its certificate, for ORCA_TLS_UPSTREAM_CA."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._key = ec.generate_private_key(ec.SECP256R1())
        signing = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.path = self._folder / "origin-ca.pem"
        self.path.write_bytes(self._sign("origin CA", self._key, x509.BasicConstraints(True, 0), signing))

    def server_context(self, *hosts):
        key = ec.generate_private_key(ec.SECP256R1())
        names = [
            x509.IPAddress(ipaddress.ip_address(h)) if h[-1].isdigit() else x509.DNSName(h) for h in hosts
        ]
        path = self._folder / f"origin-{hosts[0]}.pem"
        certificate = self._sign("origin", key, x509.SubjectAlternativeName(names))
        path.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.path)

    def _sign(self, subject, key, *extensions):
        now = datetime.now(UTC)
        draft = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=origin CA"),
            x509.Name.from_rfc4514_string(f"CN={subject}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=1),
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, own, issuer):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return draft.sign(self._key, SHA256()).public_bytes(Encoding.PEM)


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


class WebOrigin:
    """Serves `answer(seen) -> (status, headers, body)` from a thread, over TLS if given a context.

    `answer` may be a dict by target. A body that is not bytes is an iterable of chunks, in which
    None drops the connection.
    """

    def __init__(self, answer, tls=None):
        self.requests = []
        self._answer = answer if callable(answer) else lambda seen: answer.get(seen.target, (404, {}, b"no"))
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.origin, self._server.tls = self, tls
        self.port = self._server.server_address[1]
        self.host = f"localhost:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def finish_request(self, request, address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, address)

    def handle_error(self, request, address):
        """Clients that hang up, or refuse the certificate, are what many tests are about."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        self.server.origin.requests.append(seen)
        status, headers, body = self.server.origin._answer(seen)
        whole = isinstance(body, bytes)
        self.send_response(status)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        for name, values in (framing | headers | {"Connection": "close"}).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body) if whole else self.stream(body)

    def stream(self, chunks):
        for chunk in chunks:
            if chunk is None:
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass
