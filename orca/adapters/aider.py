"""Aider. Unless it is told a model, it picks one by which keys are set."""

from orca.adapters.base import Adapter, asks_to
from orca.adapters.generic import OFFLINE_PRICES, SDK_BY_API
from orca.adapters.settings import Config
from orca.match.rules import Drift, Rules

_MODELS = ("model", "weak-model", "editor-model", "edit-format", "test-cmd")
_HABITS = ("architect", "stream", "yes-always", "auto-commits", "auto-lint", "auto-test", "gitignore")

# Aider has no tools, so it reports its own commits in the user's turn.
RULES = Rules(
    drifts=(
        Drift("commit", r"I committed the changes with git hash ([0-9a-f]{7,40})\b", maps=True),
        Drift("platform", r"^- Platform: (.+)"),
        Drift("shell", r"^- Shell: (.+)"),
    ),
)


AIDER = Adapter(
    id="aider",
    program="aider",
    env={
        **OFFLINE_PRICES,
        **dict.fromkeys(("AIDER_ANALYTICS", "AIDER_CHECK_UPDATE", "AIDER_SHOW_RELEASE_NOTES"), "false"),
    },
    env_by_api=SDK_BY_API,
    passes=("AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL"),
    settings=(".aider.model.metadata.json",),
    prepare=Config(
        path=".aider.conf.yml",
        syntax="yaml",
        withheld=("set-env", "env-file"),
        servers={"openai-api-base": "openai"},
        pinned=dict.fromkeys(_MODELS, str) | dict.fromkeys(_HABITS, bool),
    ),
    rules=RULES,
    is_side_call=asks_to("*Briefly* summarize"),
    state_files=(".aider.chat.history.md", ".aider.input.history", ".aider.tags.cache.*/"),
)
