"""OpenClaw. A fetch hook redirects its own calls, and variables redirect the agents that it starts."""

from orca.adapters.base import Adapter, Launch
from orca.adapters.generic import SDK_BY_API, VENDOR_HOSTS
from orca.adapters.settings import Config

_CONFIG = Config(
    path=".openclaw/openclaw.json",
    syntax="json5",
    withheld=("auth", "env", "gateway", "sandbox", "workspace", "agentDir"),
    missed=("channels", "hooks", "plugins"),
    pinned={"agents": dict},
)


def _prepare(launch: Launch) -> None:
    """Make the workdir OpenClaw's workspace, and stop it from creating template files there."""
    defaults = {"workspace": launch.workdir, "skipBootstrap": True}
    _CONFIG.write(launch, _CONFIG.read(launch), agents={"defaults": defaults})


OPENCLAW = Adapter(
    id="openclaw",
    program="openclaw",
    env_by_api=SDK_BY_API,
    settings_folder=(".openclaw", "OPENCLAW_STATE_DIR"),
    settings=("skills/[!.]*/**/*",),
    fetch_hook=VENDOR_HOSTS,
    prepare=_prepare,
)
