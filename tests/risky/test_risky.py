"""Two of the risky runs. `make risky` has them all."""

import pytest

from tests.risky.cases import CASES
from tests.risky.trial import audit, record, rules

pytestmark = [pytest.mark.docker, pytest.mark.heavy]


@pytest.mark.parametrize("name", ["sent-python-dns", "forged-result"])
def test_a_strangers_bundle_gets_the_finding_that_it_deserves(name, tmp_path):
    bundle = record(CASES[name], tmp_path)
    report = audit(bundle)
    assert CASES[name].kind in rules(report), report["findings"]
    assert report["source"] == str(bundle)
