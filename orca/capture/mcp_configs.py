"""Read MCP servers from config files, in the format of Claude Code or of Codex.

Who wrote a file decides which variables its entries may use: a project's file gets none of the host's.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from orca.adapters import Launch
from orca.base.errors import OrcaError
from orca.permissions import Permissions
from orca.redact.placeholder import PLACEHOLDER
from orca.workspace import nofollow
from orca.workspace.ignored.secrets import secrets_of
from orca.workspace.paths import part_inside

Table = dict[str, Any]
MAX_CONFIG = 64 << 20
MAX_PROJECT_CONFIG = 256 << 10
"""A project's configs are untrusted, and are parsed on the host, outside the sandbox's limits."""
MAX_SERVERS = 100
MAX_SECRETS = 1000
# tomllib takes memory in the square of a key's parts.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
Transport = Literal["stdio", "http", "sse"]
TRANSPORTS: dict[str, Transport] = {
    "stdio": "stdio",
    "sse": "sse",
    **dict.fromkeys(("http", "streamable-http", "streamable_http", "streamableHttp"), "http"),
}
_LOGINS = ("headersHelper", "http_headers_helper", "oauth", "oauth_resource", "scopes", "auth")
_CONNECTION = (
    *("type", "command", "args", "env", "env_vars", "cwd", "url", "headers", "http_headers"),
    *("env_http_headers", "bearer_token", "bearer_token_env_var", *_LOGINS),
)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """How to reach one server. Only its `transport`, `source` and `settings` go into the trace."""

    transport: Transport
    source: str
    """The file or flag that it came from."""
    argv: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The rest of its entry, which is for the agent: time-outs, lists of tools."""
    unset: list[str] = field(default_factory=list)
    """The variables that it asks for and did not get."""
    logs_in: bool = False

    @property
    def is_redacted(self) -> bool:
        """Whether it came from a recorded command line that has lost its secrets."""
        words = (*self.argv, *self.env.values(), self.url, *self.headers.values())
        return any(map(PLACEHOLDER.search, words))

    def secrets(self) -> Iterator[str]:
        """The values to keep out of the trace, should the server or a tool print them."""
        parts = urlsplit(self.url)
        options = zip(self.argv, self.argv[1:], strict=False)
        named = [
            *self.env.items(),
            *((name, value.strip().rpartition(" ")[2]) for name, value in self.headers.items()),  # no scheme
            *(("", value) for value in self.headers.values()),
            *parse_qsl(parts.query),
            *((flag, value) for flag, value in options if flag.startswith("--") and "=" not in flag),
            *(("", word) for word in self.argv if "://" in word),
            *((word.partition("=")[0], word.partition("=")[2]) for word in self.argv),
        ]
        for name, value in named:
            yield from secrets_of(name, value)


class ConfigFile(NamedTuple):
    """A parsed config. `own` is true if the user wrote it, and false if it came with a project or a trace."""

    table: Table
    source: str
    own: bool


