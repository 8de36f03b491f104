"""Claude Code's layers of settings, and how they have it reach its model."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from orca.adapters import clouds
from orca.adapters.servers import CloudSettings, Found, KeyHelper, ProjectUrl, Server, Sources, headers_in
from orca.adapters.settings import Table, option, read_table, section
from orca.base.dialling import Dialling
from orca.base.errors import OrcaError, UsageError

MANAGED_INSIDE = "/etc/claude-code"
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else MANAGED_INSIDE)
URL = "ANTHROPIC_BASE_URL"
_PROXIES = ("http", "https", "no")
ON_THE_HOST = (
    *(URL, "apiKeyHelper", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
    *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"),
    *("NODE_EXTRA_CA_CERTS", *(f"{kind}_proxy" for kind in _PROXIES)),
    *(f"{kind.upper()}_PROXY" for kind in _PROXIES),
    *("awsAuthRefresh", "awsCredentialExport", *clouds.SERVERS),
)
"""The settings that the host follows, and that the sandbox is not shown."""
_OTHER_WAYS = (
    *("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_USE_GATEWAY"),
    *("CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
)
_IN_A_CLOUD = ("AWS_REGION", "AWS_PROFILE", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS")
_OTHER_IDENTITIES = ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")
_HELPER_MS = 300_000


class Layer(NamedTuple):
    """One file of settings. It is the project's if it lies in the project, whoever named it."""

    name: str
    table: Table
    owner: Literal["user", "project", "company"]
    flagged: bool = False
    """Whether it is the value of `--settings`."""

    @property
    def env(self) -> dict[str, str]:
        given = section(self.table, "env")
        return {name: "" if value is None else str(value) for name, value in given.items()}


def managed_files() -> list[Path]:
    """The company's files of settings, in rising order of precedence."""
    parts = sorted(MANAGED.glob("managed-settings.d/[!.]*.json"))
    return [path for path in (MANAGED / "managed-settings.json", *parts) if path.is_file()]


def layers_of(sources: Sources) -> list[Layer]:
    """The settings that Claude Code would read on the host, in rising order of precedence."""

    def read(path: Path) -> Layer:
        name = os.path.relpath(path, sources.project) if path.is_relative_to(sources.project) else str(path)
        return Layer(name, read_table(path, "json"), "project" if sources.in_project(path) else "user")

    arguments = list(sources.arguments)
    paths = {
        "user": sources.folder and sources.folder / "settings.json",
        "project": sources.project / ".claude/settings.json",
        "local": sources.project / ".claude/settings.local.json",
    }
    scopes = option(arguments, "--setting-sources")
    layers = [read(path) for scope, path in paths.items() if path and (scopes is None or scope in scopes)]
    if flag := option(arguments, "--settings"):
        given = inline_settings(flag)
        layer = read(sources.project / flag) if given is None else Layer("--settings", given, "user")
        layers.append(layer._replace(flagged=True, owner=layer.owner if sources.typed else "project"))
    return layers + [Layer(str(path), read_table(path), "company") for path in managed_files()]


def inline_settings(flag: str) -> Table | None:
    """The value of `--settings`, or None if it names a file."""
    try:
        return dict(json.loads(flag)) if flag.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        raise UsageError("Claude Code's --settings is not valid JSON", "mend it, or name a file") from None


def claude_servers(sources: Sources) -> Iterator[Found]:
    """Only the user's and the company's layers choose a server, a key or a program to run."""
    layers = layers_of(sources)
    trusted = [layer for layer in layers if layer.owner != "project"]
    own = {name: value for layer in trusted for name, value in layer.env.items()}
    env = {**sources.env, **own}
    server = _with_key(Server(family="anthropic", headers=headers_in("anthropic", env)), trusted, env)
    anywhere = [env, *(layer.env for layer in layers if layer.owner == "project")]
    unusable = [name for name in _OTHER_WAYS if any(_is_set(each.get(name)) for each in anywhere)]
    unusable += [name for name in _OTHER_IDENTITIES if _is_set(env.get(name)) and not server.key]
    chooser = next((layer for layer in reversed(trusted) if URL in layer.env), None)
    yield replace(
        server,
        url=env.get(URL) or None,
        source=f"{URL} in {chooser.name}" if chooser else URL,
        enforced=bool(chooser and chooser.owner == "company"),
        dialling=_dialling(env, own),
        cloud=_cloud(layers, env),
        unsupported=next(iter(unusable), None),
    )
    last = next((layer for layer in reversed(layers) if layer.env.get(URL)), None)
    if last and last.owner == "project":
        yield ProjectUrl("anthropic", last.env[URL], f"{URL} in {last.name}")


