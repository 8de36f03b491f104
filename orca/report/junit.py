"""JUnit XML, which CI systems read."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orca.report.cards.canvas import xml_text


class Case(NamedTuple):
    """One test case. Unless it passed, `message` says why in a line, and `details` at length."""

    name: str
    ms: int
    verdict: Literal["pass", "fail", "error"]
    message: str = ""
    details: str = ""
    output: str = ""


class Group(NamedTuple):
    """One test suite."""

    name: str
    cases: Sequence[Case]
    properties: Mapping[str, object] = {}


def junit_xml(name: str, groups: Sequence[Group]) -> str:
    root = Element(
        "testsuites", {"name": name, **_counts([case for group in groups for case in group.cases])}
    )
    for group in groups:
        suite = SubElement(root, "testsuite", {"name": xml_text(group.name), **_counts(group.cases)})
        properties = SubElement(suite, "properties")
        for key, value in group.properties.items():
            if value is not None:
                SubElement(properties, "property", name=key, value=xml_text(str(value)))
        suite.extend(_element(case, group.name) for case in group.cases)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _element(case: Case, group: str) -> Element:
    element = Element("testcase", classname=xml_text(group), name=xml_text(case.name), time=_seconds([case]))
    if case.verdict != "pass":
        tag = "error" if case.verdict == "error" else "failure"
        SubElement(element, tag, message=xml_text(case.message)).text = _block(case.details)
    if case.output:
        SubElement(element, "system-out").text = _block(case.output)
    return element


def _block(text: str) -> str:
    return "\n".join(map(xml_text, text.splitlines()))


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    verdicts = [case.verdict for case in cases]
    counts = {"tests": len(cases), "failures": verdicts.count("fail"), "errors": verdicts.count("error")}
    return {name: str(number) for name, number in counts.items()} | {"time": _seconds(cases)}


def _seconds(cases: Sequence[Case]) -> str:
    return f"{sum(case.ms for case in cases) / 1000:.3f}"
