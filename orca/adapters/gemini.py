"""Gemini CLI, with an API key. Its Google login speaks to another service, which orca does not record."""

import re
from collections.abc import Iterator
from dataclasses import replace

from orca.adapters.base import Adapter, Headless, asks_to
from orca.adapters.clouds import GEMINI_ON_VERTEX, is_on
from orca.adapters.servers import Found, Sources, dotenv_urls, from_variables, read_dotenv
from orca.adapters.settings import Config, read_table, section
from orca.match.rules import Drift, Rules

# A command runs in a group or a subshell, between lines that look for its background jobs.
_WRAPPED = re.compile(r"[{(]\s(?: *trap '.*' EXIT\n)?(?s:(.*?));?\s[})];?\s__code=\$\?")
_URL = "GOOGLE_GEMINI_BASE_URL"
_DOTENVS = (".gemini/.env", ".env")

RULES = Rules(
    drifts=(
        Drift("date", r"Today's date is (.{1,80}?) \(formatted according"),
        Drift("process id", r"Process Group PGID: (\d+)"),
        # Skills are listed as their files were read. The system prompt lists them too, and is compared.
        Drift("order of skills", r"agent skill by name \(Available: ([^()]+)\)"),
        Drift("order of skills", r'skill to activate\.", "enum": \[([^][]+)\]'),
    ),
    harness=(("<session_context>", "</session_context>"),),
    breaks=("\\n", "Output: "),
    instructions=(("--- Context from: ", "--- End of Context from: "),),
)


def _servers(sources: Sources) -> Iterator[Found]:
    """The host goes by exported variables, so a server that only a file chooses must stop the run."""
    yield from dotenv_urls(sources, _DOTENVS, ["gemini"])
    if setting := next(_only_in_files(sources), None):
        yield replace(from_variables("gemini", sources.env), unsupported=setting)


def _only_in_files(sources: Sources) -> Iterator[str]:
    assert sources.folder
    own = read_dotenv(sources.folder / ".env")
    if _URL in own and not sources.env.get(_URL):
        yield f"{_URL} in {sources.folder / '.env'}, unless you export it too,"
    if is_on(sources.env.get(GEMINI_ON_VERTEX)):
        return
    dotenvs = [own, *(read_dotenv(sources.project / file) for file in _DOTENVS)]
    auth = section(read_table(sources.folder / "settings.json", "json5"), "security", "auth")
    switched = any(is_on({**env, **sources.env}.get(GEMINI_ON_VERTEX)) for env in dotenvs)
    if switched or auth.get("selectedType") == "vertex-ai":
        yield f"Vertex AI in Gemini CLI's files, unless you export {GEMINI_ON_VERTEX}=true,"


GEMINI = Adapter(
    id="gemini-cli",
    aliases=("gemini",),
    program="gemini",
    env={
        _URL: "{proxy}",
        "GEMINI_API_KEY": "{key}",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    },
    passes=("GEMINI_MODEL",),
    settings_folder=(".gemini", ""),
    settings=("GEMINI.md", "commands/**/*.toml", "agents/*.md", "skills/[!.]*/**/*"),
    servers=_servers,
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
