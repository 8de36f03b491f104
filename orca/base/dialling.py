"""What the user's settings say about connecting to one model server."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Dialling:
    """The files are PEM files on the host. All of it holds for that one server, and only for keyed calls."""

    certificate: str | None = None
    key: str | None = None
    """The client certificate's key, unless that is in the same file."""
    passphrase: str = field(default="", repr=False)
    roots: str | None = None
    """More root certificates to verify the server with."""
    proxies: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Values by `http`, `https` and `no`, which outrank the proxy variables."""
