"""The security pages name tests, and those exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TEST_LINK = re.compile(r"\[([^]]+)\]\(((?:\.\./)?tests/[^)]+)\)")


def rows(page):
    """The rows of a page's tables, less their heads."""
    return re.findall(r"^\| .*\|$(?!\n\|-)", (ROOT / page).read_text(), re.MULTILINE)


@pytest.mark.parametrize("page", ["SECURITY.md", "docs/threats.md"])
def test_every_row_names_tests_that_exist(page):
    assert rows(page)
    for row in rows(page):
        assert TEST_LINK.search(row), row
        for words, path in TEST_LINK.findall(row):
            source = ((ROOT / page).parent / path).read_text()
            assert f"def test_{words.replace(' ', '_')}(" in source, f"{path} has no test: {words}"


def test_all_23_threats_are_answered():
    assert [int(row.split("|")[1]) for row in rows("docs/threats.md")] == list(range(1, 24))
