"""Frameworks that run through the generic adapters. browser-use shows the page in the user's turn."""

from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(Drift("tab id", r"(?:^Tab |^Current tab: |\btab #|\btab_id: )([0-9A-F]{4})\b", maps=True),),
    harness=(("<browser_state>", "</browser_state>"),),
)
