"""The user's own proxy, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""

from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_network
from urllib.request import getproxies_environment

from yarl import URL

from orca.base.errors import OrcaError
from orca.net.addresses import DEFAULT_PORTS, HostPort, is_loopback, literal


class UserProxies:
    """The proxy variables, as they were when the run began."""

    def __init__(self) -> None:
        self._settings = getproxies_environment()
        self._exempt = self._settings.get("no", "").lower().replace(",", " ").split()

    def proxy_for(self, scheme: str, peer: HostPort) -> URL | None:
        """The proxy to go through, if any. Loopback never has one: there it would mean another machine."""
        setting = self._settings.get(scheme)
        if not setting or is_loopback(peer.host) or any(_exempts(e, peer) for e in self._exempt):
            return None
        with suppress(ValueError):
            proxy = URL(setting if "://" in setting else f"http://{setting}")
            if proxy.scheme in DEFAULT_PORTS and proxy.host:
                return proxy
        raise OrcaError(f"{scheme.upper()}_PROXY is not an http:// or https:// URL")


def proxy_login(proxy: URL) -> dict[str, str]:
    """The header for the user name and password in a proxy's URL, if it has them."""
    if proxy.user is None:
        return {}
    login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"}


def _exempts(entry: str, peer: HostPort) -> bool:
    if address := literal(peer.host):
        with suppress(ValueError):
            return address in ip_network(entry, strict=False)
    name = entry.lstrip("*.")
    return entry == "*" or any(f".{own}".endswith(f".{name}") for own in (peer.host, str(peer)))
