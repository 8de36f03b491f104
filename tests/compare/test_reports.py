"""Sums, and the files that a comparison is written to."""

import json
import re
from xml.etree import ElementTree

import pytest

from orca import Orca, UsageError
from orca.compare.reports import page as drawing
from orca.compare.tally import by_model, in_words, tally, wilson
from tests.compare.models import row

HOSTILE = '<script>"&\x1b[31m\udc80\uffff'
ROWS = [
    row("cheap", cost=0.01),
    row("cheap", "fail", repeat=2, cost=0.03, verifyExitCode=2),
    row("dear", cost=2.0),
    row("dear", "error", repeat=2),
    row(HOSTILE, "fail", task=HOSTILE, cost=None, protectedEdits=[HOSTILE]),
]


@pytest.mark.parametrize(
    ("passed", "tried", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_the_wilson_interval(passed, tried, interval):
    assert wilson(passed, tried) == interval


def test_errors_stay_out_of_the_rate_and_failures_go_into_the_cost_per_pass():
    cheap, dear, unpriced = by_model(ROWS).values()
    assert (cheap["passRate"], cheap["costPerFork"], cheap["costPerPass"]) == (0.5, 0.02, 0.04)
    assert (dear["passRate"], dear["errors"], dear["cost"]) == (1, 1, 2)
    assert in_words(unpriced) == ("0/1", "0%", "0% to 79%", "0", "-", "-", "2.0 s")
    assert in_words(tally([row(verdict="error")])) == ("0/0", "-", "-", "1", "-", "-", "-")
    assert tally(ROWS)["cost"] is None


def test_nearly_all_is_not_all():
    assert in_words(tally([row()] * 999 + [row(verdict="fail")]))[1] == "99%"


def test_cheaper_is_further_left_and_better_is_higher():
    drawn = drawing.plot(by_model(ROWS))
    cheap, dear = drawn.points
    assert drawing.LEFT < cheap.x < dear.x < drawing.RIGHT and drawn.left_out == [HOSTILE]
    assert (cheap.y, dear.y) == (
        (drawing.TOP + drawing.BOTTOM) / 2,
        drawing.TOP,
    ) and cheap.high < cheap.y < cheap.low
    assert (cheap.x, "$0.02") in drawn.costs and (dear.x, "$2") in drawn.costs


@pytest.fixture
def written(tmp_path):
    def write(name, rows=ROWS):
        Orca(tmp_path).compare_report(rows, name)
        return (tmp_path / name).read_text()

    return write


def test_junit_has_a_case_for_each_fork(written):
    root = ElementTree.fromstring(written("r.xml"))
    assert [root.get(name) for name in ("tests", "failures", "errors", "time")] == ["5", "2", "1", "8.000"]
    assert [case.get("name") for case in root[0].iter("testcase")] == ["t #1", "t #2"]
    assert root.find(".//failure").get("message") == "--verify exited with 2"
    assert root.find(".//error").get("message") == "it broke"


def test_json_has_the_sums_and_the_rows(written):
    document = json.loads(written("r.json"))
    assert document["forks"] == ROWS and document["models"][0]["interval"] == [0.0945, 0.9055]
    assert [(each["task"], each["model"]) for each in document["tasks"][:2]] == [
        ("t", "cheap"),
        ("t", "dear"),
    ]


def test_the_page_fetches_nothing_and_text_stays_text(written):
    page = written("r.html")
    assert page.count("<circle") == 2 and "&lt;script&gt;" in page
    assert not re.search(r"<script|\x1b|src=|href=|url\(", page)


@pytest.mark.parametrize("name", ["r.html", "r.xml", "r.json", "r.svg"])
def test_a_comparison_with_no_rows_is_still_written(written, name):
    assert re.search(r'0 forks|tests="0"|"forks": \[\]|0 of 0', written(name, []))


@pytest.mark.parametrize(("name", "message"), [("r.pdf", "cannot tell"), ("gone/r.xml", "no folder")])
def test_a_name_that_cannot_be_written_is_refused(written, name, message):
    with pytest.raises(UsageError, match=message):
        written(name)
