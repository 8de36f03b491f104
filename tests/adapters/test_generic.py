"""The drift of the frameworks that have no adapter of their own."""

import pytest

from orca.adapters.generic import RULES
from tests.match.conversations import request, take


@pytest.mark.parametrize(
    ("page", "is_drift"), [("chrome://new-tab-page/", True), ("http://shop.test/", False)]
)
def test_only_a_new_tab_may_have_another_title(page, is_drift):
    def state(tab):
        return request(f"Buy a ticket\n<browser_state>\nTab {tab}\n</browser_state>")

    match = take(state(f"C627: {page} - New Tab"), state(f"99E6: {page} - {page}"), RULES)
    assert (match.unexplained == ()) == is_drift
