"""All that a release offered is still there. A later version may add to it."""

import pytest

from tests.released import surface


@pytest.mark.parametrize(
    "section",
    [
        pytest.param(s, marks=[pytest.mark.docker] if s is surface.json_of_runs else [])
        for s in surface.SECTIONS
    ],
    ids=lambda section: section.__name__,
)
def test_nothing_that_was_released_has_gone(section, tmp_path):
    listed = surface.read_listed()[section.__name__]
    broken = list(surface.breaks(listed, surface.describe(section, tmp_path)))
    assert listed and not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda run, out="a", *, to=None: None, True),
        (lambda run, out="a", more=1, *, to=None, other=2: None, True),
        (lambda run="last", out="a", to=None: None, True),
        (lambda run, out="a": None, False),
        (lambda run, out="b", *, to=None: None, False),
        (lambda run, out, *, to=None: None, False),
        (lambda run, *, out="a", to=None: None, False),
        (lambda run, /, out="a", *, to=None: None, False),
        (lambda run, more=1, out="a", *, to=None: None, False),
        (lambda run, out="a", *, to=None, other: None, False),
    ],
)
def test_only_a_change_that_breaks_a_caller_is_reported(later, compatible):
    def facts(function):
        return {subject: set(found) for subject, found in surface.signature("f", function)}

    released = facts(lambda run, out="a", *, to=None: None)
    assert (not list(surface.breaks(released, facts(later)))) == compatible
