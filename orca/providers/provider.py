"""`Provider`: all that is particular to one model server, such as its URLs, its APIs and its credentials.

Keys stay on the host. The agent holds a dummy key, and `Provider.sign` puts the real one on each request.
"""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self
from urllib.parse import parse_qsl, quote, urlsplit, urlunsplit

from orca.adapters.base import DUMMY_KEY
from orca.adapters.servers import secret_values
from orca.base.dialling import Dialling
from orca.base.errors import OrcaError, UsageError
from orca.net.addresses import DEFAULT_PORTS, Origin
from orca.net.http import HttpRequest, tokens
from orca.redact.names import is_secret_name
from orca.redact.redactor import MIN_KNOWN

AUTH_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"})
LIST_SECONDS = 15
MAX_LIST = 16 << 20


class Api(NamedTuple):
    """A kind of server: the dialects that it speaks, best first, and the header that carries its key."""

    dialects: tuple[str, ...]
    key_header: str


class Vendor(NamedTuple):
    """A model maker's own server, and the variables in which its SDK looks for a key."""

    api: str
    url: str
    key_variables: tuple[str, ...]
    model_names: str
    """A pattern for the start of its models' names."""


APIS = {
    "anthropic": Api(("anthropic",), "x-api-key"),
    "openai": Api(("openai",), "authorization"),
    "openai-responses": Api(("openai-responses", "openai"), "authorization"),
    "azure": Api(("openai", "openai-responses"), "api-key"),
    "gemini": Api(("gemini",), "x-goog-api-key"),
    "bedrock": Api(("anthropic", "bedrock-converse"), "authorization"),
    "mantle": Api(("anthropic", "openai-responses", "openai"), "authorization"),
    "vertex": Api(("anthropic", "gemini", "openai"), "authorization"),
    "foundry": Api(("anthropic",), "x-api-key"),
}
VENDORS = {
    "anthropic": Vendor("anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), r"claude[-.]"),
    "openai": Vendor(
        "openai-responses",
        "https://api.openai.com",
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
        r"gpt-|chatgpt-|codex-|o\d",
    ),
    "gemini": Vendor(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        r"gemini-",
    ),
}
"""By API family."""
CHATGPT = "https://chatgpt.com/backend-api/codex"
"""Where a ChatGPT login works. Its paths have no version."""

_CLOUD_HOSTS = {
    r"^bedrock-runtime\b.*\.amazonaws\.com$": "bedrock",
    r"aiplatform(\.\w+\.rep)?\.googleapis\.com$": "vertex",
}
_LIST_PATHS = {"anthropic": "/v1/models?limit=1000", "gemini": "/v1beta/models?pageSize=1000"}
_BETA = "anthropic-beta"
_VERSION = re.compile(r"/v\d+[a-z\d]*(?=/|$)")
_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/?]+")


