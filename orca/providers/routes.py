"""Which server gets a model call, and with which key. Only flags, variables and the config decide."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from urllib.parse import urlsplit, urlunsplit

from orca.base.errors import OrcaError, UsageError
from orca.net.http import Origin
from orca.providers.credentials import ApiKey, Credential

if TYPE_CHECKING:
    from orca.base.config import Config, GatewayConfig

# API -> the dialects that it speaks, best first, and the headers that carry its key.
_APIS = {
    "anthropic": (("anthropic",), ("x-api-key",)),
    "openai": (("openai",), ("authorization",)),
    "openai-responses": (("openai-responses", "openai"), ("authorization",)),
    "azure": (("openai", "openai-responses"), ("api-key",)),
    "gemini": (("gemini",), ("x-goog-api-key",)),
}
# Family -> the vendor's API and URL, and the variables that its own SDK reads for a base URL and a key.
_VENDORS = {
    "anthropic": ("anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "openai": ("openai-responses", "https://api.openai.com", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "gemini": (
        "gemini",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_API_KEY",
    ),
}
_CHATGPT = "https://chatgpt.com/backend-api/codex"  # where a ChatGPT login works; its paths have no version
_OTHER_KEY_NAMES = {"OPENAI_API_KEY": "CODEX_API_KEY", "GEMINI_API_KEY": "GOOGLE_API_KEY"}
_FAMILY_BY_NAME = {"anthropic": r"claude[-.]", "openai": r"gpt-|chatgpt-|codex-|o\d", "gemini": r"gemini-"}
_FORCED = {"openai-chat": "openai", "openai-responses": "openai-responses"}
_CLOUDS = {"bedrock": "Amazon Bedrock", "vertex": "Google Vertex AI", "vertex_ai": "Google Vertex AI"}
_CLOUD_HOSTS = {
    r"^bedrock-runtime\b.*\.amazonaws\.com$": "bedrock",
    r"aiplatform\.googleapis\.com$": "vertex",
}
_VERSION = re.compile(r"/v\d+[a-z\d]*(?=/|$)")


@dataclass(frozen=True)
class Endpoint:
    """A model server. `granted` means that the user named it, so it may be a private address."""

    name: str
    url: str
    dialects: tuple[str, ...] = ()
    credential: Credential | None = None
    granted: bool = True
    azure: bool = False
    verbatim: bool = False
    """The agent spelled out the whole URL, so its path and query go as they came."""

    @property
    def origin(self) -> Origin:
        """Its scheme, host and port."""
        parts = urlsplit(self.url)
        return Origin(
            parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        )

    def url_for(self, target: str) -> str:
        """Join a request's path and query to the base URL, which may or may not end in a version."""
        if self.verbatim:
            return f"{self.origin}{target}"
        base = urlsplit(self.url)
        root, (path, _, query) = base.path.rstrip("/"), target.partition("?")
        if version := _VERSION.match(path):
            if root.endswith(("/v1", "/v1beta")):
                root = root.rpartition("/")[0]
            elif _VERSION.search(root) or "/deployments/" in root or self.url == _CHATGPT:
                path = path[version.end() :]
        elif path == "/messages" and not root:  # Vercel's SDK expects the /v1 in ANTHROPIC_BASE_URL
            root = "/v1"
        elif path.startswith("/openai/"):  # Azure's clients spell out the whole path
            root = f"{root}/".partition("/openai/")[0].rstrip("/")
        given = {part.partition("=")[0] for part in query.split("&")}
        added = [part for part in base.query.split("&") if part.partition("=")[0] not in given]
        query = "&".join(filter(None, [*added, query]))
        return urlunsplit((base.scheme, base.netloc, root + path, query, ""))


@dataclass(frozen=True)
class Route:
    """Where a fork's model lives: the server, its own name for the model, and the dialect to speak."""

    endpoint: Endpoint
    model: str
    dialect: str
    name: str
    """The model as the user wrote it, which is what prices and reports go by."""


