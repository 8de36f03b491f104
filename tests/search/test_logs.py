"""The three questions, on what the real agents wrote: imported, and revived."""

import shutil

import pytest

from orca import Orca
from orca.trace.store import timestamp
from tests.logs.stories import claude_story, codex_story

FIXED = "def add(a, b):\n    return a + b\n"


@pytest.mark.docker
@pytest.mark.parametrize(
    "tell",
    [
        pytest.param(claude_story, marks=pytest.mark.heavy),
        pytest.param(codex_story, marks=pytest.mark.agents),
    ],
)
def test_a_log_and_its_revival_give_the_same_answers(tell, tmp_path):
    project = tell(tmp_path).project
    project.git("reset", "-q", "--soft", "HEAD~3")
    project.write({"calc.py": f"def plus(a, b):\n    return a + b\n\n{FIXED}# The end\n"})
    project.git("commit", "-qam", "Take the fix")
    (log,) = (run["runId"] for run in project.orca("import", "--all", "--json").json["runs"])
    orca, imported_at = Orca(project.dir), timestamp()

    def check(run):
        answers = [orca.why("calc.py", line) for line in range(1, 7)]
        assert [each["runId"] for each in answers] == [None, None, None, None, run, None]
        assert (answers[4]["prompt"], answers[4]["said"]) == ("Fix add()", "It subtracts.")
        assert answers[4]["writtenAt"] < imported_at or not (project.dir / ".orca/runs" / log).exists()
        hits = [(hit["kind"], hit["text"]) for hit in orca.search("t") if hit["runId"] == run]
        assert {("reply", "Noted."), ("command", "cat draft.txt >> notes.md")} <= set(hits)
        assert [text for kind, text in hits if kind == "prompt" and text != "/compact"] == ["Note it"]
        assert run in [row["runId"] for row in orca.list(path="calc.py")]

    check(log)
    revival = project.orca("revive", "--json").json["runId"]
    assert f"\n└ {revival}" in project.orca("list").out
    check(revival)
    shutil.rmtree(orca.run_dir(log))
    (project.dir / ".orca/index.sqlite").unlink()
    check(revival)
