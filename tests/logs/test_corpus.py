"""The corpus, run by the bare agents and revived once its projects have moved on."""

import pytest
from tests.corpus.scenarios import SCENARIOS

from tests.logs.stories import final_files, work_files
from tests.support import agents
from tests.support.bare import run_offline

pytestmark = [pytest.mark.agents, pytest.mark.docker, pytest.mark.slow]
OLDER = {
    "sonnet": lambda: agents.claude_bin("claude-old"),
    "plain": lambda: agents.codex_bin("codex-old"),
}
"""The scenarios with older models are run by an older version of their agent."""


def revival(name, folder):
    """Returns the reasons why the revival is not faithful, and the paths at which its final files differ."""
    scenario = SCENARIOS[name]
    project = scenario.set_up(folder)
    if older := OLDER.get(scenario.tools.name):
        project.on_path(older())
    model = scenario.model(project.dir)
    run_offline(project, model, [scenario.command], own_tmp=True, check=model.check)
    files = work_files(project)
    for number in range(3):
        project.write({scenario.source.file: f"Version {number}\n", f"later-{number}.txt": "later\n"})
        project.git("add", "-A")
        project.git("commit", "-qm", f"Move on {number}")
    project.orca("import", "--all")
    result = project.orca("revive", "--json", code=None).json
    revived = final_files(project, result["runId"])
    return result["reasons"], sorted({path for path, _ in revived.items() ^ files.items()})


@pytest.mark.timeout(0)
def test_most_runs_are_faithful_and_none_with_other_files(tmp_path):
    outcomes = {name: revival(name, tmp_path / name) for name, each in SCENARIOS.items() if not each.missing}
    failed = {name: outcome for name, outcome in outcomes.items() if any(outcome)}
    assert {name: paths for name, (reasons, paths) in failed.items() if not reasons} == {}
    assert len(outcomes) >= 20 and len(failed) <= 0.2 * len(outcomes), failed
