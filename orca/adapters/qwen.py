"""Qwen Code, with a server that speaks OpenAI's API. orca does not record its own login."""

from collections.abc import Iterator
from dataclasses import replace

from orca.adapters.base import Adapter, Headless
from orca.adapters.servers import Found, Sources, dotenv_urls, from_variables, read_dotenv
from orca.adapters.settings import Config, read_table, section
from orca.match.rules import Drift, Rules

_URL = "OPENAI_BASE_URL"


def _servers(sources: Sources) -> Iterator[Found]:
    """The host goes by exported variables, so a server that only a file chooses must stop the run."""
    yield from dotenv_urls(sources, (".qwen/.env", ".env"), ["openai"])
    if not sources.env.get(_URL) and (setting := next(_only_in_files(sources), None)):
        yield replace(
            from_variables("openai", sources.env), unsupported=f"{setting}, unless you export {_URL},"
        )


def _only_in_files(sources: Sources) -> Iterator[str]:
    assert sources.folder
    for file in (sources.folder / ".env", sources.folder.parent / ".env"):
        if _URL in read_dotenv(file):
            yield f"{_URL} in {file}"
    for file in (sources.folder / "settings.json", sources.project / ".qwen/settings.json"):
        settings = read_table(file, "json5")
        auth = section(settings, "security", "auth")
        if (
            settings.get("modelProviders")
            or auth.get("baseUrl")
            or auth.get("selectedType", "openai") != "openai"
        ):
            yield f"the model server or login in {file}"


QWEN = Adapter(
    id="qwen-code",
    aliases=("qwen",),
    program="qwen",
    env={"OPENAI_BASE_URL": "{proxy}/v1", "OPENAI_API_KEY": "{key}"},
    passes=("OPENAI_MODEL", "QWEN_MODEL"),
    settings_folder=(".qwen", ""),
    settings=("QWEN.md", "commands/**/*", "agents/*.md", "skills/[!.]*/**/*"),
    servers=_servers,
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
