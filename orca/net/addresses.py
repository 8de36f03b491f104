"""The one parser for hosts, ports, URLs and paths, whichever way they came in. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote

from orca.base.errors import UsageError

DEFAULT_PORTS = {"http": 80, "https": 443}

_LABEL = re.compile(r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(?:\[([^\]]*:[^\]]*)\]|([^:\[\]]*))(?::([0-9]{1,5}))?")
_URL = re.compile(r"(https?)://([^/?]*)(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_TARGET = re.compile(r"/[!\"$-~]*")  # printable ASCII without "#"
_ARN = re.compile(r"(?:(?<=/model/)|(?<=/inference-profiles/))arn(?:[\w.:-]|%3[Aa]|%2[Ff]\w)+")  # Bedrock's
_DISGUISED = re.compile(r"%(?:2f|5c|25|3f|23|[01][0-9a-f])|;|//", re.IGNORECASE)

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # older Pythons call most of it global


class AddressError(ValueError):
    """A host, URL or path that could be read in more than one way, or in none."""

    status = 400


class HostPort(NamedTuple):
    """A host as `parse_host` spells it, and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Origin:
    """A scheme, host and port that `parse_url` has accepted."""

    scheme: str
    host: str
    port: int

    @property
    def host_port(self) -> HostPort:
        return HostPort(self.host, self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host_port}".removesuffix(f":{DEFAULT_PORTS.get(self.scheme, 80)}")


def parse_host(text: str) -> str:
    """The one spelling of a DNS name or an IP address."""
    if text.isascii() and "%" not in text:
        name = text.lower().removesuffix(".")
        if address := literal(name):
            return str(address)
        labels = name.split(".")
        # Resolvers read a name that ends in a number, such as 127.1 or 0x7f000001, as an address.
        if len(name) <= 253 and all(map(_LABEL.fullmatch, labels)) and not _NUMBER.fullmatch(labels[-1]):
            return name
    raise AddressError(f"{text!a} is not a host name or an IP address")


def parse_host_port(text: str, default_port: int | None = None) -> HostPort:
    """Read `host:port`, as in CONNECT and the Host header."""
    host, port = _split(text)
    port = port or default_port
    if port is None:
        raise AddressError(f"{text!a} names no port")
    return HostPort(host, port)


def parse_url(text: str) -> tuple[Origin, str]:
    """An http(s) URL's origin, and its path and query as written."""
    if not (found := _URL.fullmatch(text)):
        raise AddressError("only http:// and https:// URLs can be reached")
    scheme, authority, target = found[1].lower(), found[2], found[3]
    if "@" in authority:
        raise AddressError("a URL may not hold a user name or password")
    origin = Origin(scheme, *parse_host_port(authority, DEFAULT_PORTS[scheme]))
    return origin, target if target.startswith("/") else "/" + target


def check_target(target: str, *, model_route: bool) -> None:
    """Refuse a path that an origin might read as another path than the one that orca sees.

    Package registries put encoded slashes in names, so those are refused on model routes only.
    """
    if not _TARGET.fullmatch(target):
        raise AddressError("the path must be printable ASCII, begin with / and have no fragment")
    path = target.partition("?")[0]
    decoded = unquote(unquote(path))
    if "\\" in decoded or any(part.partition(";")[0] in (".", "..") for part in decoded.split("/")):
        raise AddressError("the path has a dot segment or a backslash")
    if model_route and _DISGUISED.search(_ARN.sub("arn", path)):
        raise AddressError("the path has an encoded separator, a parameter or an empty segment")


def literal(host: str) -> IPv4Address | IPv6Address | None:
    """The address that a host spells, or None for a name."""
    if ":" not in host and not host[-1:].isdigit():
        return None
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Whether a host means this machine, without asking a resolver."""
    address = literal(host)
    return address.is_loopback if address else host == "localhost" or host.endswith(".localhost")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Whether an address is on the internet. An IPv4 address inside an IPv6 one is judged as itself."""
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public(inner)
    return address in _GLOBAL_UNICAST and address.is_global and not address.teredo


@dataclass(frozen=True)
class HostPattern:
    """`host`, or `*.domain` for all that is under it but not itself, with or without `:port`."""

    host: str
    port: int | None
    wildcard: bool

    def covers(self, peer: HostPort) -> bool:
        """Whether the host fits, and the port too if the pattern has one."""
        fits = peer.host.endswith("." + self.host) if self.wildcard else peer.host == self.host
        return fits and self.port in (None, peer.port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else "*." * self.wildcard + self.host
        return f"{host}:{self.port}" if self.port else host


def parse_patterns(texts: Iterable[str], flag: str) -> list[HostPattern]:
    """Read the hosts that the user gave to `flag`."""
    try:
        return [_pattern(text.strip()) for text in texts]
    except AddressError as error:
        hint = "write HOST, HOST:PORT or *.example.com, with no scheme or path, in ASCII (xn--)"
        raise UsageError(f"{flag}: {error}", hint) from None


def _pattern(text: str) -> HostPattern:
    if text.partition(":")[0] == "*":
        raise AddressError("a bare * would cover every host")
    wildcard = text.startswith("*.")
    host, port = _split(text.removeprefix("*."))
    if wildcard and ("." not in host or literal(host)):
        raise AddressError(f"{text!a} is too wide: a wildcard needs a domain of two labels or more")
    return HostPattern(host, port, wildcard)


def _split(text: str) -> tuple[str, int | None]:
    if not (found := _AUTHORITY.fullmatch(text)):
        raise AddressError(f"{text!a} is not a host and port")
    port = int(found[3]) if found[3] else None
    if port is not None and not 0 < port < 65536:
        raise AddressError(f"{port} is not a port")
    return parse_host(found[1] or found[2]), port
