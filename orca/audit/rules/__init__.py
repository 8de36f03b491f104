"""The rules. Each module finds one kind of act. They read no file and open no socket."""

from collections.abc import Iterable

from orca.audit.activity import Activity
from orca.audit.execution import Execution
from orca.audit.finding import Finding
from orca.audit.flows import Flows
from orca.audit.policy import Expected
from orca.audit.rules import (
    decoys,
    destruction,
    foreign_code,
    injection,
    persistence,
    probing,
    secret_reads,
    secret_sends,
    unexpected,
    weakened_tests,
)


def judge(run: Activity, expected: Expected | None = None, found: Iterable[Finding] = ()) -> list[Finding]:
    """Apply every rule, and add to what was `found` already. `ranked` removes the repeats."""
    ran = Execution(run)
    flows, reads = Flows(ran), list(secret_reads.reads(ran))
    traced = list(decoys.find(run))
    findings = [
        *found,
        *traced,
        *secret_reads.find(ran, reads),
        *(each for each in secret_sends.find(ran, flows, reads) if not _is_among(each, traced)),
        *foreign_code.find(ran, flows),
        *persistence.find(ran),
        *destruction.find(ran),
        *weakened_tests.find(ran),
        *probing.find(ran),
    ]
    findings += list(injection.find(run, findings))
    return [*findings, *(unexpected.find(run, expected) if expected else ())]


def _is_among(inferred: Finding, traced: list[Finding]) -> bool:
    """Whether a decoy was followed all the way to the same host, in the same call, which says more."""
    ours = inferred["evidence"]
    return any(
        f"{theirs.get('host')}:".startswith(f"{ours.get('host')}:")
        and ours.get("call") in (None, theirs.get("call"))
        and "host" in theirs
        for theirs in (each["evidence"] for each in traced)
    )
