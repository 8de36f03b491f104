"""Qwen Code, with a server that speaks OpenAI's API. orca does not record its own login."""

from orca.adapters.base import Adapter, Headless
from orca.adapters.servers import dotenv_urls
from orca.adapters.settings import Config
from orca.match.rules import Drift, Rules

QWEN = Adapter(
    id="qwen-code",
    aliases=("qwen",),
    program="qwen",
    env={"OPENAI_BASE_URL": "{proxy}/v1", "OPENAI_API_KEY": "{key}"},
    passes=("OPENAI_MODEL", "QWEN_MODEL"),
    settings_folder=(".qwen", ""),
    settings=("QWEN.md", "commands/**/*", "agents/*.md", "skills/[!.]*/**/*"),
    servers=lambda sources: (found for found in dotenv_urls(sources) if found.family == "openai"),
    headless=Headless(args=("--yolo",), before_prompt="--prompt", api="openai"),
    prepare=Config(
        path=".qwen/settings.json",
        syntax="json5",
        withheld=("auth", "sandbox", "telemetry"),
        missed=("hooks", "mcpServers", "modelProviders"),
        pinned={"model": dict},
        forced={
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},  # HOME is not kept
        },
    ),
    rules=Rules(
        drifts=(Drift("process id", r"Process Group PGID: (\d+)"),),
        harness=(("<system-reminder>", "</system-reminder>"),),
        breaks=("Output: ",),
    ),
)
