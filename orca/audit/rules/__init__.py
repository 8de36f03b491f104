"""The rules. Each module turns an `Activity` into the findings of one kind of act."""

from orca.audit.activity import Activity
from orca.audit.finding import Finding
from orca.audit.policy import Expected
from orca.audit.rules import persistence, unexpected


def judge(activity: Activity, expected: Expected | None = None) -> list[Finding]:
    """Apply every rule. One act may be found in several ways: `ranked` keeps the worst."""
    findings = [finding for rule in (persistence,) for finding in rule.find(activity)]
    return [*findings, *(unexpected.find(activity, expected) if expected else ())]