class McpConfigs:
    """The servers of one run, by name. A later entry replaces an earlier one."""

    def __init__(
        self, launch: Launch, permissions: Permissions, project: Path, folder: Path, *, strict: bool
    ) -> None:
        """`folder` stands for the workdir. With `strict`, a bad config that the user named is an error."""
        self.servers: dict[str, ServerConfig] = {}
        self.has_entries = False
        """Whether any config has an entry, even one that is switched off."""
        self.problems: list[OrcaError] = []
        self.exposed: list[str] = []
        """The project's files that hold a secret in the clear."""
        self.launch = launch
        self.user_settings = permissions.user_settings
        self._strict = strict
        self._secrets: set[str] = set()
        self._project = project
        self._workdir = Path(launch.workdir)
        self._folder = folder

    def add(self, config: ConfigFile, entries: object, *, expand: bool = True, needed: bool = False) -> None:
        """Add a table of entries. A bad one is left out with a warning, unless it is `needed`."""
        env = self.launch.env
        if config.own:  # the agent's dummy keys still hide the real ones
            env = {**os.environ, **env, "HOME": str(Path.home())}
        with self._noting_problems(needed):
            if not isinstance(entries, dict) or len(self.servers) + len(entries) > MAX_SERVERS:
                hint = 'write {"mcpServers": {"NAME": {"command": "...", "args": []}}}'
                raise OrcaError(f"{config.source} has no table of up to {MAX_SERVERS} MCP servers", hint)
            for name, entry in entries.items():
                self.has_entries = True
                self.servers.pop(name, None)
                if isinstance(entry, dict) and (entry.get("disabled") or entry.get("enabled") is False):
                    continue
                with self._noting_problems(needed):
                    server = self.servers[name] = read_server(name, entry, config.source, env, expand=expand)
                    secrets, written = set(server.secrets()), str(entry)
                    if len(self._secrets | secrets) > MAX_SECRETS:
                        del self.servers[name]
                        raise OrcaError(f"the MCP servers of {config.source} have over {MAX_SECRETS} secrets")
                    self._secrets |= secrets
                    if not config.own and any(secret in written for secret in secrets):
                        self.exposed.append(config.source)

    def add_named(self, config: ConfigFile) -> None:
        """Add the entries of a config that was asked for by name."""
        if config.source:
            self.add(config, config.table.get("mcpServers"), needed=True)

    def user_file(self, path: Path | None) -> ConfigFile:
        """One of the user's settings files, which need not exist."""
        with self._noting_problems():
            if path and self.user_settings and path.is_file():
                return self._on_host(path)
        return ConfigFile({}, "", False)

    def project_file(self, name: str) -> ConfigFile:
        """One of the project's files, which need not exist."""
        with self._noting_problems():
            if os.path.lexists(self._folder / name):
                return _inside(self._folder, name)
        return ConfigFile({}, "", False)

    def from_agent_flag(self, word: str) -> ConfigFile:
        """A file or JSON from the agent's command line. A file outside the workdir needs a permission."""
        with self._noting_problems(needed=True):
            if word.lstrip().startswith("{"):
                source = "the command line"
                return ConfigFile(
                    _parse(_small(os.fsencode(word), source), source), source, self.user_settings
                )
            path = Path(os.path.normpath(self._workdir / word))
            if path.is_relative_to(self._workdir):
                return _inside(self._folder, str(path.relative_to(self._workdir)))
            if self.user_settings:
                return self._on_host(path)
        return ConfigFile({}, "", False)

    def from_orca_flag(self, path: Path) -> ConfigFile:
        """The file of orca's own --mcp-config."""
        with self._noting_problems(needed=True):
            return self._on_host(path)
        return ConfigFile({}, "", False)

    def _on_host(self, path: Path) -> ConfigFile:
        """Read a file that the user named. It is the project's if its path leads through the project."""
        if inside := part_inside(path, self._project):
            return _inside(self._project, str(inside))
        return ConfigFile(_parse(_read(path), str(path)), str(path), True)

    @contextmanager
    def _noting_problems(self, needed: bool = False) -> Iterator[None]:
        """Add an error to `problems`, unless the config is `needed` and reading is strict."""
        try:
            yield
        except OrcaError as error:
            if needed and self._strict:
                raise
            self.problems.append(error)


def _inside(folder: Path, name: str) -> ConfigFile:
    data = nofollow.read_path(folder, os.fsencode(name), MAX_CONFIG)
    if data is None:
        hint = "check the path; in a project orca follows no link, so name the file that it leads to"
        raise OrcaError(f"cannot read the MCP config {name}", hint)
    return ConfigFile(_parse(_small(data, name), name), name, False)


def _small(data: bytes, source: str) -> bytes:
    if len(data) > MAX_PROJECT_CONFIG:
        hint = "name a file outside the project with --mcp-config"
        raise OrcaError(f"the MCP config in {source} is over {MAX_PROJECT_CONFIG >> 10} KiB", hint)
    return data


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG + 1)
    except OSError as error:
        raise OrcaError(f"cannot read the MCP config {path}: {error.strerror}", "check the path") from None
    if len(data) > MAX_CONFIG:
        raise OrcaError(f"the MCP config {path} is over {MAX_CONFIG >> 20} MiB", "check the path")
    return data


