"""Every connection that leaves the host: HTTP calls, and the far ends of tunnels."""

import asyncio
import os
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import cache
from ipaddress import ip_network
from typing import Any, Self
from urllib.request import getproxies_environment

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.http import HttpProcessingError
from yarl import URL

from orca.base.dialling import Dialling
from orca.base.errors import OrcaError
from orca.net.addresses import DEFAULT_PORTS, HostPort, is_loopback, literal, parse_url
from orca.net.codings import CODINGS, Decompressor, coding_of
from orca.net.egress import EgressRules
from orca.net.http import Rejected, end_to_end, tokens
from orca.net.tls import EXTRA_ROOTS, origin_context

CONNECT_SECONDS = 30
MAX_HEADER = 1 << 16
PLAIN = Dialling()

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class UserProxies:
    """The user's HTTPS_PROXY, HTTP_PROXY and NO_PROXY, or what `dialling` has in their place."""

    def __init__(self, dialling: Dialling = PLAIN) -> None:
        self._settings = getproxies_environment() | dict(dialling.proxies)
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


class UpstreamError(OrcaError):
    """An origin could not be reached, or broke off. The message holds no path, header or password."""

    status = 502


class Refused(UpstreamError):
    """The egress rules do not allow the host, or the addresses that it has."""

    status = 403


class UpstreamReply:
    """An origin's answer, whose body is still on its way."""

    def __init__(self, response: aiohttp.ClientResponse, peer: HostPort, *, decode: bool) -> None:
        coding = coding_of(response.headers.get("content-encoding", ""))
        self.status = response.status
        self.headers = end_to_end(response.headers.items())
        self.decoded_from = coding if decode else ""
        if coding and not decode:
            self.headers["content-encoding"] = coding
        self.length = None if self.decoded_from else response.content_length
        """The size that the origin announced, if it still holds."""
        self._content = response.content
        self._decoder = Decompressor(self.decoded_from)
        self._peer = peer

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body, as it arrives. Raises `UpstreamError` after the last byte of one that broke off."""
        with _explained(f"the reply from {self._peer} broke off"):
            while data := await self._read():
                for piece in self._decoder.feed(data):
                    yield piece
            self._decoder.finish()

    async def _read(self) -> bytes:
        # Once the connection is lost, aiohttp's public reads raise and withhold what had arrived.
        if self._content.exception() and self._content._buffer:
            return self._content._read_nowait(-1)
        return await self._content.readany()


class _CheckedResolver(AbstractResolver):
    """Looks a name up once, and gives the dialler only the addresses that the egress rules allow."""

    def __init__(self, egress: EgressRules) -> None:
        self._egress = egress

    async def addresses(self, peer: HostPort) -> list[str]:
        found = await asyncio.get_running_loop().getaddrinfo(*peer, type=socket.SOCK_STREAM)
        if allowed := self._egress.dialable(peer, [str(info[4][0]) for info in found]):
            return allowed
        raise Refused(f"{peer.host} has no public address; --allow-host {peer} grants it")

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self.addresses(HostPort(host, port))
        ]

    async def close(self) -> None:
        pass


class Upstream:
    """Connects to servers. It follows no redirect, keeps no cookie, reads no .netrc and never times out."""

    def __init__(self, egress: EgressRules) -> None:
        self._egress = egress
        self._resolver = _CheckedResolver(egress)
        self._proxies = cache(UserProxies)
        self._tls = cache(origin_context)  # aiohttp pools connections by their context
        self.check(PLAIN)

    async def __aenter__(self) -> Self:
        # Two pools, so that no checked call is sent down a connection that was opened unchecked.
        self._unchecked = _session(aiohttp.ThreadedResolver())
        self._checked = _session(self._resolver)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._unchecked.close()
        await self._checked.close()

    def check(self, dialling: Dialling) -> None:
        """Read the user's proxies and load their certificates now, before the agent starts."""
        self._proxies(dialling)
        if os.environ.get(EXTRA_ROOTS) or dialling.certificate:
            self._tls(dialling)

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        granted: bool,
        dialling: Dialling = PLAIN,
    ) -> AbstractAsyncContextManager[UpstreamReply]:
        """Send a call. `granted` marks the user's own upstream, which the host rules do not bind.

        A host that the egress rules refuse by name raises `Refused` here, before the block is entered.
        """
        with _explained("bad upstream URL"):
            origin, target = parse_url(url)
        peer = origin.host_port
        if not granted or self._egress.offline:
            self._check(peer)
        return self._send(
            method, URL(f"{origin}{target}", encoded=True), peer, headers, body, granted, dialling
        )

    async def connect(self, peer: HostPort) -> Streams:
        """Open a plain connection for a tunnel."""
        self._check(peer)
        with _explained(f"cannot reach {peer}"):
            if proxy := self._proxies(PLAIN).proxy_for("https", peer):
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await self._connect_through(proxy, peer)
            addresses = [peer.host] if literal(peer.host) else await self._resolver.addresses(peer)
            return await _dial(addresses, peer.port)

    def _check(self, peer: HostPort) -> None:
        if reason := self._egress.refusal(peer):
            raise Refused(reason)

    @asynccontextmanager
    async def _send(
        self,
        method: str,
        url: URL,
        peer: HostPort,
        headers: Mapping[str, str],
        body: bytes,
        granted: bool,
        dialling: Dialling,
    ) -> AsyncIterator[UpstreamReply]:
        sent = end_to_end(headers.items())
        offered = [coding for coding in tokens(sent.get("accept-encoding", "")) if coding in CODINGS]
        sent["accept-encoding"] = ", ".join(offered) or "identity"
        with _explained(f"cannot reach {peer}"):
            options: dict[str, Any] = {}
            if proxy := self._proxies(dialling).proxy_for(url.scheme, peer):
                options["proxy"] = proxy.with_user(None)
                options["proxy_headers"] = proxy_login(proxy) if url.scheme == "https" else None
                sent |= proxy_login(proxy) if url.scheme == "http" else {}
            if url.scheme == "https" or (proxy and proxy.scheme == "https"):
                options["ssl"] = self._tls(dialling)
            session = self._unchecked if granted or proxy else self._checked
            response = await session.request(
                method, url, headers=sent, data=body or None, allow_redirects=False, **options
            )
        async with response:
            # A coding that nobody asked for is part of the file: a .tar.gz served as gzip, or a range of it.
            asked = (
                coding_of(response.headers.get("content-encoding", "")) in offered and response.status != 206
            )
            with _explained(f"cannot read the reply from {peer}"):
                reply = UpstreamReply(response, peer, decode=granted or asked)
            yield reply

    async def _connect_through(self, proxy: URL, peer: HostPort) -> Streams:
        tls = self._tls(PLAIN) if proxy.scheme == "https" else None
        try:
            reader, writer = await asyncio.open_connection(proxy.host, proxy.port, ssl=tls)
        except OSError as error:
            raise ConnectionError(f"your proxy does not answer ({_cause(error)})") from None
        try:
            login = "".join(f"{name}: {value}\r\n" for name, value in proxy_login(proxy).items())
            writer.write(f"CONNECT {peer} HTTP/1.1\r\nHost: {peer}\r\n{login}\r\n".encode())
            status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
            if status != 200:
                raise ConnectionError(f"your proxy answered {status}")
        except BaseException:
            writer.close()
            raise
        return reader, writer


