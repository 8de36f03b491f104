"""Where Codex keeps the user's hooks, plugins and memory."""

import re
from pathlib import Path

import tomli_w

from orca.adapters import codex_servers
from orca.adapters.extras import Extras, Memory, Places
from orca.adapters.settings import Table, read_table, secret_variables, section, without_secrets

PROGRAMS = ("hooks", "notify", "plugins", "marketplaces")
PROVIDERS = ("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url")
"""The settings that the host follows, and that the sandbox is not shown."""
_UNUSABLE = (
    *("sandbox_mode", "default_permissions", "allowed_sandbox_modes", "allowed_permission_profiles"),
    *(
        "forced_login_method",
        "forced_chatgpt_workspace_id",
        "cli_auth_credentials_store",
        "mcp_servers",
        "otel",
    ),
)


def codex_extras(places: Places) -> Extras:
    """Read the user's config and their hooks file."""
    config = read_table(places.folder / "config.toml")
    extras = Extras([places.folder / "config.toml", places.folder / "hooks.json"])
    extras.left_out = secret_variables(section(config, "shell_environment_policy", "set"))
    extras.programs = {name: config[name] for name in PROGRAMS if config.get(name)}
    if hooks := read_table(places.folder / "hooks.json"):
        extras.files["hooks.json"] = hooks
    if state := section(config, "hooks", "state"):
        extras.programs["hooks"]["state"] = _trust_inside(state, places)
    extras.paths.append(places.folder / "hooks")
    for name in section(config, "plugins"):
        found = re.fullmatch(r"(\w[\w.-]*)@(\w[\w.-]*)", name)
        if found and section(config, "plugins", name).get("enabled") is not False:
            extras.paths.append(places.folder / "plugins/cache" / found[2] / found[1])
    if section(config, "features").get("memories"):
        # Codex rebuilds the rest of that folder from a database, which stays on the host.
        extras.memories = [Memory(places.folder / "memories", ".codex/memories", "extensions/ad_hoc/notes/")]
    _add_policies(extras)
    return extras


def _add_policies(extras: Extras) -> None:
    """The system's and the company's files, less what would keep Codex from working inside."""
    for name in ("config.toml", "managed_config.toml", "requirements.toml"):
        if table := read_table(path := codex_servers.MANAGED / name):
            kept = without_secrets(table, (*PROVIDERS, *_UNUSABLE))
            extras.policies[f"{codex_servers.MANAGED_INSIDE}/{name}"] = tomli_w.dumps(kept)
            extras.policy_programs.append(kept)
            if lost := [key for key in _UNUSABLE if key in table]:
                extras.left_out[f"{', '.join(lost)} in {path}"] = (
                    "ask whoever manages it if you may go without"
                )


def _trust_inside(state: Table, places: Places) -> Table:
    """Codex runs a hook only if the user approved it, and files that approval under the hook's path."""
    folders = dict.fromkeys(f"{folder}/" for folder in (places.folder, Path(places.folder).resolve()))
    on_host = re.compile("|".join(rf"\A{re.escape(folder)}" for folder in folders))
    return {on_host.sub(f"{places.inside}/", key): value for key, value in state.items()}
