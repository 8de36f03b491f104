"""aider. It has no tools, so it reports its own commits in the user's turn."""

from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(
        Drift("commit", r"I committed the changes with git hash ([0-9a-f]{7,40})\b", maps=True),
        Drift("platform", r"^- Platform: (.+)"),
        Drift("shell", r"^- Shell: (.+)"),
    ),
)
