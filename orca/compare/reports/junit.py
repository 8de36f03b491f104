"""JUnit XML: a test suite for each model, and a test case for each fork."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orca.compare.jobs import Row, remark
from orca.compare.tally import grouped, tally
from orca.report.cards.canvas import xml_text

_FIGURES = ("passRate", "interval", "cost", "costPerPass")


def junit(rows: Sequence[Row]) -> str:
    root = Element("testsuites", {"name": "orca compare", **_counts(rows)})
    repeated = any(row["repeat"] > 1 for row in rows)
    for model, own in grouped(rows, lambda row: row["model"]).items():
        suite = SubElement(root, "testsuite", {"name": xml_text(model), **_counts(own)})
        properties = SubElement(suite, "properties")
        for name, value in tally(own).items():
            if name in _FIGURES and value is not None:
                SubElement(properties, "property", name=name, value=str(value))
        suite.extend(_case(row, repeated) for row in own)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(row: Row, repeated: bool) -> Element:
    name = f"{row['task']} #{row['repeat']}" if repeated else row["task"]
    case = Element("testcase", classname=xml_text(row["model"]), name=xml_text(name), time=_seconds([row]))
    if row["verdict"] != "pass":
        who = "--verify" if "verifyExitCode" in row else "the agent"
        message = remark(row) or f"{who} exited with {row.get('verifyExitCode', row['exitCode'])}"
        SubElement(case, "error" if row["verdict"] == "error" else "failure", message=xml_text(message))
    if "forkRunId" in row:
        SubElement(case, "system-out").text = xml_text(f"orca show {row['forkRunId']}  {remark(row)}".strip())
    return case


def _counts(rows: Sequence[Row]) -> dict[str, str]:
    figures = tally(rows)
    counts = {"tests": len(rows), "failures": figures["failed"], "errors": figures["errors"]}
    return {name: str(number) for name, number in counts.items()} | {"time": _seconds(rows)}


def _seconds(rows: Sequence[Row]) -> str:
    return f"{sum(row['wallMs'] for row in rows) / 1000:.3f}"
