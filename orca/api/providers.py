"""The user's model servers, their keys and their prices."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from orca.api.base import Base
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log

if TYPE_CHECKING:
    from orca.base.config import Config, GatewayConfig
    from orca.providers.provider import Provider

GATEWAY = "gateway"
_PRICES = ("input", "output", "cache_read", "cache_write")


class Server(TypedDict):
    """`key` says where the key is, and is never the key: `saved`, `$VARIABLE` or None."""

    name: str
    url: str
    api: str | None
    key: str | None
    match: list[str]


class Setup(TypedDict):
    """The config, without its keys."""

    path: str
    servers: list[Server]
    models: list[str]
    prices: dict[str, dict[str, float]]


class Model(TypedDict):
    """`model` is the name to give to --model. Prices are in US dollars for a million tokens."""

    model: str
    provider: str
    input: float | None
    output: float | None


class Providers(Base):
    """`setup` and `models`."""

    def setup(
        self,
        provider: str | None = None,
        *,
        url: str | None = None,
        gateway: str | None = None,
        api: str | None = None,
        key: str | None = None,
        key_env: str | None = None,
        match: Sequence[str] = (),
        models: Sequence[str] | None = None,
        prices: Mapping[str, Sequence[float]] | None = None,
        remove: Sequence[str] = (),
        probe: bool = True,
    ) -> Setup:
        """Add or change a named provider, or the gateway. With no argument, only describe the config."""
        from orca.base.config import checked_config, config_path, load_config, save_config
        from orca.providers.routes import Routes

        if gateway is not None and (provider or url):
            raise UsageError("--gateway is not a named provider", "set one of the two at a time")
        name = GATEWAY if gateway is not None else provider
        fields = {"url": gateway or url, "api": api, "api_key": key, "api_key_env": key_env}
        fields_given = {field: value for field, value in fields.items() if value is not None}
        before = load_config()
        draft = before.model_dump()
        for unwanted in remove:
            _remove(draft, unwanted)
        if name:
            _put_server(draft, name, fields_given | ({"models": list(match)} if match else {}))
        elif fields_given or match:
            raise UsageError("there is no server to set that for", "give a NAME first, or --gateway URL")
        if models is not None:
            draft["models"] = [model.strip() for model in models if model.strip()]
        draft["prices"] |= {m: dict(zip(_PRICES, p, strict=False)) for m, p in (prices or {}).items()}
        config = checked_config(draft)
        if config != before:
            Routes({}, config, {})  # refuses a bad URL
            save_config(config)
        if key_env and not os.environ.get(key_env):
            self._log(Log("warn", "setup.no_key", f"{key_env} is not set", "export it before you fork"))
        elif name and probe:
            self._probe(Routes({}, config, _key_variable(config, name)).servers()[name])
        return Setup(
            path=str(config_path()),
            servers=[_describe(*server) for server in _servers(config).items()],
            models=config.models,
            prices={model: price.model_dump(exclude_none=True) for model, price in config.prices.items()},
        )

    def models(self, provider: str | None = None) -> list[Model]:
        """Ask one of the user's servers, or each, which models it has."""
        import asyncio

        from orca.base.config import load_config
        from orca.providers.prices import list_price
        from orca.providers.routes import Routes

        config = load_config()
        servers = Routes({}, config, os.environ).servers()
        if provider is not None and provider not in servers:
            raise UsageError(f"there is no provider {provider}", "`orca setup` shows and adds them")
        if not servers:
            raise OrcaError("no provider is set up", "run `orca setup --help`, or export a vendor's key")
        asked, found, failures = [provider] if provider else list(servers), [], []
        for name in asked:
            try:
                listed = asyncio.run(servers[name].models())
            except OrcaError as error:
                failures.append(f"{name}: {error.message}")
                continue
            for model in listed if name == GATEWAY else (f"{name}/{model}" for model in listed):
                read, written = list_price(model, config.prices, servers[name].url)
                found.append(Model(model=model, provider=name, input=read, output=written))
        if len(failures) == len(asked):
            raise OrcaError("; ".join(failures), "check the URL and the key with `orca setup`")
        for failure in failures:
            self._log(Log("warn", "models.failed", failure))
        return found

    def _probe(self, provider: "Provider") -> None:
        import asyncio

        from orca.base.words import count
        from orca.providers.clouds.servers import Cloud

        try:
            if isinstance(provider, Cloud):
                return provider.check()
            found = count(len(asyncio.run(provider.models())), "model")
            self._log(Log("info", "setup.probed", f"{provider.origin} has {found}; `orca models` lists them"))
        except OrcaError as error:
            self._log(Log("warn", "setup.probe", error.message, "it is saved anyway; check the URL and key"))


def _put_server(draft: dict[str, Any], name: str, given: dict[str, Any]) -> None:
    """A saved key stays only with the origin that it was given for."""
    from urllib.parse import urlsplit

    if name == GATEWAY and given.keys() & {"api", "models"}:
        raise UsageError("a gateway serves every API and model", "for --api or --match, name a provider")
    if given.keys() >= {"api_key", "api_key_env"}:
        raise UsageError("--key and --key-env exclude each other", "drop one of the two")
    if not re.fullmatch(r"[A-Za-z_]\w*", given.get("api_key_env", "_"), re.ASCII):
        raise UsageError("--key-env takes the name of a variable", "for the key itself, use --key")
    holder = draft if name == GATEWAY else draft["providers"]
    old = holder.get(name) or {}
    if "url" not in old | given:
        raise UsageError(f"{name} has no URL yet", "add --url URL")
    try:
        moved = urlsplit(old.get("url", ""))[:2] != urlsplit((old | given)["url"])[:2]
    except ValueError:
        moved = True
    if moved or given.keys() & {"api_key", "api_key_env"}:
        old |= {"api_key": None, "api_key_env": None}
    holder[name] = old | given


def _remove(draft: dict[str, Any], name: str) -> None:
    holders = [draft] if name == GATEWAY else [draft["providers"], draft["prices"]]
    if not any(holder.pop(name, None) for holder in holders):
        raise UsageError(f"the config has no provider or price called {name}", "`orca setup` shows them")


def _servers(config: "Config") -> dict[str, "GatewayConfig"]:
    return {**({GATEWAY: config.gateway} if config.gateway else {}), **config.providers}


def _key_variable(config: "Config", name: str) -> dict[str, str]:
    """All of the environment that a probe sees, so that it tests what was saved. A cloud needs the rest."""
    from orca.providers.clouds import KINDS

    if name in config.providers and config.providers[name].api in KINDS:
        return dict(os.environ)
    variable = _servers(config)[name].api_key_env or ""
    return {variable: os.environ.get(variable, "")}


def _describe(name: str, server: "GatewayConfig") -> Server:
    from orca.base.config import ProviderConfig

    named = server if isinstance(server, ProviderConfig) else None
    return Server(
        name=name,
        url=server.url.partition("?")[0],
        api=named.api if named else None,
        key="saved" if server.api_key else f"${server.api_key_env}" if server.api_key_env else None,
        match=named.models if named else [],
    )
