"""Work out where a request is going, from its request line and the connection that it came on. No I/O."""

import hmac
from base64 import b64decode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from orca.net.addresses import (
    DEFAULT_PORTS,
    AddressError,
    HostPort,
    Origin,
    check_target,
    is_loopback,
    parse_host_port,
    parse_patterns,
    parse_url,
)
from orca.net.http import Rejected
from orca.net.tls import MODEL_HOSTS
from orca.wire.dialect import dialect_for

FORWARD = "/forward/"


@dataclass(frozen=True)
class ConnectionInfo:
    """What is known of a connection before its first request."""

    port: int
    proxy: bool = False
    """It came to the proxy's own port, so each request says where it is going."""
    host: str | None = None
    """The name that the client looked up, sent to CONNECT or gave in TLS."""
    scheme: str = "http"

    @property
    def peer(self) -> HostPort | None:
        """The host and port, where both are known."""
        return HostPort(self.host, self.port) if self.host else None


@dataclass(frozen=True)
class Destination:
    """Where a request is going, and whether orca reads it on the way."""

    origin: Origin | None
    target: str
    read: bool


class DestinationFinder:
    """Finds the destination of each request to one proxy, and checks the proxy's token."""

    def __init__(
        self, decrypts: Callable[[HostPort], bool], captured: Sequence[str], token: str | None
    ) -> None:
        self._decrypts = decrypts
        self._captured = parse_patterns(captured, "captured hosts")
        self._model_hosts = parse_patterns(MODEL_HOSTS, "model hosts")
        self._token = token

    def locate(
        self, connection: ConnectionInfo, method: str, target: str, host: str, login: str
    ) -> Destination:
        """`host` and `login` are the Host and Proxy-Authorization headers. Raises `AddressError` too."""
        if method == "CONNECT":
            raise Rejected(400, "CONNECT must be the first request on a connection to the proxy")
        if not connection.proxy:
            return self._at(_agreed_origin(connection, host), method, target)
        if target.startswith("/"):
            return self._at_base_url(target, login)
        origin, target = parse_url(target)
        if is_proxy_itself(origin.host_port, connection.port):  # a client that ignores NO_PROXY
            return self._at_base_url(target, login)
        self.check_login(login)
        if host and parse_host_port(host, DEFAULT_PORTS[origin.scheme]) != origin.host_port:
            raise Rejected(421, f"the URL is on {origin}, but the Host header names another host")
        return self._at(origin, method, target)

    def check_login(self, login: str) -> None:
        """Refuse a client of the proxy that does not hold the token."""
        if self._token is not None and not any(map(self._is_token, _credentials(login))):
            raise Rejected(407, "this proxy needs its token as Proxy-Authorization")

    def _is_token(self, text: str) -> bool:
        return self._token is not None and hmac.compare_digest(ascii(text), ascii(self._token))

    def _at(self, origin: Origin, method: str, target: str) -> Destination:
        peer = origin.host_port
        if read := self._decrypts(peer):
            inference = dialect_for(method, unquote(target.partition("?")[0])) is not None
            check_target(target, model_route=inference or any(p.covers(peer) for p in self._model_hosts))
        elif not target.startswith("/"):
            raise AddressError("the path must begin with /")
        return Destination(origin, target, read)

    def _at_base_url(self, target: str, login: str) -> Destination:
        first, _, rest = target[1:].partition("/")
        if self._is_token(first):
            target = "/" + rest
        elif self._token is not None and not any(map(self._is_token, _credentials(login))):
            raise Rejected(403, "the base URL must begin with this proxy's token")
        if target.startswith(FORWARD):
            return self._forwarded(target.removeprefix(FORWARD))
        check_target(target, model_route=True)
        return Destination(None, target, read=True)

    def _forwarded(self, encoded: str) -> Destination:
        """`<percent-encoded base>/<rest>`, from a client whose base URL carries its real one."""
        path, mark, query = encoded.partition("?")
        base, slash, rest = path.partition("/")
        origin, prefix = parse_url(unquote(base))
        if "?" in prefix:
            raise AddressError("a forwarded base URL may not have a query")
        target = (prefix.rstrip("/") + slash + rest or "/") + mark + query
        check_target(target, model_route=True)
        peer = origin.host_port
        read = self._decrypts(peer) or any(pattern.covers(peer) for pattern in self._captured)
        return Destination(origin, target, read)


def is_proxy_itself(peer: HostPort, port: int) -> bool:
    """Whether a client is asking the proxy on `port` for a way to that same proxy."""
    return peer.port == port and is_loopback(peer.host)


def _agreed_origin(connection: ConnectionInfo, header: str) -> Origin:
    """The connection's origin. A Host header that names another site is domain fronting."""
    named = parse_host_port(header, connection.port) if header or not connection.host else connection.peer
    if named is None or named != (connection.host or named.host, connection.port):
        raise Rejected(421, f"the Host header names {named}, which is not what the client connected to")
    return Origin(connection.scheme, *named)


def _credentials(login: str) -> list[str]:
    """A bearer token, or a basic login's user name and password."""
    scheme, _, value = login.strip().partition(" ")
    if scheme.lower() != "basic":
        return [value]
    try:
        return b64decode(value).decode().split(":", 1)
    except ValueError:
        return []
