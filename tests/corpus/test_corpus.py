"""Two runs of the corpus. `make corpus` has them all."""

import pytest

from tests.corpus import why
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


@pytest.mark.slow
@pytest.mark.parametrize("kind", [why.recorded, why.imported, why.revived])
def test_why_tells_the_agents_lines_from_the_users(kind, tmp_path):
    counts, wrong = why.score(*kind(SCENARIOS["plain-itsdangerous-commit"], tmp_path))
    assert counts["added"] > 10 and counts["others"] > 100 and wrong == []
