"""grok-cli. Its calls are forwarded to its own server, and GROK_API_KEY stays on the host."""

from orca.adapters.base import Adapter, Headless, Launch
from orca.adapters.settings import Config

_CONFIG = Config(path=".grok/user-settings.json", withheld=("baseURL",), pinned={"defaultModel": str})


def _prepare(launch: Launch) -> None:
    settings = _CONFIG.read(launch)
    _CONFIG.write(launch, settings)
    url = launch.keep("server", launch.host_env.get("GROK_BASE_URL") or settings.get("baseURL"))
    launch.env["GROK_BASE_URL"] = launch.forward(url or "https://api.x.ai/v1", "grok-cli's base URL")


GROK = Adapter(
    id="grok",
    aliases=("grok-cli",),
    program="grok",
    env={"GROK_API_KEY": "{key}"},
    passes=("GROK_MODEL", "GROK_MAX_TOKENS"),
    settings_folder=(".grok", ""),
    settings=("GROK.md", "AGENTS.md"),
    fetch_hook=("api.x.ai",),
    headless=Headless(args=(), before_prompt="--prompt"),
    prepare=_prepare,
    state_files=("/.grok/settings.json",),
)
