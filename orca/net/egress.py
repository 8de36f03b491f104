"""Which hosts a run may reach, besides its model. Decisions only: nothing here opens a socket."""

from collections.abc import Sequence

from orca.net.addresses import HostPort, is_loopback, is_public, literal, parse_patterns
from orca.permissions import Network

WEB_PORTS = (80, 443)


class EgressRules:
    """The egress rules of one run. `allow` holds the user's `--allow-host` values, never a trace's."""

    def __init__(self, network: Network, allow: Sequence[str]) -> None:
        self.offline = network == "none"
        self._grants = parse_patterns(allow, "--allow-host")
        self._open = network == "public"
        self.ports = sorted({grant.port for grant in self._grants if grant.port} - set(WEB_PORTS))
        """The ports, besides 80 and 443, on which the sandbox must listen for granted services."""

    def refusal(self, peer: HostPort) -> str | None:
        """Why this host may not be reached, or None if it may be looked up."""
        if self.offline:
            return "a replay reaches no host, and this was not recorded"
        if self._granted_by_port(peer):
            return None
        if is_loopback(peer.host) or (literal(peer.host) and not _public(peer.host)):
            return f"{peer.host} is not a public address; --allow-host {peer} grants it"
        if self._open or (peer.port in WEB_PORTS and any(g.covers(peer) for g in self._grants)):
            return None
        wanted = peer.host if peer.port in WEB_PORTS and ":" not in peer.host else peer
        return f"not an allowed host; --allow-host {wanted} grants it"

    def dialable(self, peer: HostPort, addresses: Sequence[str]) -> list[str]:
        """Those of a host's addresses that may be dialled."""
        if self.refusal(peer):
            return []
        return [address for address in addresses if self._granted_by_port(peer) or _public(address)]

    def local_service(self, port: int) -> HostPort:
        """What a client means by a loopback port: this machine, as the user's grant spells it."""
        hosts = (grant.host for grant in self._grants if grant.port == port and not grant.wildcard)
        return HostPort(next(filter(is_loopback, hosts), "localhost"), port)

    def _granted_by_port(self, peer: HostPort) -> bool:
        return any(grant.port and grant.covers(peer) for grant in self._grants)


def _public(address: str) -> bool:
    parsed = literal(address)
    return parsed is not None and is_public(parsed)