class Routes:
    """The user's servers. For each API family the order is flag, variable, gateway, SDK variable, vendor."""

    def __init__(self, upstreams: Mapping[str, str | None], config: "Config | None", env: Mapping[str, str]):
        self._env = env
        self._providers = config.providers if config else {}
        self.named: dict[str, Endpoint] = {}
        if azure := env.get("AZURE_OPENAI_ENDPOINT"):
            self.named["azure"] = _endpoint("azure", azure, "azure", env.get("AZURE_OPENAI_API_KEY"))
        if xai := env.get("GROK_API_KEY") or env.get("XAI_API_KEY"):
            url = env.get("GROK_BASE_URL") or "https://api.x.ai/v1"
            self.named["xai"] = _endpoint("xai", url, "openai-responses", xai)
        for name, provider in self._providers.items():
            self.named[name] = _endpoint(name, provider.url, provider.api, self._key(provider))
        self._gateway = self._find_gateway(config.gateway if config else None)
        self.families = {family: self._find_family(family, upstreams.get(family)) for family in _VENDORS}

    def keys(self) -> Iterator[str]:
        """Every key that is loaded."""
        for endpoint in (*self.named.values(), *self.families.values()):
            if endpoint.credential:
                yield endpoint.credential.secret()

    def redirected(self) -> frozenset[str]:
        """The families whose server is not the vendor's."""
        return frozenset(family for family, endpoint in self.families.items() if not _is_vendor(endpoint))

    def reachable(self) -> list[str]:
        """The providers, and the families that have a key or a server other than the vendor's."""
        keyed = {family for family, endpoint in self.families.items() if endpoint.credential}
        return sorted({*self.named, *keyed, *self.redirected()})

    def servers(self) -> dict[str, Endpoint]:
        """Each server that the user has set up or has a key for, by the name that leads to it."""
        own = {name: e for name, e in self.families.items() if e.name == name and name in self.reachable()}
        return {**({"gateway": self._gateway} if self._gateway else {}), **own, **self.named}

    def takes_login(self, family: str) -> bool:
        """Whether the family has no key, and its server is no gateway's or other provider's."""
        endpoint = self.families[family]
        return endpoint.credential is None and endpoint.name == family

    def sign_in(self, family: str, credential: Credential) -> None:
        """Use the host's login for a family that takes one."""
        if self.takes_login(family):
            endpoint = replace(self.families[family], credential=credential)
            if family == "openai":
                url = _CHATGPT if _is_vendor(endpoint) else endpoint.url
                endpoint = replace(endpoint, url=url, dialects=("openai-responses",))
            self.families[family] = endpoint

    def for_call(self, family: str, origin: Origin | None, path: str, *, named: bool) -> Endpoint:
        """The server for a call that keeps its model. `origin` is None if it came to the base URL.

        Only with `named` can the call reach one of the user's named providers.
        """
        providers = self.named if named else {}
        if origin is None:
            azure = providers.get("azure") if path.startswith("/openai/") else None
            return azure or self.families[family]
        for vendor, (_, url, _, _) in _VENDORS.items():
            if str(origin) == url:
                return self.families[vendor]
        known = (e for e in (*providers.values(), *self.families.values()) if e.origin == origin)
        if endpoint := next(known, None):
            return replace(endpoint, verbatim=True)
        return self.stranger(origin)

    def serves_models(self, origin: Origin) -> bool:
        """Whether this is a vendor's API or one of the user's model servers."""
        return self.for_call("openai", origin, "", named=True).granted

    @staticmethod
    def stranger(origin: Origin) -> Endpoint:
        """A server that the user did not name: it gets no key, and the egress policy decides on it."""
        return Endpoint(origin.host, str(origin), granted=False, verbatim=True)

    def for_model(self, model: str, spoken: str) -> Route:
        """The route for a fork onto `model`, of an agent that speaks the dialect `spoken`."""
        endpoint, own_name = self.home_of(model)
        if _is_vendor(endpoint) and endpoint.credential is None:
            variable = next(name for _, url, _, name in _VENDORS.values() if url == str(endpoint.origin))
            hint = f"set {variable}, or add a provider with `orca setup`"
            raise OrcaError(f"there is no key for {model} at {endpoint.origin.host}", hint)
        dialect = spoken if spoken in endpoint.dialects else endpoint.dialects[0]
        return Route(endpoint, own_name, dialect, model)

    def home_of(self, model: str) -> tuple[Endpoint, str]:
        """The server of a model, and its own name for it."""
        prefix, _, rest = model.partition("/")
        if rest and prefix in self.named:
            return self.named[prefix], rest
        if rest:
            refuse_cloud(prefix)
        if rest and prefix in _FORCED:
            return replace(self.families["openai"], dialects=(_FORCED[prefix],)), rest
        for name, provider in self._providers.items():
            if any(fnmatchcase(model, pattern) for pattern in provider.models):
                return self.named[name], model
        if rest and prefix in self.families:
            endpoint = self.families[prefix]  # a gateway's own names are often `vendor/model`
            return endpoint, model if endpoint.name == "gateway" else rest
        for family, pattern in _FAMILY_BY_NAME.items():
            if re.match(pattern, model):
                return self.families[family], model
        if not _is_vendor(self.families["openai"]):
            return self.families["openai"], model
        hint = "write it as PROVIDER/MODEL after `orca setup`, or pass --upstream-openai URL"
        raise OrcaError(f"no provider is known for the model {model}", hint)

    def _key(self, server: "GatewayConfig") -> str | None:
        return server.api_key or self._env.get(server.api_key_env or "")

    def _find_gateway(self, saved: "GatewayConfig | None") -> Endpoint | None:
        url = self._env.get("ORCA_GATEWAY_URL") or (saved.url if saved else None)
        if not url:
            return None
        gateway, key = _endpoint("gateway", url, "openai", None), self._env.get("ORCA_GATEWAY_KEY")
        if not key and saved and _endpoint("gateway", saved.url, "openai", None).origin == gateway.origin:
            key = self._key(saved)
        return replace(
            gateway, credential=ApiKey(key.strip(), ("authorization", "x-api-key")) if key else None
        )

    def _find_family(self, family: str, flag: str | None) -> Endpoint:
        api, vendor_url, url_variable, key_variable = _VENDORS[family]
        chosen = flag or self._env.get(f"ORCA_UPSTREAM_{family.upper()}")
        sdk_url = self._env.get(url_variable) or self._env.get(f"{family.upper()}_API_BASE")  # LiteLLM's name
        url = chosen or (self._gateway.url if self._gateway else sdk_url) or vendor_url
        key = self._env.get(key_variable) or self._env.get(_OTHER_KEY_NAMES.get(key_variable, ""))
        endpoint = _endpoint(family, url, api, key)
        if family == "anthropic" and (token := self._env.get("ANTHROPIC_AUTH_TOKEN")):
            endpoint = replace(endpoint, credential=ApiKey(token.strip()))
        if family == "openai" and not _is_vendor(endpoint):  # every compatible server has Chat Completions
            endpoint = replace(endpoint, dialects=("openai", "openai-responses"))
        for owner in (self._gateway, *self.named.values()):  # a server with its own key gets no vendor's
            if owner and owner.origin == endpoint.origin:
                name = family if _is_vendor(endpoint) else owner.name
                return replace(endpoint, name=name, credential=owner.credential)
        return endpoint


