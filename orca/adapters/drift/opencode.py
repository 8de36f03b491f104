"""opencode. Its date is a common drift, and its shell's name a small change in a tool's description."""

from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(
        Drift("session id", r"\bses_[0-9A-Za-z]{26}\b", maps=True),
        Drift("output file", r"\btool_[0-9A-Za-z]{26}\b", maps=True),
    ),
    harness=(("<system-reminder>", "</system-reminder>"),),
)