def _is_set(value: str | None) -> bool:
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")


def _cloud(layers: list[Layer], env: dict[str, str]) -> CloudSettings:
    commands = {k: v for layer in layers if layer.owner != "project" for k, v in layer.table.items()}
    return CloudSettings(
        env=env,
        aws_export=str(commands.get("awsCredentialExport") or ""),
        aws_login=str(commands.get("awsAuthRefresh") or ""),
        enforced=any(layer.owner == "company" and clouds.switched_on(layer.env) for layer in layers),
        unaccepted=next(_unaccepted(layers, env), None),
    )


def _unaccepted(layers: list[Layer], env: dict[str, str]) -> Iterator[OrcaError]:
    """The project's cloud settings that Claude Code would follow, and the user's own do not repeat."""
    setters = {name: layer for layer in layers for name in layer.env}
    native = env | {name: layer.env[name] for name, layer in setters.items()}
    for name in (*clouds.SERVERS, *_IN_A_CLOUD) if clouds.switched_on(native) else ():
        read = clouds.is_on if name.startswith("CLAUDE_CODE_") else str
        if read(native.get(name, "")) != read(env.get(name, "")):
            yield OrcaError(
                f"{setters[name].name} sets {name}, and a project cannot choose how you reach a cloud",
                f"if you agree, run `export {name}={shlex.quote(native[name])}`",
            )


def _with_key(server: Server, layers: list[Layer], env: dict[str, str]) -> Server:
    """A token outranks the helper. The helper's key goes in both headers, unless an API key fills one."""
    key = env.get("ANTHROPIC_API_KEY", "").strip()
    if token := env.get("ANTHROPIC_AUTH_TOKEN", "").strip():
        return replace(server, key=token)
    layer = next((layer for layer in reversed(layers) if layer.table.get("apiKeyHelper")), None)
    if layer is None:
        return replace(server, key=key or None, key_headers=("x-api-key",))
    life = env.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "").strip()
    helper = KeyHelper(
        name=f"the apiKeyHelper in {layer.name}",
        argv=("/bin/sh", "-c", str(layer.table["apiKeyHelper"])),
        seconds=(int(life) if life.isdecimal() else _HELPER_MS) / 1000,
        env=env,
    )
    headers = {**({"x-api-key": key} if key else {}), **server.headers}
    return replace(server, key=helper, key_headers=("authorization", "x-api-key"), headers=headers)


def _dialling(env: dict[str, str], own: dict[str, str]) -> Dialling:
    certificate, key = env.get("CLAUDE_CODE_CLIENT_CERT"), env.get("CLAUDE_CODE_CLIENT_KEY")
    if key and not certificate:
        raise OrcaError("CLAUDE_CODE_CLIENT_KEY has no certificate", "set CLAUDE_CODE_CLIENT_CERT too")
    roots = os.path.expanduser(env.get("NODE_EXTRA_CA_CERTS", ""))
    proxies = {kind: own.get(f"{kind}_proxy") or own.get(f"{kind.upper()}_PROXY") for kind in _PROXIES}
    return Dialling(
        certificate=os.path.expanduser(certificate) if certificate else None,
        key=os.path.expanduser(key) if key else None,
        passphrase=env.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", ""),
        roots=roots if os.path.isfile(roots) else None,  # Node goes on without a missing one too
        proxies=tuple((kind, value) for kind, value in proxies.items() if value),
    )
