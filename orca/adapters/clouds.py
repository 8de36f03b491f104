"""Point an agent's clients for Bedrock, Vertex and Foundry at the proxy, which holds the credentials."""

import re
from collections.abc import Mapping

from orca.adapters.base import Launch

PROJECT = "orca-recorded"
"""The Google Cloud project that the agent is told. The host puts the user's in its place."""
BASE_URLS = {
    "bedrock": ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    "mantle": ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL",),
    "vertex": ("ANTHROPIC_VERTEX_BASE_URL",),
    "foundry": ("ANTHROPIC_FOUNDRY_BASE_URL",),
}
"""For each cloud, the variables that move its clients."""
GEMINI_ON_VERTEX = "GOOGLE_GENAI_USE_VERTEXAI"
SWITCHES = {cloud: f"CLAUDE_CODE_USE_{cloud.upper()}" for cloud in BASE_URLS}
SKIPS = {cloud: f"CLAUDE_CODE_SKIP_{cloud.upper()}_AUTH" for cloud in BASE_URLS}
SERVERS = (
    *(*SWITCHES.values(), *SKIPS.values(), *(name for names in BASE_URLS.values() for name in names)),
    *("ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_FOUNDRY_RESOURCE"),
)
"""The variables that choose a cloud's server. The host follows them, and the sandbox gets its own."""

_REGION = re.compile(r"[a-z0-9-]{1,40}")
_MODEL_REGION = re.compile(r"VERTEX_REGION_\w{1,60}|ANTHROPIC_BEDROCK_REGION_PREFIX", re.ASCII)


def is_on(value: object) -> bool:
    """Whether a switch is set, as Claude Code reads it."""
    return str(value).strip().lower() in ("1", "true", "yes", "on")


def switched_on(env: Mapping[str, str]) -> list[str]:
    """The clouds that these variables put Claude Code on."""
    return [cloud for cloud, switch in SWITCHES.items() if is_on(env.get(switch))]


def claudes_variables(launch: Launch, env: Mapping[str, str]) -> dict[str, str]:
    """What starts Claude Code in the cloud mode that it had when recording. `env` is its own on the host."""
    clouds = [cloud for cloud in launch.facts.get("clouds", "").split() if cloud in SWITCHES]
    if not clouds:
        return {}
    if env.get(small := "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION") and not launch.replaying:
        launch.left_out[small] = "every call goes to AWS_REGION, so name a small model that is there"
    for name in filter(_MODEL_REGION.fullmatch, env):
        launch.keep(f"${name}", env[name])
    kept = ((fact.removeprefix("$"), region) for fact, region in launch.facts.items())
    variables = {
        name: region for name, region in kept if _MODEL_REGION.fullmatch(name) and _REGION.fullmatch(region)
    }
    for cloud in clouds:
        variables |= _variables(launch, cloud) | {SWITCHES[cloud]: "1", SKIPS[cloud]: "1"}
    return variables | ({"ANTHROPIC_FOUNDRY_RESOURCE": ""} if "foundry" in clouds else {})


def redirect_sdks(launch: Launch) -> None:
    """Redirect the clients of each cloud that the user had set up when recording."""
    for cloud in BASE_URLS:
        if f"region.{cloud}" in launch.facts:
            launch.env |= _variables(launch, cloud)
            if cloud in ("bedrock", "mantle"):  # AWS's clients send nothing unsigned
                launch.env |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), _dummy(launch))


def _variables(launch: Launch, cloud: str) -> dict[str, str]:
    urls = dict.fromkeys(BASE_URLS[cloud], f"{launch.proxy}/{cloud}{'/v1' if cloud == 'vertex' else ''}")
    region = found[0] if (found := _REGION.fullmatch(launch.facts.get(f"region.{cloud}", ""))) else ""
    if cloud == "foundry":
        return urls | {"ANTHROPIC_FOUNDRY_API_KEY": _dummy(launch)}
    if cloud == "vertex":
        place = {"CLOUD_ML_REGION": region, "ANTHROPIC_VERTEX_PROJECT_ID": PROJECT}
        return urls | place | {"METADATA_SERVER_DETECTION": "none"}
    return urls | {"AWS_REGION": region, "AWS_DEFAULT_REGION": region, "AWS_EC2_METADATA_DISABLED": "true"}


def _dummy(launch: Launch) -> str:
    return launch.env["ANTHROPIC_API_KEY"]
