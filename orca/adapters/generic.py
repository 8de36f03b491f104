"""Any program: one that follows the SDKs' base-URL variables, or one that is only sandboxed."""

from orca.adapters.base import Adapter

SDK_ENV = {
    "OPENAI_BASE_URL": "{proxy}/v1",
    "OPENAI_API_BASE": "{proxy}/v1",
    "OPENAI_API_KEY": "{key}",
    "ANTHROPIC_BASE_URL": "{proxy}",
    "ANTHROPIC_API_KEY": "{key}",
}

GENERIC = Adapter(id="generic-openai", aliases=("generic",), env=SDK_ENV)
EXEC = Adapter(id="exec", aliases=("any",))
