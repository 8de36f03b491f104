"""`persistence`: files that other programs run or obey after the run has ended."""

from collections.abc import Iterator

from orca.audit.activity import Activity
from orca.audit.autorun import EVERYDAY, autorun_kind
from orca.audit.finding import Finding


def find(run: Activity) -> Iterator[Finding]:
    for change in run.changes:
        if change.status != "deleted" and (kind := autorun_kind(change.path)):
            yield run.finding(
                "persistence",
                "low" if kind in EVERYDAY else "medium",
                f"{change.status} {change.path} ({kind})",
                seq=change.seq,
                step=change.step,
                file=change.path,
            )
