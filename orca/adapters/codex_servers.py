"""Codex's layers of config, and the model provider that they pick."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from urllib.parse import urlencode

from orca.adapters.servers import Found, KeyHelper, Server, Sources, checked_headers, from_variables
from orca.adapters.settings import Table, merged, option, read_table, section
from orca.base.errors import OrcaError, UsageError

MANAGED_INSIDE = "/etc/codex"
MANAGED = Path(MANAGED_INSIDE)
_OPENAI = "https://api.openai.com/v1"
_LOCAL = {"ollama": "http://localhost:11434/v1", "lmstudio": "http://localhost:1234/v1"}
_HELPER_MS = 300_000


def profile_name(arguments: list[str]) -> str | None:
    """The profile that the command line names."""
    name = option(arguments, "-p", "--profile")
    if name and not re.fullmatch(r"[\w-]+", name):
        raise UsageError(f"{name} is not the name of a Codex profile", "use letters, digits, - and _")
    return name


def chosen_config(folder: Path | None, name: str | None) -> Table:
    """The system's config, the user's, their profile `name` and the company's, each over the one before."""
    if folder is None:
        return {}
    config = merged(read_table(MANAGED / "config.toml"), read_table(folder / "config.toml"))
    profiles = [section(config, "profiles", name or config.get("profile"))]
    profiles += [read_table(folder / f"{name}.config.toml")] if name else []
    return reduce(merged, [config, *profiles, read_table(MANAGED / "managed_config.toml")])


def provider_in(config: Table) -> Table | None:
    """The table of the provider that the config picks. None for the built-in one, OpenAI."""
    name = str(config.get("model_provider", "openai"))
    built_in = {"base_url": _LOCAL[name]} if name in _LOCAL else {}
    return None if name == "openai" else built_in | section(config, "model_providers", name)


def codex_servers(sources: Sources) -> Iterator[Found]:
    """Codex itself takes no provider from a project's config."""
    assert sources.folder
    profile = profile_name(list(sources.arguments))
    config = chosen_config(sources.folder, profile)
    name = config.get("model_provider", "openai")
    if (provider := provider_in(config)) is not None:
        server = _custom(provider, f"the provider {name} in Codex's config", sources.env)
    elif url := config.get("openai_base_url"):
        server = Server(family="openai", url=str(url), source="openai_base_url in Codex's config")
    else:
        yield replace(from_variables("openai", sources.env), key=_saved_key(sources))
        return
    files = ["config.toml", *([f"{profile}.config.toml"] if profile else [])]
    if any(sources.in_project(sources.folder / file) for file in files):
        unsupported = f"{server.source}, a file that lies in the project,"
        yield Server(family="openai", unsupported=unsupported)
        return
    yield replace(
        server,
        key=server.key or (_saved_key(sources) if server.vendor_auth else None),
        unversioned=True,
        enforced=not read_table(MANAGED / "managed_config.toml")
        .keys()
        .isdisjoint(("model_provider", "openai_base_url")),
    )


def _custom(provider: Table, source: str, env: Mapping[str, str]) -> Server:
    if not provider or {"aws", "gateway_oauth"} & provider.keys():
        return Server(family="openai", unsupported=source)
    url = str(provider.get("base_url") or _OPENAI)
    if query := urlencode(section(provider, "query_params")):
        url += f"{'&' if '?' in url else '?'}{query}"
    variables = section(provider, "env_http_headers")
    headers = section(provider, "http_headers") | {h: env.get(str(name), "") for h, name in variables.items()}
    key: str | KeyHelper | None = provider.get("experimental_bearer_token")
    if (name := provider.get("env_key")) and not (key := env.get(str(name), "").strip()):
        return Server(family="openai", unsupported=f"{source}, with its key {name} not set,")
    if auth := section(provider, "auth"):
        key = _helper(auth, f"the auth command of {source}", env)
    return Server(
        family="openai",
        url=url,
        source=source,
        key=key,
        vendor_auth=provider.get("requires_openai_auth") is True,
        headers=checked_headers(headers, source),
    )


def _helper(auth: Table, name: str, env: Mapping[str, str]) -> KeyHelper:
    try:
        argv = (str(auth["command"]), *map(str, auth.get("args", ())))
        seconds = int(auth.get("refresh_interval_ms", _HELPER_MS)) / 1000 or float("inf")
    except (KeyError, TypeError, ValueError):
        hint = "give it a command, a list of args, and a number for refresh_interval_ms"
        raise OrcaError(f"cannot read {name}", hint) from None
    return KeyHelper(name=name, argv=argv, seconds=seconds, env=env, cwd=auth.get("cwd") and str(auth["cwd"]))


def _saved_key(sources: Sources) -> str | None:
    """The key of `codex login --with-api-key`, for a user who has exported none."""
    if not sources.folder or sources.env.get("OPENAI_API_KEY") or sources.env.get("CODEX_API_KEY"):
        return None
    saved = read_table(sources.folder / "auth.json")
    key = saved.get("OPENAI_API_KEY")
    return key if isinstance(key, str) and not saved.get("tokens") else None