@dataclass(frozen=True, repr=False)
class OutgoingRequest:
    """A request as it leaves the host. `secrets` are the user's credentials on it, once it is signed."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes
    secrets: tuple[str, ...] = ()


class Credential(Protocol):
    """What proves the user to one provider."""

    def secrets(self) -> tuple[str, ...]:
        """The keys or tokens as they are now, so that they can be kept out of replies and traces."""

    async def sign(self, request: OutgoingRequest) -> Mapping[str, str]:
        """The headers to add. It sees the whole request, and may wait, for example to fetch a token."""


@dataclass(frozen=True)
class ApiKey:
    """A `Credential` that is a fixed key, sent in each of `headers`."""

    value: str = field(repr=False)
    headers: tuple[str, ...] = ("authorization",)

    def secrets(self) -> tuple[str, ...]:
        """The key."""
        return (self.value,)

    async def sign(self, request: OutgoingRequest) -> Mapping[str, str]:
        """The headers that carry the key."""
        return {
            name: f"Bearer {self.value}" if name == "authorization" else self.value for name in self.headers
        }


@dataclass(frozen=True)
class Provider:
    """A model server. `granted` means that the user named it, so it may be at a private address."""

    name: str
    url: str
    dialects: tuple[str, ...] = ()
    credential: Credential | None = None
    granted: bool = False
    azure: bool = False
    verbatim: bool = False
    """True if the agent spelled out the whole URL, so that its path and query are sent as they came."""
    unversioned: bool = False
    """True if a call's path follows `url` with no /v1 between."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's custom headers. They outrank the agent's and the credential's."""
    dialling: Dialling = field(default_factory=Dialling)

    @classmethod
    def configured(cls, name: str, url: str, api: str, key: str | None) -> Self:
        """A provider from the user's flags, variables or config. A URL that cannot work is refused."""
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in DEFAULT_PORTS and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UsageError(
                f"the URL for {name} is not an http(s) URL", "write it as https://HOST[:PORT][/v1]"
            )
        if parts.username or parts.password:
            raise UsageError(f"the URL for {name} holds a password", "give the key to `orca setup` instead")
        for host, cloud in _CLOUD_HOSTS.items():
            if re.search(host, parts.hostname or "") and api != cloud:
                hint = f"add it with `orca setup {cloud} --api {cloud} --url URL`"
                raise UsageError(
                    f"the URL for {name} is a cloud's, which takes its own kind of request", hint
                )
        azure = api == "azure" or (parts.hostname or "").endswith(".openai.azure.com")
        if azure and parts.path.strip("/") in ("", "openai"):
            parts = parts._replace(path="/openai/v1")
        credential = ApiKey(key.strip(), (APIS[api].key_header,)) if key else None
        return cls(name, parts.geturl(), APIS[api].dialects, credential, granted=True, azure=azure)

    @classmethod
    def unknown(cls, origin: Origin) -> "Provider":
        """A server that the user did not name. It gets no key, and the egress rules apply to it."""
        return cls(origin.host, str(origin), verbatim=True)

    @property
    def origin(self) -> Origin:
        """Its scheme, host and port."""
        parts = urlsplit(self.url)
        return Origin(parts.scheme, parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme])

    @property
    def vendor(self) -> Vendor | None:
        """The vendor, if this is its own server."""
        if self.url == CHATGPT:
            return VENDORS["openai"]
        return next((vendor for vendor in VENDORS.values() if vendor.url == str(self.origin)), None)

    def dialects_for(self, model: str) -> tuple[str, ...]:
        """The dialects in which it serves a model, best first."""
        return self.dialects

    def secrets(self) -> tuple[str, ...]:
        """The user's keys or tokens for this server, with those in its custom headers and its URL."""
        return (*(self.credential.secrets() if self.credential else ()), *self._fixed_secrets)

    @cached_property
    def _fixed_secrets(self) -> list[str]:
        values = secret_values(dict(parse_qsl(urlsplit(self.url).query)) | dict(self.headers))
        return [value for value in values if len(value) >= MIN_KNOWN]

    def prepare(self, http: HttpRequest, model: str | None = None, *, agent_auth: bool) -> OutgoingRequest:
        """Address a request to this server. `model` is given if it is not the one that the agent chose.

        The agent's auth headers are removed. With `agent_auth`, those that hold no dummy key are kept.
        """
        url = self.url_for(http.target)
        if model:  # Azure goes by the deployment in the URL, and not by the model in the body
            url = _DEPLOYMENT.sub(quote(model, safe=""), url)
        headers = {
            name: value
            for name, value in http.headers.items()
            if not (name in AUTH_HEADERS or is_secret_name(name)) or (agent_auth and DUMMY_KEY not in value)
        }
        return OutgoingRequest(http.method, url, headers, http.body)

    async def sign(self, request: OutgoingRequest) -> OutgoingRequest:
        """Put the user's credential on a request, unless it has the agent's own. Sign each attempt anew."""
        own_auth, custom = not AUTH_HEADERS.isdisjoint(request.headers), dict(self.headers)
        if betas := custom.pop(_BETA, ""):
            betas = ",".join(dict.fromkeys(tokens(f"{request.headers.get(_BETA, '')},{betas}")))
        request = replace(request, headers={**request.headers, **custom, **({_BETA: betas} if betas else {})})
        if self.credential is None or own_auth:
            return replace(request, secrets=tuple(self._fixed_secrets))
        headers = {**request.headers, **await self.credential.sign(request), **custom}
        return replace(request, headers=headers, secrets=self.secrets())

    def url_for(self, target: str) -> str:
        """Join a request's path and query to the base URL, which may or may not end in a version."""
        if self.verbatim:
            return f"{self.origin}{target}"
        base = urlsplit(self.url)
        root, (path, _, query) = base.path.rstrip("/"), target.partition("?")
        if version := _VERSION.match(path):
            if root.endswith(("/v1", "/v1beta")):
                root = root.rpartition("/")[0]
            elif path.startswith("/v1/messages"):  # Anthropic's clients add the version to any base URL
                pass
            elif _VERSION.search(root) or "/deployments/" in root or self.url == CHATGPT or self.unversioned:
                path = path[version.end() :]
        elif path == "/messages" and not root:  # Vercel's SDK expects the /v1 in ANTHROPIC_BASE_URL
            root = "/v1"
        elif path.startswith("/openai/"):  # Azure's clients spell out the whole path
            root = f"{root}/".partition("/openai/")[0].rstrip("/")
        given = {part.partition("=")[0] for part in query.split("&")}
        added = [part for part in base.query.split("&") if part.partition("=")[0] not in given]
        query = "&".join(filter(None, [*added, query]))
        return urlunsplit((base.scheme, base.netloc, root + path, query, ""))

    async def models(self) -> list[str]:
        """Ask the server which models it has. An error never quotes its reply, which may hold the key."""
        # A run loads this module before it starts its container, and aiohttp is slow to load.
        from orca.net.egress import EgressRules
        from orca.net.upstream import Upstream

        api, body = self.dialects[0], bytearray()
        url = self.url_for(_LIST_PATHS.get(api, "/v1/models"))
        headers = (await self.sign(OutgoingRequest("GET", url, api_headers(api), b""))).headers
        try:
            async with (
                asyncio.timeout(LIST_SECONDS),
                Upstream(EgressRules("granted", ())) as upstream,
                upstream.request("GET", url, headers, b"", granted=True, dialling=self.dialling) as reply,
            ):
                if reply.status != 200:
                    said = "refused the key" if reply.status in (401, 403) else "would not list its models"
                    raise OrcaError(f"{self.origin} {said} ({reply.status})")
                async for chunk in reply.chunks():
                    body += chunk
                    if len(body) > MAX_LIST:
                        raise OrcaError(f"the list from {self.origin} is over {MAX_LIST >> 20} MiB")
            document = json.loads(body)
            entries = document if isinstance(document, list) else document.get("data", document.get("models"))
            return sorted({(entry.get("id") or entry["name"]).removeprefix("models/") for entry in entries})
        except TimeoutError:
            raise OrcaError(f"{self.origin} did not answer in {LIST_SECONDS} s") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise OrcaError(f"{self.origin} answered, but not with a list of models") from None


def api_headers(family: str) -> dict[str, str]:
    """The headers that every request to an API of this family must have."""
    return {"anthropic-version": "2023-06-01"} if family == "anthropic" else {}


def family_of(http: HttpRequest) -> str:
    """Guess the API family of a request that is not a model call, such as a token count."""
    if "anthropic-version" in http.headers or "/messages/" in http.path:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in http.headers or http.path.startswith("/v1beta/") else "openai"
