"""Which provider gets a model call. Only the user's flags, variables and config decide, never a trace."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from orca.base.errors import OrcaError
from orca.net.addresses import Origin
from orca.providers.provider import VENDORS, ApiKey, Provider, refuse_cloud

if TYPE_CHECKING:  # pydantic is slow to load, and a user may have no config
    from orca.base.config import Config, GatewayConfig

_FORCED = {"openai-chat": "openai", "openai-responses": "openai-responses"}


@dataclass(frozen=True)
class Route:
    """Where a fork's model lives: the server, its own name for the model, and the dialect to speak."""

    provider: Provider
    model: str
    dialect: str
    name: str
    """The model as the user wrote it, which is what prices and reports go by."""


class Routes:
    """The user's servers. For each API family the order is flag, variable, gateway, SDK variable, vendor."""

    def __init__(self, upstreams: Mapping[str, str | None], config: "Config | None", env: Mapping[str, str]):
        self._env = env
        self._configs = config.providers if config else {}
        self.named: dict[str, Provider] = {}
        if url := env.get("AZURE_OPENAI_ENDPOINT"):
            self.named["azure"] = Provider.configured("azure", url, "azure", env.get("AZURE_OPENAI_API_KEY"))
        if xai := env.get("GROK_API_KEY") or env.get("XAI_API_KEY"):
            url = env.get("GROK_BASE_URL") or "https://api.x.ai/v1"
            self.named["xai"] = Provider.configured("xai", url, "openai-responses", xai)
        for name, saved in self._configs.items():
            self.named[name] = Provider.configured(name, saved.url, saved.api, self._key(saved))
        self._gateway = self._find_gateway(config.gateway if config else None)
        self.families = {family: self._find_family(family, upstreams.get(family)) for family in VENDORS}

    def keys(self) -> Iterator[str]:
        """Every key that is loaded."""
        for provider in (*self.named.values(), *self.families.values()):
            yield from provider.secrets()

    def redirected(self) -> frozenset[str]:
        """The families whose server is not the vendor's."""
        return frozenset(family for family, provider in self.families.items() if not provider.vendor)

    def reachable(self) -> list[str]:
        """The providers, and the families that have a key or a server other than the vendor's."""
        keyed = {family for family, provider in self.families.items() if provider.credential}
        return sorted({*self.named, *keyed, *self.redirected()})

    def servers(self) -> dict[str, Provider]:
        """Each server that the user has set up or has a key for, by the name that leads to it."""
        own = {name: e for name, e in self.families.items() if e.name == name and name in self.reachable()}
        return {**({"gateway": self._gateway} if self._gateway else {}), **own, **self.named}

    def for_call(self, family: str, origin: Origin | None, path: str, *, named: bool) -> Provider:
        """The server for a call that keeps its model. `origin` is None if it came to the base URL.

        Only with `named` can the call reach one of the user's named providers.
        """
        providers = self.named if named else {}
        if origin is None:
            azure = providers.get("azure") if path.startswith("/openai/") else None
            return azure or self.families[family]
        for name, vendor in VENDORS.items():
            if str(origin) == vendor.url:
                return self.families[name]
        known = (e for e in (*providers.values(), *self.families.values()) if e.origin == origin)
        if provider := next(known, None):
            return replace(provider, verbatim=True)
        return Provider.unknown(origin)

    def serves_models(self, origin: Origin) -> bool:
        """Whether this is a vendor's API or one of the user's model servers."""
        return self.for_call("openai", origin, "", named=True).granted

    def for_model(self, model: str, spoken: str) -> Route:
        """The route for a fork onto `model`, of an agent that speaks the dialect `spoken`."""
        provider, own_name = self.locate(model)
        if provider.vendor and provider.credential is None:
            hint = f"set {provider.vendor.key_variables[0]}, or add a provider with `orca setup`"
            raise OrcaError(f"there is no key for {model} at {provider.origin.host}", hint)
        dialect = spoken if spoken in provider.dialects else provider.dialects[0]
        return Route(provider, own_name, dialect, model)

    def locate(self, model: str) -> tuple[Provider, str]:
        """The server of a model, and its own name for it."""
        prefix, _, rest = model.partition("/")
        if rest and prefix in self.named:
            return self.named[prefix], rest
        if rest:
            refuse_cloud(prefix)
        if rest and prefix in _FORCED:
            return replace(self.families["openai"], dialects=(_FORCED[prefix],)), rest
        for name, saved in self._configs.items():
            if any(fnmatchcase(model, pattern) for pattern in saved.models):
                return self.named[name], model
        if rest and prefix in self.families:
            provider = self.families[prefix]  # a gateway's own names are often `vendor/model`
            return provider, model if provider.name == "gateway" else rest
        for family, vendor in VENDORS.items():
            if re.match(vendor.model_names, model):
                return self.families[family], model
        if not self.families["openai"].vendor:
            return self.families["openai"], model
        hint = "write it as PROVIDER/MODEL after `orca setup`, or pass --upstream-openai URL"
        raise OrcaError(f"no provider is known for the model {model}", hint)

    def _key(self, server: "GatewayConfig") -> str | None:
        return server.api_key or self._env.get(server.api_key_env or "")

    def _find_gateway(self, saved: "GatewayConfig | None") -> Provider | None:
        url = self._env.get("ORCA_GATEWAY_URL") or (saved.url if saved else None)
        if not url:
            return None
        gateway, key = Provider.configured("gateway", url, "openai", None), self._env.get("ORCA_GATEWAY_KEY")
        if saved and not key:  # a saved key goes only to the origin that it was saved for
            same = Provider.configured("gateway", saved.url, "openai", None).origin == gateway.origin
            key = self._key(saved) if same else None
        credential = ApiKey(key.strip(), ("authorization", "x-api-key")) if key else None
        return replace(gateway, credential=credential)

    def _find_family(self, family: str, flag: str | None) -> Provider:
        vendor = VENDORS[family]
        chosen = flag or self._env.get(f"ORCA_UPSTREAM_{family.upper()}")
        litellm_url = self._env.get(f"{family.upper()}_API_BASE")
        sdk_url = self._env.get(vendor.url_variable) or litellm_url
        url = chosen or (self._gateway.url if self._gateway else sdk_url) or vendor.url
        key = next(filter(None, map(self._env.get, vendor.key_variables)), None)
        provider = Provider.configured(family, url, vendor.api, key)
        if family == "anthropic" and (token := self._env.get("ANTHROPIC_AUTH_TOKEN")):
            provider = replace(provider, credential=ApiKey(token.strip()))
        if family == "openai" and not provider.vendor:  # every compatible server has Chat Completions
            provider = replace(provider, dialects=("openai", "openai-responses"))
        for owner in (self._gateway, *self.named.values()):  # a server with its own key gets no vendor's
            if owner and owner.origin == provider.origin:
                name = family if provider.vendor else owner.name
                return replace(provider, name=name, credential=owner.credential)
        return provider
