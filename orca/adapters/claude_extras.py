"""Where Claude Code keeps the user's hooks, plugins, status line and memory."""

import json
import re
from pathlib import Path
from typing import Any

from orca.adapters.extras import Extras, Memory, Places
from orca.adapters.settings import Table, read_table, secret_variables, section

PROGRAMS = (
    *("hooks", "statusLine", "subagentStatusLine", "fileSuggestion"),
    *("enabledPlugins", "extraKnownMarketplaces"),
)
_INSTALLED = "plugins/installed_plugins.json"
_MARKETPLACES = "plugins/known_marketplaces.json"
_LONGEST_NAME = 200
_CONFIG_DIR = re.compile(r"\$(?:CLAUDE_CONFIG_DIR\b|\{CLAUDE_CONFIG_DIR\})")


def claude_extras(places: Places) -> Extras:
    """Read the user's settings and the list of their plugins."""
    settings = read_table(places.folder / "settings.json")
    extras = Extras([places.folder / name for name in ("settings.json", _INSTALLED, _MARKETPLACES)])
    extras.left_out = secret_variables(section(settings, "env"), handled=("ANTHROPIC_", "AWS_"))
    programs = json.dumps({name: settings[name] for name in PROGRAMS if settings.get(name)})
    extras.programs = json.loads(_CONFIG_DIR.sub(places.inside, programs))  # the variable is not set inside
    extras.paths.append(places.folder / "hooks")
    _add_plugins(extras, places, section(settings, "enabledPlugins"))
    _add_memory(extras, places, settings.get("autoMemoryDirectory"))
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


def _add_memory(extras: Extras, places: Places, chosen: object) -> None:
    """On the host, a repository's subfolders and worktrees share one memory. Inside it has one place."""
    host = places.folder / "projects" / project_name(places.repository) / "memory"
    inside = f".claude/projects/{project_name(places.workdir)}/memory"
    if isinstance(chosen, str) and chosen.startswith(("/", "~/")):
        host = Path(chosen).expanduser()
    if chosen or places.repository != places.workdir:
        extras.settings["autoMemoryDirectory"] = f"~/{inside}"
    extras.memories = [Memory(host, inside), Memory(places.folder / "agent-memory", ".claude/agent-memory")]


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
