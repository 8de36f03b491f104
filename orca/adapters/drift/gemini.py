"""gemini-cli."""

from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(
        Drift("date", r"Today's date is (.{1,80}?) \(formatted according"),
        Drift("process id", r"Process Group PGID: (\d+)"),
    ),
    harness=(("<session_context>", "</session_context>"),),
    breaks=("\\n", "Output: "),
)
