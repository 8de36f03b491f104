"""goose. It reads *_HOST where the SDKs read a base URL, and variables outrank its config."""

from orca.adapters.base import Adapter
from orca.adapters.settings import Config

_HOSTS = {"OPENAI_HOST": "openai", "ANTHROPIC_HOST": "anthropic", "GOOGLE_HOST": "gemini"}
_CHOICES = ("GOOSE_PROVIDER", "GOOSE_MODEL", "GOOSE_MODE", "OPENAI_BASE_PATH")

GOOSE = Adapter(
    id="goose",
    program="goose",
    env={
        **dict.fromkeys(_HOSTS, "{proxy}"),
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "{key}"),
        "GOOSE_DISABLE_KEYRING": "1",
        "GOOSE_DISABLE_SESSION_NAMING": "true",
        "GOOSE_TELEMETRY_ENABLED": "false",
    },
    passes=_CHOICES,
    settings_folder=(".config/goose", ""),
    settings=(".goosehints", "AGENTS.md", "permission.yaml", "prompts/*"),
    prepare=Config(
        path=".config/goose/config.yaml",
        syntax="yaml",
        withheld=("envs",),
        servers=_HOSTS,
        pinned=dict.fromkeys((*_CHOICES, "active_provider"), str) | {"providers": dict},
    ),
)