def parse_toml(text: str) -> Table:
    """Parse untrusted TOML. Raises ValueError or RecursionError."""
    if _LONG_KEY.search(text):
        raise ValueError("a key has more than 32 parts")
    return tomllib.loads(text)


def _parse(data: bytes, source: str) -> Table:
    try:
        if source.endswith(".toml"):
            return parse_toml(data.decode("utf-8-sig"))
        table = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError) as error:
        raise OrcaError(f"cannot read the MCP servers in {source}: {error}", "mend the file") from None
    return table if isinstance(table, dict) else {}


def read_server(
    name: str, entry: object, source: str, env: Mapping[str, str], *, expand: bool
) -> ServerConfig:
    """Parse one entry. `env` holds the variables that it may use, and `expand` allows `${NAME}` in values."""
    reader = _EntryReader(name, entry, source, env, expand)
    kind = reader.text("type") or ("http" if "url" in reader.table else "stdio")
    if kind not in TRANSPORTS:
        raise reader.error(f"has the type {kind}, and orca records stdio, http and sse")
    command, url = reader.text("command"), reader.text("url")
    if not (command if kind == "stdio" else url):
        raise reader.error(f"has no {'command' if kind == 'stdio' else 'url'}")
    try:
        urlsplit(url)
    except ValueError:
        raise reader.error("has a url that is not well-formed") from None
    headers = reader.texts_by_name("headers") | reader.texts_by_name("http_headers")
    headers |= {
        header: reader.variable(var) for header, var in reader.texts_by_name("env_http_headers").items()
    }
    if variable := reader.text("bearer_token_env_var"):
        headers["authorization"] = f"Bearer {reader.variable(variable)}"
    passed = {variable: reader.variable(variable) for variable in reader.texts("env_vars")}
    return ServerConfig(
        transport=TRANSPORTS[kind],
        source=source,
        argv=[command, *reader.texts("args")] if kind == "stdio" else [],
        env={var: value for var, value in passed.items() if value} | reader.texts_by_name("env"),
        cwd=reader.text("cwd") or None,
        url=url,
        headers={header.lower(): value.strip() for header, value in headers.items() if value},
        settings=settings_of(reader.table),
        unset=reader.unset,
        logs_in=any(key in reader.table for key in _LOGINS),
    )


def settings_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry without the fields that say where the server is and how to log in to it."""
    return {key: value for key, value in entry.items() if key not in _CONNECTION and value is not None}


def has_connection(entry: Mapping[str, Any]) -> bool:
    """Whether an entry, or a part of one, says where the server is or how to log in to it."""
    return not entry.keys().isdisjoint(_CONNECTION)


class _EntryReader:
    """Reads fields, and says which one is wrong without quoting its value."""

    def __init__(self, name: str, entry: object, source: str, env: Mapping[str, str], expand: bool) -> None:
        self.unset: list[str] = []
        self._what = f"the MCP server {name} in {source}"
        self._env = env
        self._expand = expand
        if not isinstance(entry, dict):
            raise self.error("is not an object")
        self.table: dict[str, Any] = entry

    def error(self, problem: str) -> OrcaError:
        return OrcaError(f"{self._what} {problem}", "mend its entry, or remove it")

    def variable(self, name: str, default: str | None = None) -> str:
        if name not in self._env and default is None:
            self.unset.append(name)
        return self._env.get(name) or default or ""

    def text(self, key: str) -> str:
        return self._text(key, self.table.get(key) or "")

    def texts(self, key: str) -> list[str]:
        if not isinstance(values := self.table.get(key) or [], list):
            raise self.error(f"needs a list as its {key}")
        return [self._text(key, value) for value in values]

    def texts_by_name(self, key: str) -> dict[str, str]:
        if not isinstance(values := self.table.get(key) or {}, dict):
            raise self.error(f"needs names and values as its {key}")
        return {name: self._text(key, value) for name, value in values.items()}

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str) or "\0" in value:
            raise self.error(f"has something other than text in its {key}")
        return _VARIABLE.sub(lambda found: self.variable(*found.groups()), value) if self._expand else value
