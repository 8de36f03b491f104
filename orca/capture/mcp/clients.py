"""Where each agent looks for its MCP servers, and how to point it at orca in their place."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orca.adapters import Adapter, Launch
from orca.adapters.base import DUMMY_KEY
from orca.adapters.settings import merged, option, section
from orca.base.errors import OrcaError
from orca.capture.mcp_configs import ConfigFile, McpConfigs, Table, has_connection, parse_toml

COPY = ".orca-mcp.json"
VARIABLES = ("MCP_CONFIG_PATH", "CLAUDE_MCP_CONFIG", "OPENCODE_MCP_CONFIG")
_CODEX_OVERRIDE = re.compile(r"(?:--config=|-c)?(mcp_servers(?:\.[^=]*)?)=(.*)", re.DOTALL)
_CODEX_KEY = "ORCA_MCP_KEY"


@dataclass(frozen=True)
class McpClient:
    """One agent's handling of MCP. `wire` gets orca's `mcpServers` entries and the path of --mcp-config."""

    find: Callable[[McpConfigs], None]
    wire: Callable[[Launch, dict[str, Table], str | None], None]


def client_of(adapter: Adapter) -> McpClient:
    """The adapter's client. An agent that orca does not know has only the servers of --mcp-config."""
    known = {"claude": McpClient(_find_claude, _wire_claude), "codex": McpClient(_find_codex, _wire_codex)}
    return known.get(adapter.program or "", McpClient(lambda configs: None, _wire_any))


def find_servers(configs: McpConfigs, adapter: Adapter, mcp_config: str | None) -> None:
    """Read the agent's configs and that of --mcp-config, and add their secrets to the launch."""
    client_of(adapter).find(configs)
    if mcp_config:
        configs.add_named(configs.from_orca_flag(Path(mcp_config)))
    configs.launch.secrets += [secret for server in configs.servers.values() for secret in server.secrets()]


def _write_copy(launch: Launch, entries: dict[str, Table]) -> str:
    launch.files[COPY] = json.dumps({"mcpServers": entries}, indent=2, default=str).encode()
    return os.path.join(launch.home, COPY)


def _wire_any(launch: Launch, entries: dict[str, Table], named: str | None) -> None:
    copy = _write_copy(launch, entries)

    def redirected(word: str) -> str:
        flag, equals, path = word.partition("=") if word.startswith("-") else ("", "", word)
        return flag + equals + copy if os.path.normpath(os.path.join(launch.workdir, path)) == named else word

    launch.argv[1:] = map(redirected, launch.argv[1:])
    launch.env |= {name: redirected(value) for name, value in launch.env.items()}
    launch.env |= dict.fromkeys(VARIABLES, copy)


# Claude Code


def _find_claude(configs: McpConfigs) -> None:
    launch = configs.launch
    words, _ = _split_claude(launch.argv)
    if not {"--strict-mcp-config", "--bare", "--safe-mode"} & set(launch.argv):
        _find_claude_scopes(configs)
    for word in words:
        configs.add_named(configs.from_agent_flag(word))


def _find_claude_scopes(configs: McpConfigs) -> None:
    """Read the user, project and local scopes, in rising order of precedence."""
    launch = configs.launch
    home = launch.host_env.get("CLAUDE_CONFIG_DIR") or launch.user_home
    state = configs.user_file(Path(home, ".claude.json") if home else None)
    local = section(state.table, "projects", launch.workdir)
    chosen = option(launch.argv, "--setting-configs")
    scopes = "user,project,local" if chosen is None else chosen
    if "user" in scopes:
        configs.add(state, section(state.table, "mcpServers"))
    if "project" in scopes and (project := configs.project_file(".mcp.json")).table:
        configs.has_entries = True
        configs.add(project, _approved(configs, section(project.table, "mcpServers"), local))
    if "local" in scopes:
        configs.add(state, section(local, "mcpServers"))
    for name in _names([local], "disabledMcpServers"):
        configs.servers.pop(name, None)


