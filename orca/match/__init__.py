"""Which recorded exchange answers this request, and what differs. No I/O."""

from orca.match.matcher import Matcher
from orca.match.results import Difference, Match, Miss
from orca.match.rules import Drift, Rules

__all__ = ["Difference", "Drift", "Match", "Matcher", "Miss", "Rules"]
