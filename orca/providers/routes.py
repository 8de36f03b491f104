"""Which provider gets a model call. The user's own settings decide, never a trace or a project."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orca.adapters.clouds import GEMINI_ON_VERTEX, SWITCHES, is_on, switched_on
from orca.adapters.servers import (
    CloudSettings,
    Found,
    KeyHelper,
    ProjectUrl,
    Server,
    account_headers,
    from_variables,
    headers_in,
)
from orca.base.errors import OrcaError, UsageError
from orca.net.addresses import Origin
from orca.providers import clouds
from orca.providers.clouds.credentials import Host
from orca.providers.clouds.servers import Cloud, Unusable, Vertex
from orca.providers.key_helpers import HelpedKey
from orca.providers.provider import VENDORS, ApiKey, Credential, Provider

if TYPE_CHECKING:  # its models are slow to load, and a user may have no config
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
    """The user's servers. For each API family the order is flag, variable, gateway, the agent's own, vendor.

    `found` is what the agent's settings say, and `writable` are the folders that the agent can change.
    """

    def __init__(
        self,
        upstreams: Mapping[str, str | None],
        config: "Config | None",
        env: Mapping[str, str],
        found: Iterable[Found] = (),
        writable: Sequence[Path] = (),
    ):
        self.warnings: list[str] = []
        """The settings that are not followed."""
        self.pinned: dict[str, str] = {}
        """By family, the `NAME/model` that gets all of its model calls."""
        self._in_place_of: dict[str, Provider] = {}
        """By cloud, what answers the agent's calls to it if the user gave orca another server."""
        self._env, self._writable = env, writable
        self._configs = config.providers if config else {}
        self.named: dict[str, Provider] = {}
        if url := env.get("AZURE_OPENAI_ENDPOINT"):
            self.named["azure"] = Provider.configured("azure", url, "azure", env.get("AZURE_OPENAI_API_KEY"))
        if xai := env.get("GROK_API_KEY") or env.get("XAI_API_KEY"):
            url = env.get("GROK_BASE_URL") or "https://api.x.ai/v1"
            self.named["xai"] = Provider.configured("xai", url, "openai-responses", xai)
        found = list(found)
        own = {server.family: server for server in found if isinstance(server, Server)}
        cloud = next((server.cloud for server in own.values() if server.cloud), CloudSettings(env=env))
        self._host = host = Host(cloud.env, writable, cloud.aws_export, cloud.aws_login)
        self.named |= clouds.chosen_clouds(host)
        for name, saved in self._configs.items():
            given = name, saved.url, saved.api, self._key(saved)
            is_cloud = saved.api in clouds.KINDS
            self.named[name] = (
                clouds.configured_cloud(*given, host) if is_cloud else Provider.configured(*given)
            )
        self.named = {name: clouds.with_entra(provider, host) for name, provider in self.named.items()}
        self._gateway = self._find_gateway(config.gateway if config else None)
        self._chosen = {f: upstreams.get(f) or env.get(f"ORCA_UPSTREAM_{f.upper()}") for f in VENDORS}
        self.families = {f: self._find_family(own.get(f) or from_variables(f, env)) for f in VENDORS}
        self.clouds = [kind for server in own.values() for kind in self._agents_clouds(server)]
        """The clouds that the agent calls in place of its vendor."""
        if is_on(env.get(GEMINI_ON_VERTEX)) and not (self._chosen["gemini"] or self._gateway):
            self.families["gemini"] = self.named["vertex"]
        for setting in found:
            if isinstance(setting, ProjectUrl):
                self._check_project(setting)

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

    def cloud_facts(self) -> dict[str, str]:
        """For the trace: the agent's clouds, and the region that it is told of each that it can reach."""
        found = {kind: self.named.get(kind) for kind in clouds.KINDS}
        facts = {f"region.{kind}": cloud.region for kind, cloud in found.items() if isinstance(cloud, Cloud)}
        return facts | ({"clouds": " ".join(self.clouds)} if self.clouds else {})

    def servers(self) -> dict[str, Provider]:
        """Each server that the user has set up or has a key for, by the name that leads to it."""
        own = {name: e for name, e in self.families.items() if e.name == name and name in self.reachable()}
        return {**({"gateway": self._gateway} if self._gateway else {}), **own, **self.named}

    def for_call(self, family: str, origin: Origin | None, path: str, *, named: bool) -> Provider:
        """The server for a call that keeps its model. `origin` is None if it came to the base URL.

        Only with `named` can the call reach one of the user's named providers.
        """
        providers = self.named | self._in_place_of if named else {}
        if origin is None:
            azure = providers.get("azure") if path.startswith("/openai/") else None
            return azure or clouds.cloud_for_call(family, path, providers) or self.families[family]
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
        if isinstance(provider, Cloud):
            provider.check()
        dialects = provider.dialects_for(own_name)
        return Route(provider, own_name, spoken if spoken in dialects else dialects[0], model)

    def locate(self, model: str) -> tuple[Provider, str]:
        """The server of a model, and its own name for it."""
        prefix, _, rest = model.partition("/")
        if rest and prefix in self.named:
            return self.named[prefix], rest
        if rest and (kind := prefix.removesuffix("_ai")) in clouds.KINDS:  # LiteLLM writes vertex_ai
            return self.named.get(kind) or clouds.cloud_of(self._host, kind), rest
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

    def _find_family(self, own: Server) -> Provider:
        """The family's server, with all that the agent's settings would send to that origin."""
        family, vendor = own.family, VENDORS[own.family]
        given = self._chosen[family] or (self._gateway.url if self._gateway else None)
        if own.unsupported and not given:
            hint = f"name the model server with --upstream-{family} URL, or with `orca setup`"
            raise OrcaError(f"{own.unsupported} is a setting that orca cannot follow", hint)
        provider = self._named_for(family) or self._plain(family, given or own.url or vendor.url)
        if own.unsupported:
            self.warnings.append(f"{own.unsupported} is not followed: calls go to {provider.origin}")
        elif own.url and Provider.configured(own.source, own.url, vendor.api, None).origin != provider.origin:
            self._pass_over(own, provider)
            own = Server(family=family)
        if family == "anthropic" and provider.vendor and not given and switched_on(self._host.env):
            # The user's token, key helper and headers are meant for the cloud, or for its gateway.
            own = Server(family=family, dialling=own.dialling)
            key = self._host.first(*vendor.key_variables)
            provider = Provider.configured(family, vendor.url, vendor.api, key)
        if own.url and own.unversioned and not given:
            provider = replace(provider, url=own.url.strip(), unversioned=True)
        if own.key or own.cloud or not own.vendor_auth:  # Claude Code's settings can blank an exported key
            provider = replace(
                provider,
                credential=self._credential(own),
                name=provider.name if own.vendor_auth else own.source,
            )
        headers = account_headers(self._env) if family == "openai" and own.vendor_auth else {}
        for owner in (self.named.get(provider.name), self._gateway, *self.named.values()):
            if isinstance(owner, Cloud) and owner.name != provider.name:  # its credentials keep to its paths
                continue
            if owner and owner.origin == provider.origin:  # a server with its own key gets no vendor's
                credential = owner.credential or (self._credential(own) if own.url else None)
                provider = replace(
                    provider, name=family if provider.vendor else owner.name, credential=credential
                )
                headers = headers if provider.vendor else {}
                break
        return replace(provider, headers={**headers, **own.headers}, dialling=own.dialling)

    def _agents_clouds(self, own: Server) -> list[str]:
        """Give the clouds that the agent is on what its settings would send there."""
        if own.cloud is None:
            return []
        chosen, family = switched_on(own.cloud.env), self.families[own.family]
        if self._chosen[own.family] or self._gateway:
            if own.cloud.enforced:
                hint = f"drop --upstream-{own.family}, its variable or orca's gateway"
                raise OrcaError(f"your company's settings choose a cloud, and not {family.origin}", hint)
            self.warnings += [
                f"{SWITCHES[kind]} is not followed: calls go to {family.origin}" for kind in chosen
            ]
            self._in_place_of = {kind: clouds.in_place_of_cloud(kind, family) for kind in chosen}
            return []
        if own.cloud.unaccepted:
            raise own.cloud.unaccepted
        for kind in chosen:
            cloud, headers = self.named[kind], headers_in(own.family, own.cloud.env)
            if kind in self._configs:
                self._check_saved(kind, own.cloud)
            helped = self._credential(own) if isinstance(own.key, KeyHelper) else None  # for a gateway
            self.named[kind] = replace(
                cloud, headers=headers, dialling=own.dialling, credential=cloud.credential or helped
            )
        if chosen and family.vendor and not family.credential:
            self.families[own.family] = clouds.in_place_of_vendor(chosen[0])
        return chosen

    def _check_saved(self, kind: str, settings: CloudSettings) -> None:
        """A saved cloud outranks the one in the user's settings, but not their company's."""
        saved, own = self.named[kind], clouds.cloud_of(self._host, kind)
        if isinstance(own, Unusable) or _place(saved) == _place(own):
            return
        if settings.enforced:
            problem = f"your company's settings choose {own.origin}, and the saved {kind} is another place"
            raise OrcaError(problem, f"run `orca setup --remove {kind}`")
        self.warnings.append(f"calls go to the {kind} of `orca setup`, and not to that of your own settings")

    def _plain(self, family: str, url: str) -> Provider:
        """A server that stands in for the vendor's, and gets the vendor's key."""
        vendor = VENDORS[family]
        key = next(filter(None, map(self._env.get, vendor.key_variables)), None)
        provider = Provider.configured(family, url, vendor.api, key)
        if family == "anthropic" and (token := self._env.get("ANTHROPIC_AUTH_TOKEN")):
            provider = replace(provider, credential=ApiKey(token.strip()))
        if family == "openai" and not provider.vendor:  # every compatible server has Chat Completions
            provider = replace(provider, dialects=("openai", "openai-responses"))
        return provider

    def _named_for(self, family: str) -> Provider | None:
        """The provider of `--upstream-FAMILY NAME` or `NAME/model`."""
        chosen = (self._chosen[family] or "").strip()
        name, _, model = chosen.partition("/")
        if name in clouds.KINDS and name not in self.named:
            self.named[name] = clouds.cloud_of(self._host, name)
        if (provider := self.named.get(name)) is None:
            if re.fullmatch(r"[\w-]+", name):
                raise UsageError(
                    f"there is no provider {name}", "give an http(s) URL, or add it with `orca setup`"
                )
        elif model:
            self.pinned[family] = chosen
        elif not any(dialect.startswith(family) for dialect in provider.dialects):
            hint = f"write --upstream-{family} {name}/MODEL, and orca translates each call for that model"
            raise UsageError(f"{name} does not speak the {family} API", hint)
        return provider

    def _credential(self, own: Server) -> Credential | None:
        if isinstance(own.key, KeyHelper):
            return HelpedKey(own.key, own.key_headers, self._writable)
        if own.key and not (own.key.isascii() and own.key.strip().isprintable()):
            raise OrcaError(
                "the key in the agent's settings is not one line of plain ASCII", "paste it again"
            )
        return ApiKey(own.key.strip(), own.key_headers) if own.key else None

    def _pass_over(self, own: Server, provider: Provider) -> None:
        """The user gave orca another server than the agent's own."""
        if own.enforced:
            hint = f"drop --upstream-{own.family}, its variable or orca's gateway"
            raise OrcaError(
                f"{own.source} is managed by your company, and {provider.origin} is another server", hint
            )
        if own.headers or not own.source.isidentifier():  # a flag over an exported URL is no surprise
            without = "so they go without its key and headers"
            self.warnings.append(f"calls go to {provider.origin} and not to {own.source}, {without}")

    def _check_project(self, setting: ProjectUrl) -> None:
        """Stop unless the user has named the same server, or has chosen another one for this family."""
        family, provider = setting.family, self.families[setting.family]
        try:
            wanted = Provider.configured(setting.source, setting.url, VENDORS[family].api, None)
        except UsageError as error:  # such as a placeholder that nobody filled in
            if not self._chosen[family]:
                raise UsageError(error.message, f"mend it, or pass --upstream-{family} URL") from None
            return self.warnings.append(f"calls go to {provider.origin}, and not where {setting.source} says")
        url = wanted.url.partition("?")[0]
        if _place(wanted) == _place(provider) or (wanted.vendor and provider.vendor):
            return
        if not self._chosen[family]:
            accept = f"orca config set upstream-{family} {shlex.quote(url)}"
            raise OrcaError(
                f"{setting.source} sends model calls to {url}, and a project's files cannot choose a server",
                f"if you trust it with your code and your key, run `{accept}`, or pass --upstream-{family}",
            )
        self.warnings.append(f"calls go to {provider.origin}, and not to {url} as {setting.source} says")


def _place(provider: Provider) -> tuple[Origin, str]:
    """A base URL, however it is spelled."""
    path = urlsplit(provider.url).path.rstrip("/").removesuffix("/v1")
    if isinstance(provider, Vertex):
        path += f"/{provider.project}/{provider.region}"
    return provider.origin, path