def _session(resolver: AbstractResolver) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, resolver=resolver, use_dns_cache=False),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_line_size=MAX_HEADER,
        max_field_size=MAX_HEADER,
    )


async def _dial(addresses: list[str], port: int) -> Streams:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await asyncio.open_connection(addresses[0], port)
    except OSError:
        if len(addresses) == 1:
            raise
    return await _dial(addresses[1:], port)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """The one place where the libraries' errors become ours."""
    try:
        yield
    except UpstreamError:
        raise
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it did not verify")
        hint = f"if a private CA signed it, name that CA's file in {EXTRA_ROOTS}"
        raise UpstreamError(f"{what}: its certificate was refused ({cause})", hint) from None
    except (
        aiohttp.ClientError,
        HttpProcessingError,
        asyncio.LimitOverrunError,
        OSError,
        EOFError,
        ValueError,
        OrcaError,
        Rejected,
    ) as error:
        raise UpstreamError(f"{what}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """In our own words wherever aiohttp's would quote the URL or the origin's bytes."""
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"your proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return f"your proxy does not answer ({_cause(error.os_error)})"
        case aiohttp.ClientConnectorError():
            return _cause(error.os_error)
        case TimeoutError():
            return "the connection timed out"
        case aiohttp.ClientResponseError() | HttpProcessingError() | asyncio.LimitOverrunError():
            return "the answer is not valid HTTP"
        case ssl.SSLError() | socket.gaierror():
            return str(error.strerror)
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
        case aiohttp.ClientError() | EOFError():
            return "the connection closed early"
    return str(error)
