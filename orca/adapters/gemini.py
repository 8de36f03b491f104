"""Gemini CLI, with an API key. Its Google login speaks to another service, which orca does not record."""

import re

from orca.adapters.base import Adapter, Headless, asks_to
from orca.adapters.servers import dotenv_urls
from orca.adapters.settings import Config
from orca.match.rules import Drift, Rules

# A command runs in a group or a subshell, between lines that look for its background jobs.
_WRAPPED = re.compile(r"[{(]\s(?: *trap '.*' EXIT\n)?(?s:(.*?));?\s[})];?\s__code=\$\?")

RULES = Rules(
    drifts=(
        Drift("date", r"Today's date is (.{1,80}?) \(formatted according"),
        Drift("process id", r"Process Group PGID: (\d+)"),
    ),
    harness=(("<session_context>", "</session_context>"),),
    breaks=("\\n", "Output: "),
    instructions=(("--- Context from: ", "--- End of Context from: "),),
)


GEMINI = Adapter(
    id="gemini-cli",
    aliases=("gemini",),
    program="gemini",
    env={
        "GOOGLE_GEMINI_BASE_URL": "{proxy}",
        "GEMINI_API_KEY": "{key}",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    },
    passes=("GEMINI_MODEL",),
    settings_folder=(".gemini", ""),
    settings=("GEMINI.md", "commands/**/*.toml", "agents/*.md", "skills/[!.]*/**/*"),
    servers=lambda sources: (found for found in dotenv_urls(sources) if found.family == "gemini"),
    headless=Headless(args=("--yolo",), before_prompt="--prompt", api="gemini"),
    prepare=Config(
        path=".gemini/settings.json",
        syntax="json5",
        withheld=("auth", "sandbox", "telemetry"),
        missed=("hooks", "mcpServers"),
        pinned={"model": dict},
        forced={
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        },
    ),
    rules=RULES,
    is_side_call=asks_to("You are a specialized Task Routing AI"),
    unwrap=lambda script: found[1] if (found := _WRAPPED.search(script)) else script,
)
