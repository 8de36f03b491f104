"""OpenClaw. Its config redirects its own calls, and variables and the fetch hook those of what it starts."""

import json
import re

from orca.adapters.base import DUMMY_KEY, Adapter, Headless, Launch, unquoted
from orca.adapters.generic import SDK_BY_API, VENDOR_HOSTS
from orca.adapters.settings import Config, forward_provider, merged, section

_CONFIG = Config(
    path=".openclaw/openclaw.json",
    syntax="json5",
    withheld=("auth", "env", "gateway", "sandbox", "workspace", "agentDir"),
    missed=("channels", "hooks", "plugins"),
    pinned={"agents": dict, "models": dict},
    forced={"update": {"checkOnStart": False}, "models": {"catalogRefresh": {"enabled": False}}},
)
_VENDORS = {"anthropic": "", "openai": "/v1", "google": "/v1beta"}

# It saves a login shell's state once, and loads that before each command.
_WRAPPED = re.compile(
    r"if \[ -r '[^\n]*/shell-snapshots/[^\n]*; fi\n(?:export PATH='[^\n']*'\n)?eval (.*)", re.DOTALL
)
_OWN = re.compile(
    r"printf '\\0'; env -0\Z|\{\n.*__OPENCLAW_SHELL_SNAPSHOT_CAPTURE__"
    r"|\. '[^']*/shell-snapshots/[^']*' >/dev/null 2>&1\Z",
    re.DOTALL,
)


def _unwrap(script: str) -> str | None:
    if found := _WRAPPED.fullmatch(script):
        return unquoted(found[1])
    return None if _OWN.match(script) else script


def _prepare(launch: Launch) -> None:
    """Make the workdir its workspace, with no template files, and point each provider at the proxy."""
    defaults = {"workspace": launch.workdir, "skipBootstrap": True}
    config = _CONFIG.write(launch, _CONFIG.read(launch), agents={"defaults": defaults})
    providers = {name: {"baseUrl": launch.proxy + path} for name, path in _VENDORS.items()}
    for name in section(config, "models", "providers"):
        url = section(config, "models", "providers", name).get("baseUrl")
        source = f"the baseUrl of OpenClaw's provider {name}"
        if forwarded := forward_provider(launch, name, url, r"\$\{(\w+)\}", source):
            providers[name] = {"baseUrl": forwarded, "apiKey": DUMMY_KEY}
    launch.files[_CONFIG.path] = json.dumps(merged(config, {"models": {"providers": providers}})).encode()


OPENCLAW = Adapter(
    id="openclaw",
    program="openclaw",
    env={"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_OFFLINE": "1"},
    env_by_api=SDK_BY_API,
    settings_folder=(".openclaw", "OPENCLAW_STATE_DIR"),
    settings=("skills/[!.]*/**/*",),
    fetch_hook=VENDOR_HOSTS,
    headless=Headless(args=("agent", "exec")),
    prepare=_prepare,
    unwrap=_unwrap,
)
