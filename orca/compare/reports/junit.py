"""A comparison as JUnit XML: a test suite for each variant, and a test case for each fork."""

from collections.abc import Sequence

from orca.compare.decision import decide, in_a_sentence
from orca.compare.jobs import Row, failure_of, remark
from orca.compare.tally import grouped, tally
from orca.report.junit import Case, Group, junit_xml

_FIGURES = ("passRate", "interval", "cost", "costPerPass")


def junit(rows: Sequence[Row]) -> str:
    repeated = any(row["repeat"] > 1 for row in rows)
    decisions = {decision["variant"]: in_a_sentence(decision) for decision in decide(rows)}
    groups = []
    for variant, own in grouped(rows, lambda row: row["variant"]).items():
        figures = {name: value for name, value in tally(own).items() if name in _FIGURES}
        cases = [_case(row, repeated) for row in own]
        groups.append(Group(variant, cases, figures | {"decision": decisions.get(variant)}))
    return junit_xml("orca compare", groups)


def _case(row: Row, repeated: bool) -> Case:
    name, run = f"{row['task']} #{row['repeat']}" if repeated else row["task"], row.get("forkRunId")
    output = f"orca show {run}  {remark(row)}".strip() + f"\norca ui {run}" if run else ""
    return Case(name, row["wallMs"], row["verdict"], failure_of(row), row.get("cause", ""), output)
