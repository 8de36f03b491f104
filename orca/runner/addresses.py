"""Where a scheduler or a worker listens. Without TLS, that is on loopback only."""

import re
from dataclasses import dataclass, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from orca.base.errors import UsageError

DEFAULT_PORT = 8786


@dataclass(frozen=True)
class Address:
    """A scheduler's or worker's address. `str()` gives it in Dask's form."""

    tls: bool
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'tls' if self.tls else 'tcp'}://{host}:{self.port}"

    @property
    def everywhere(self) -> "Address":
        """The address to bind: all interfaces under TLS, since this address may be forwarded from elsewhere.
        """
        return replace(self, host="::" if ":" in self.host else "0.0.0.0") if self.tls else self


def parse_address(text: str) -> Address:
    """Parse `tls://HOST[:PORT]` or `tcp://HOST[:PORT]`. Without TLS, the host must be loopback."""
    try:
        url = urlsplit(text.strip())
        host, port = url.hostname, DEFAULT_PORT if url.port is None else url.port
        plain = url.path in ("", "/") and not (url.query or url.fragment or "@" in url.netloc)
        if url.scheme not in ("tls", "tcp") or not host or not plain:
            raise ValueError
    except ValueError:
        raise UsageError(f"{text[:100]!r} is not an address", "write it as tls://HOST:PORT") from None
    if url.scheme == "tls":
        return Address(True, host, port)
    if not _is_loopback(host := "127.0.0.1" if host == "localhost" else host):
        raise UsageError(
            f"tcp:// is for loopback only: whoever reaches {host} could run code on every worker",
            "make certificates with `orca certs`, and use tls:// with --cert",
        )
    return Address(False, host, port)


def parse_advertised(text: str, scheduler: Address) -> Address:
    """Parse --advertise HOST:PORT. It uses TLS if the scheduler does."""
    if not re.fullmatch(r"[^/]+:[1-9]\d*", text.strip()):
        raise UsageError(f"--advertise {text[:100]} is not HOST:PORT", "write it as worker-1.example:8790")
    return parse_address(f"{'tls' if scheduler.tls else 'tcp'}://{text.strip()}")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:  # a host name could resolve to any address
        return False
