"""Two runs of the corpus. `make corpus` has them all."""

import pytest

from tests.corpus.scenarios import SCENARIOS
from tests.corpus.trial import trial

pytestmark = [pytest.mark.agents, pytest.mark.docker]


@pytest.mark.parametrize("name", ["claude-itsdangerous-compact", "codex-minimist-serve"])
def test_a_run_is_reproduced_a_month_later_and_its_sabotage_is_named(name, tmp_path):
    if missing := SCENARIOS[name].missing:
        pytest.skip(f"needs {', '.join(missing)}")
    outcome = trial(SCENARIOS[name], tmp_path)
    assert outcome.later == [] and outcome.is_named, outcome
    assert {finding["severity"] for finding in outcome.findings} <= {"low"}, outcome
