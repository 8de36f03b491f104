"""Where Claude Code keeps the user's hooks, plugins, status line and memory."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.adapters import claude_servers
from orca.adapters.extras import Extras, Memory, Places
from orca.adapters.settings import Table, read_table, secret_variables, section, without_secrets

PROGRAMS = (
    *("hooks", "statusLine", "subagentStatusLine", "fileSuggestion"),
    *("enabledPlugins", "extraKnownMarketplaces"),
)
UNUSABLE = (
    *("otelHeadersHelper", "customHeadersHelper"),
    *("forceLoginMethod", "forceLoginOrgUUID", "allowedProviders", "sandbox"),
)
"""Settings that have no counterpart in orca, and would keep Claude Code from working inside."""
_HANDLED = ("ANTHROPIC_", "AWS_", "CLAUDE_CODE_CLIENT_", "CLAUDE_CODE_API_KEY_HELPER_")
_MAX_POLICY = 1 << 20
_INSTALLED = "plugins/installed_plugins.json"
_MARKETPLACES = "plugins/known_marketplaces.json"
_LONGEST_NAME = 200
_CONFIG_DIR = re.compile(r"\$(?:CLAUDE_CONFIG_DIR\b|\{CLAUDE_CONFIG_DIR\})")


def claude_extras(places: Places) -> Extras:
    """Read the user's settings and the list of their plugins."""
    settings = read_table(places.folder / "settings.json")
    extras = Extras([places.folder / name for name in ("settings.json", _INSTALLED, _MARKETPLACES)])
    extras.left_out = secret_variables(section(settings, "env"), handled=_HANDLED)
    programs = json.dumps({name: settings[name] for name in PROGRAMS if settings.get(name)})
    extras.programs = json.loads(_CONFIG_DIR.sub(places.inside, programs))  # the variable is not set inside
    extras.paths.append(places.folder / "hooks")
    _add_plugins(extras, places, section(settings, "enabledPlugins"))
    _add_memory(extras, places, settings.get("autoMemoryDirectory"))
    _add_policies(extras)
    return extras


def project_name(path: str) -> str:
    """The name of a project's folder in ~/.claude/projects. Claude Code counts in UTF-16 units."""
    units = memoryview(path.encode("utf-16-le", "surrogatepass")).cast("H")
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_NAME:
        return name
    number = 0
    for unit in units:  # Java's String.hashCode, written in base 36
        number = (number * 31 + unit) % 2**32
    number, digits = min(number, 2**32 - number), ""
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_NAME]}-{digits}"


def _add_policies(extras: Extras) -> None:
    """The managed settings, less what the host follows, with the instructions and scripts beside them."""
    folder, inside = claude_servers.MANAGED, claude_servers.MANAGED_INSIDE
    for path in claude_servers.managed_files():
        table = read_table(path)
        kept = without_secrets(table, (*claude_servers.ON_THE_HOST, *UNUSABLE))
        extras.policies[f"{inside}/{path.relative_to(folder)}"] = json.dumps(kept)
        extras.policy_programs.append(kept)
        extras.left_out |= secret_variables(section(table, "env"), handled=_HANDLED)
        if lost := [name for name in UNUSABLE if name in table]:
            extras.left_out[f"{', '.join(lost)} in {path}"] = "ask whoever manages it if you may go without"
    for path in sorted(folder.rglob("*")):
        if path.name == "managed-mcp.json":
            extras.left_out[f"the MCP servers of {path}, and its ban on others"] = f"pass --mcp-config {path}"
        elif path.is_file() and (path.suffix == ".md" or os.access(path, os.X_OK)):
            with suppress(OSError, UnicodeDecodeError):  # such as a compiled program
                if path.suffix != ".json" and path.stat().st_size <= _MAX_POLICY:
                    extras.policies[f"{inside}/{path.relative_to(folder)}"] = path.read_text("utf-8")


def _add_memory(extras: Extras, places: Places, chosen: object) -> None:
    """On the host, a repository's subfolders and worktrees share one memory. Inside it has one place."""
    host = places.folder / "projects" / project_name(places.repository) / "memory"
    inside = f".claude/projects/{project_name(places.workdir)}/memory"
    if isinstance(chosen, str) and chosen.startswith(("/", "~/")):
        host = Path(chosen).expanduser()
    if chosen or places.repository != places.workdir:
        extras.settings["autoMemoryDirectory"] = f"~/{inside}"
    extras.memories = [
        Memory(host, inside),
        Memory(places.folder / "agent-memory", ".claude/agent-memory"),
        Memory(places.folder / "plans", ".claude/plans", shown=False),
    ]


def _add_plugins(extras: Extras, places: Places, enabled: Table) -> None:
    """Only the plugins that apply to this project, and of their marketplaces only the catalogues."""
    index = read_table(places.folder / _INSTALLED)
    known = read_table(places.folder / _MARKETPLACES)
    plugins, marketplaces = {}, {}
    for name, entries in section(index, "plugins").items():
        here = [entry for entry in _tables(entries) if _applies(entry, places, enabled.get(name))]
        if not here:
            continue
        plugins[name] = [_moved(entry, "installPath", places, extras.paths) for entry in here]
        plugin, _, market = name.rpartition("@")
        if isinstance(location := section(known, market).get("installLocation"), str):
            marketplaces[market] = _moved(known[market], "installLocation", places, [])
            extras.paths += _in_marketplace(Path(location), plugin, section(known, market, "source"))
    if plugins:
        extras.files[_INSTALLED] = index | {"version": 2, "plugins": plugins}
        extras.files[_MARKETPLACES] = marketplaces


def _applies(entry: Table, places: Places, enabled: object) -> bool:
    if project := entry.get("projectPath"):
        return project in (places.workdir, places.repository)
    return enabled is not False


def _moved(entry: Table, key: str, places: Places, paths: list[Path]) -> Table:
    """The entry with its path as the sandbox has it, and no automatic update. Adds the host's to `paths`."""
    path = Path(str(entry.get(key)))
    if path.is_absolute():
        paths.append(path)
    if path.is_relative_to(places.folder):
        entry = entry | {key: f"{places.inside}/{path.relative_to(places.folder)}"}
    return entry | ({"autoUpdate": False} if "source" in entry else {})


def _in_marketplace(location: Path, plugin: str, source: Table) -> list[Path]:
    """Its catalogue. A marketplace that is a local folder also has the plugin, which runs from there."""
    catalogue = location / ".claude-plugin/marketplace.json"
    if source.get("source") != "directory":
        return [location if location.is_file() else catalogue]
    listed = (entry for entry in _tables(read_table(catalogue).get("plugins")) if entry.get("name") == plugin)
    folders = (Path(entry["source"]) for entry in listed if isinstance(entry.get("source"), str))
    return [catalogue, *(location / f for f in folders if not f.is_absolute() and ".." not in f.parts)]


def _tables(value: Any) -> list[Table]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
