"""The rules. Each module turns an `Activity` into the findings of one kind of act."""

from orca.audit.activity import Activity
from orca.audit.finding import Finding, ranked
from orca.audit.rules import persistence


def judge(activity: Activity) -> list[Finding]:
    """Apply every rule. The worst finding comes first."""
    return ranked(finding for rule in (persistence,) for finding in rule.find(activity))