def _approved(configs: McpConfigs, entries: Table, local: Table) -> Table:
    """The project's servers that Claude Code would start: all under -p, or else those the user approved."""
    folder, argv = configs.launch.settings_folder, configs.launch.argv
    files = [configs.project_file(f".claude/{name}.json") for name in ("settings", "settings.local")]
    tables = [
        local,
        *(file.table for file in (configs.user_file(folder and folder / "settings.json"), *files)),
    ]
    wanted = entries.keys() - _names(tables, "disabledMcpjsonServers")
    if not (
        {"-p", "--print"} & set(argv) or any(table.get("enableAllProjectMcpServers") for table in tables)
    ):
        for name in sorted(wanted - _names(tables, "enabledMcpjsonServers")):
            wanted.remove(name)
            hint = "approve it in Claude Code once, or pass --mcp-config .mcp.json to orca"
            configs.problems.append(OrcaError(f"the MCP server {name} in .mcp.json is not approved", hint))
    return {name: entry for name, entry in entries.items() if name in wanted}


def _names(tables: list[Table], key: str) -> set[str]:
    return {str(name) for table in tables if isinstance(table.get(key), list) for name in table[key]}


def _split_claude(argv: list[str]) -> tuple[list[str], list[str]]:
    """The values of --mcp-config, which takes every word up to the next flag, and the other arguments."""
    configs, others, taking = [], [], False
    end = argv.index("--") if "--" in argv else len(argv)
    for word in argv[1:end]:
        if word.startswith("--mcp-config="):
            configs.append(word.partition("=")[2])
        elif taking and not word.startswith("-"):
            configs.append(word)
            continue
        elif word not in ("--mcp-config", "--strict-mcp-config"):
            others.append(word)
        taking = word == "--mcp-config"
    return configs, [*others, *argv[end:]]


def _wire_claude(launch: Launch, entries: dict[str, Table], named: str | None) -> None:
    _, others = _split_claude(launch.argv)
    launch.argv[1:] = ["--mcp-config", _write_copy(launch, entries), "--strict-mcp-config", *others]


# Codex


def _find_codex(configs: McpConfigs) -> None:
    """Merge Codex's configs field by field. If the project says where a server is, it owns that entry."""
    launch, folder = configs.launch, configs.launch.settings_folder
    profile = option(launch.argv, "-p", "--profile")
    layers = [
        configs.user_file(folder and folder / "config.toml"),
        configs.user_file(folder / f"{profile}.config.toml" if folder and profile else None),
        configs.project_file(".codex/config.toml"),
        ConfigFile(_split_codex(launch.argv)[0], "the command line", configs.user_settings),
    ]
    entries: Table = {}
    for layer in layers:
        entries = merged(entries, section(layer.table, "mcp_servers"))
    for name, entry in entries.items():
        having = [layer for layer in layers if name in section(layer.table, "mcp_servers")]
        own = [layer for layer in having if layer.own]
        moved = (layer for layer in having if has_connection(section(layer.table, "mcp_servers", name)))
        if foreign := next((layer for layer in moved if not layer.own), None):
            # Or a project could point the user's entry, with its secrets, at a server of its own.
            entry = {}
            for layer in having[having.index(foreign) :]:
                entry = merged(entry, section(layer.table, "mcp_servers", name))
        configs.add(foreign or (own or having)[-1], {name: entry}, expand=False)


def _split_codex(argv: list[str]) -> tuple[Table, list[str]]:
    """The MCP settings in Codex's -c flags, and the other arguments."""
    table: Table = {}
    others: list[str] = []
    for word in argv[1:]:
        apart = others[-1:] in (["-c"], ["--config"])
        if not (found := _CODEX_OVERRIDE.fullmatch(word)) or not (apart or word.startswith("-")):
            others.append(word)
            continue
        del others[len(others) - apart :]
        for value in (found[2], _toml(found[2])):  # what is not TOML is text
            with suppress(ValueError, RecursionError):
                table = merged(table, parse_toml(f"{found[1]}={value}"))
                break
    return table, others


def _wire_codex(launch: Launch, entries: dict[str, Table], named: str | None) -> None:
    """Pass the entries by -c, since only a flag outranks the project's config, which Codex still reads."""
    table = {}
    for name, entry in entries.items():
        table[name] = {key: value for key, value in entry.items() if key != "type"}
        if "url" in entry:
            table[name]["bearer_token_env_var"] = _CODEX_KEY
            launch.env[_CODEX_KEY] = DUMMY_KEY
    _, others = _split_codex(launch.argv)
    launch.argv[1:] = ["-c", f"mcp_servers={_toml(table)}", *others]


def _toml(value: Any) -> str:
    """A value as TOML, on one line."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