def refuse_cloud(name: str) -> None:
    """Refuse by name the clouds whose calls need a signature or a short-lived token."""
    if name in _CLOUDS:
        hint = "put a gateway in front of it, and add that under another name with `orca setup`"
        raise OrcaError(f"{_CLOUDS[name]} is not supported", hint)


def _is_vendor(endpoint: Endpoint) -> bool:
    return endpoint.url == _CHATGPT or any(str(endpoint.origin) == url for _, url, _, _ in _VENDORS.values())


def _endpoint(name: str, url: str, api: str, key: str | None) -> Endpoint:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"the URL for {name} is not an http(s) URL", "write it as https://HOST[:PORT][/v1]")
    if parts.username or parts.password:
        raise UsageError(f"the URL for {name} holds a password", "give the key to `orca setup` instead")
    for host, cloud in _CLOUD_HOSTS.items():
        if re.search(host, parts.hostname or ""):
            refuse_cloud(cloud)
    azure = api == "azure" or (parts.hostname or "").endswith(".openai.azure.com")
    if azure and parts.path.strip("/") in ("", "openai"):
        parts = parts._replace(path="/openai/v1")
    dialects, carriers = _APIS[api]
    credential = ApiKey(key.strip(), carriers) if key else None
    return Endpoint(name, parts.geturl(), dialects, credential, azure=azure)
