"""The Audit view's data: the findings of `orca audit`, and the process tree."""

from typing import Any

from orca.audit.finding import trail
from orca.base.text import printable
from orca.base.words import count
from orca.permissions import grants
from orca.report.audit import audit, headline
from orca.report.process_rows import outline
from orca.trace.reader import Trace

MAX_FINDINGS = 500
MAX_BRANCHES = 2000


def describe_audit(trace: Trace) -> tuple[dict[str, Any], list[str]]:
    """Audit the run without a policy, and say what the page leaves out."""
    result = audit(trace, own=grants.lookup(trace.dir) is not None)
    findings = [
        {
            "seq": finding["seq"],
            "rule": finding["rule"],
            "severity": finding["severity"],
            "message": printable(finding["message"]),
            "trail": [(name, printable(text)) for name, text in trail(finding)],
        }
        for finding in result["findings"][:MAX_FINDINGS]
    ]
    branches = [
        branch._replace(command=printable(branch.command), facts=printable(branch.facts))._asdict()
        for branch in outline(result["processes"], result["findings"], MAX_BRANCHES)
    ]
    document = {
        "headline": headline(result),
        "incomplete": [*map(printable, result["incomplete"])],
        "findings": findings,
        "branches": branches,
        "processes": len(result["processes"]),
    }
    left_out = len(result["findings"]) - MAX_FINDINGS
    return document, [f"the page leaves out {count(left_out, 'milder finding')}"] * (left_out > 0)
