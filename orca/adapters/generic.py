"""Any program: one that follows the SDKs' base-URL variables, or one that is only sandboxed."""

import re

from orca.adapters.base import Adapter, Launch
from orca.adapters.clouds import redirect_sdks
from orca.adapters.servers import dotenv_urls
from orca.base.errors import UsageError
from orca.match.rules import Drift, Rules

VENDOR_HOSTS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com")
SDK_BY_API = {
    "openai": {"OPENAI_BASE_URL": "{proxy}/v1", "OPENAI_API_BASE": "{proxy}/v1", "OPENAI_API_KEY": "{key}"},
    "anthropic": {"ANTHROPIC_BASE_URL": "{proxy}", "ANTHROPIC_API_KEY": "{key}"},
    "gemini": {
        "GOOGLE_GEMINI_BASE_URL": "{proxy}",
        "GEMINI_API_BASE": "{proxy}/v1beta",
        "GEMINI_API_KEY": "{key}",
    },
    "azure": {"AZURE_OPENAI_ENDPOINT": "{proxy}", "AZURE_OPENAI_API_KEY": "{key}"},
}
OFFLINE_PRICES = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
"""Use LiteLLM's bundled model list. Otherwise a recording would fetch one that a replay cannot."""
SDK_ENV = SDK_BY_API["openai"] | SDK_BY_API["anthropic"] | OFFLINE_PRICES

_VARIABLE = re.compile(r"([A-Za-z_]\w*)(?:=(/[\w./-]*))?", re.ASCII)


# For frameworks that use these adapters: browser-use shows the page in the user's turn.
RULES = Rules(
    drifts=(
        Drift("tab id", r"(?:^Tab |^Current tab: |\btab #|\btab_id: )([0-9A-F]{4})\b", maps=True),
        Drift("title of a loading tab", r"\bchrome://new-?tab\S* - (.+)"),
    ),
    harness=(("<browser_state>", "</browser_state>"),),
)


def _redirect_own_variables(launch: Launch) -> None:
    """Point the variables in ORCA_BASE_URL_VARS at the proxy. One set on the host is forwarded there."""
    listed = launch.keep("base_url_vars", launch.host_env.get("ORCA_BASE_URL_VARS"))
    for entry in filter(None, map(str.strip, listed.split(","))):
        if not (found := _VARIABLE.fullmatch(entry)):
            raise UsageError(f"ORCA_BASE_URL_VARS holds {entry!r}", "write it as NAME,OTHER_NAME=/path")
        name, path = found[1], (found[2] or "/v1").rstrip("/")
        url = launch.keep(f"${name}", launch.host_env.get(name))
        launch.env[name] = launch.forward(url, name) if url else launch.proxy + path


def _prepare(launch: Launch) -> None:
    redirect_sdks(launch)
    _redirect_own_variables(launch)


def _for_sdks(name: str, *aliases: str, fetch_hook: tuple[str, ...] = ()) -> Adapter:
    return Adapter(
        id=name,
        aliases=aliases,
        env=SDK_ENV,
        env_by_api=SDK_BY_API,
        fetch_hook=fetch_hook,
        servers=dotenv_urls,
        prepare=_prepare,
        rules=RULES,
    )


GENERIC = _for_sdks("generic-openai", "generic")
OPENAI_AGENTS = _for_sdks("openai-agents")
NODE = _for_sdks("node", "vercel-ai", "ai-sdk", fetch_hook=VENDOR_HOSTS)
EXEC = Adapter(id="exec", aliases=("any",))
