"""opencode. No preload runs in its binary, so an overlay on its config redirects each provider."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orca.adapters.base import Adapter, Headless, Launch, asks_to
from orca.adapters.servers import Found, ProjectUrl, Sources
from orca.adapters.settings import Config, forward_provider, merged, read_table, section
from orca.match.rules import Drift, Rules

_CONFIG = Config(
    path=".config/opencode/opencode.json",
    syntax="json5",
    missed=("mcp", "plugin"),
    pinned={"model": str, "small_model": str, "provider": dict, "permission": dict},
)
_VENDORS = {"anthropic": "v1", "openai": "v1", "google": "v1beta"}
_OWN_SERVERS = {"opencode": "https://opencode.ai/zen/v1", "opencode-go": "https://opencode.ai/zen/go/v1"}
# It fetches its plugin library into each new HOME, unless these say that it has. Your plugins stay outside.
_NOTHING_TO_INSTALL = {
    ".config/opencode/node_modules/.keep": b"",
    ".config/opencode/package-lock.json": b'{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}',
}


RULES = Rules(
    drifts=(
        Drift("session id", r"\bses_[0-9A-Za-z]{26}\b", maps=True),
        Drift("output file", r"\btool_[0-9A-Za-z]{26}\b", maps=True),
    ),
    harness=(("<system-reminder>", "</system-reminder>"),),
    instructions=(("Instructions from: ", ""),),
    surroundings=(("<env>", "</env>"),),
)


def _prepare(launch: Launch) -> None:
    commented = read_table(launch.settings_file("opencode.jsonc"), "json5")
    config = _CONFIG.write(launch, merged(_CONFIG.read(launch), commented))
    urls = {name: f"{launch.proxy}/{version}" for name, version in _VENDORS.items()}
    for name in (*_OWN_SERVERS, *section(config, "provider")):
        url = section(config, "provider", name, "options").get("baseURL") or _OWN_SERVERS.get(name)
        source = f"the baseURL of opencode's provider {name}"
        if forwarded := forward_provider(launch, name, url, r"\{env:(\w+)\}", source):
            urls[name] = forwarded
    providers = {name: {"options": {"baseURL": url}} for name, url in urls.items()}
    if launch.settings_folder and not launch.replaying:  # or a stranger's trace has named the workdir
        _warn_of_project_keys(launch)
    launch.files |= _NOTHING_TO_INSTALL
    launch.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": providers, "share": "disabled"})


def _project_urls(sources: Sources) -> Iterator[Found]:
    """The vendors' base URLs in the project's config, which the overlay would replace."""
    for file, name, options in _project_options(sources.project):
        if url := options.get("baseURL"):
            yield ProjectUrl(name.replace("google", "gemini"), str(url), f"{name}'s baseURL in {file}")


def _warn_of_project_keys(launch: Launch) -> None:
    """A key from a variable is the sandbox's dummy, but opencode sends one that is written in the project."""
    for file, name, options in _project_options(Path(launch.workdir)):
        if (key := str(options.get("apiKey") or "")) and not key.startswith("{env:"):
            launch.warnings.append(
                f"{name}'s apiKey in {file} gives a key, which a recording sends in place of yours; "
                "remove it, and export your key"
            )


def _project_options(project: Path) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Each config file of the project, with each vendor's name and its options there."""
    for file in ("opencode.json", "opencode.jsonc"):
        config = read_table(project / file, "json5")
        for name in _VENDORS:
            yield file, name, section(config, "provider", name, "options")


OPENCODE = Adapter(
    id="opencode",
    program="opencode",
    env={"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"},
    env_by_api={
        "anthropic": {"ANTHROPIC_API_KEY": "{key}"},
        "openai": {"OPENAI_API_KEY": "{key}"},
        "gemini": {"GOOGLE_GENERATIVE_AI_API_KEY": "{key}"},
    },
    settings_folder=(".config/opencode", ""),
    settings=("AGENTS.md", "agent*/**/*.md", "command*/**/*.md", "skill*/[!.]*/**/*"),
    servers=_project_urls,
    headless=Headless(args=("run",)),
    prepare=_prepare,
    rules=RULES,
    is_side_call=asks_to("You are a title generator"),
)
