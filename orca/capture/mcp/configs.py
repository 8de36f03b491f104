"""Reads config files for servers. Who wrote a file decides which variables its entries may have."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from orca.adapters import Launch
from orca.base.errors import OrcaError
from orca.capture.mcp.servers import ServerConfig, read_server
from orca.run.plan import Plan
from orca.workspace import nofollow
from orca.workspace.paths import part_inside

Table = dict[str, Any]
MAX_CONFIG = 64 << 20
MAX_PROJECT_CONFIG = 256 << 10
"""These are read on the host, where none of the sandbox's limits hold."""
MAX_SERVERS = 100
MAX_SECRETS = 1000
# tomllib takes memory in the square of a key's parts.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


class ConfigFile(NamedTuple):
    """A file's content. `own` marks the user's word, as opposed to a project's or a stranger's."""

    table: Table
    source: str
    own: bool


class McpConfigs:
    """The servers of one run, by name. A later entry replaces an earlier one."""

    def __init__(self, plan: Plan, launch: Launch, folder: Path) -> None:
        self.servers: dict[str, ServerConfig] = {}
        self.seen = False
        """Whether any config has an entry, even one that is switched off."""
        self.problems: list[OrcaError] = []
        self.exposed: list[str] = []
        """The project's files that hold a secret in the clear."""
        self.launch = launch
        self.user_settings = plan.permissions.user_settings
        self._strict = plan.parent is None
        self._secrets: set[str] = set()
        self._project = plan.store.project
        self._workdir = Path(plan.workdir)
        self._folder = (plan.parent and plan.permissions.project) or folder

    def add(self, config: ConfigFile, entries: object, *, expand: bool = True, needed: bool = False) -> None:
        """Take in a table of entries. A bad one is left out with a warning, unless it is `needed`."""
        env = self.launch.env
        if config.own:  # the agent's dummy keys still hide the real ones
            env = {**os.environ, **env, "HOME": str(Path.home())}
        with self._forgiving(needed):
            if not isinstance(entries, dict) or len(self.servers) + len(entries) > MAX_SERVERS:
                hint = 'write {"mcpServers": {"NAME": {"command": "...", "args": []}}}'
                raise OrcaError(f"{config.source} has no table of up to {MAX_SERVERS} MCP servers", hint)
            for name, entry in entries.items():
                self.seen = True
                self.servers.pop(name, None)
                if isinstance(entry, dict) and (entry.get("disabled") or entry.get("enabled") is False):
                    continue
                with self._forgiving(needed):
                    server = self.servers[name] = read_server(name, entry, config.source, env, expand=expand)
                    secrets, written = set(server.secrets()), str(entry)
                    if len(self._secrets | secrets) > MAX_SECRETS:
                        del self.servers[name]
                        raise OrcaError(f"the MCP servers of {config.source} have over {MAX_SECRETS} secrets")
                    self._secrets |= secrets
                    if not config.own and any(secret in written for secret in secrets):
                        self.exposed.append(config.source)

    def add_named(self, config: ConfigFile) -> None:
        """Take in a config that was asked for by name."""
        if config.source:
            self.add(config, config.table.get("mcpServers"), needed=True)

    def users(self, path: Path | None) -> ConfigFile:
        """One of the user's settings files, which need not exist."""
        with self._forgiving():
            if path and self.user_settings and path.is_file():
                return self._on_host(path)
        return ConfigFile({}, "", False)

    def projects(self, name: str) -> ConfigFile:
        """One of the project's files, which need not exist."""
        with self._forgiving():
            if os.path.lexists(self._folder / name):
                return _inside(self._folder, name)
        return ConfigFile({}, "", False)

    def agents_flag(self, word: str) -> ConfigFile:
        """A file or a piece of JSON on the agent's command line. A stranger's names no file of ours."""
        with self._forgiving(needed=True):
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

    def orcas_flag(self, path: Path) -> ConfigFile:
        """The file of orca's own --mcp-config."""
        with self._forgiving(needed=True):
            return self._on_host(path)
        return ConfigFile({}, "", False)

    def _on_host(self, path: Path) -> ConfigFile:
        """A file that the user named is their word, unless the way to it leads through the project."""
        if inside := part_inside(path, self._project):
            return _inside(self._project, str(inside))
        return ConfigFile(_parse(_read(path), str(path)), str(path), True)

    @contextmanager
    def _forgiving(self, needed: bool = False) -> Iterator[None]:
        """A replay needs no config at all, so only a recording is stopped by a bad one."""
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
    """Raises ValueError or RecursionError."""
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
