"""`orca replay` of many runs, as a CI job uses it."""

from xml.etree import ElementTree

import pytest

from orca import Orca, UsageError
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, record_program, sh


@pytest.mark.docker
def test_a_folder_of_bundles_gives_a_verdict_and_a_test_case_for_each(project, tmp_path):
    ci = Project.under(tmp_path / "ci")
    (ci.dir / "runs/deep").mkdir(parents=True)
    record_agent(project, [sh("echo hi > hi.txt"), say("Done.")])
    project.orca("export", "--format", "bundle", "-o", ci.dir / "runs/deep/good.zip")
    record_program(project, [say("Hi.")], "import os; os.environ['NEEDED']", "--env", "NEEDED=1")
    project.orca("export", "--format", "bundle", "-o", ci.dir / "runs/crash.zip")
    ci.write({"runs/broken.zip": "no zip", "runs/._good.zip": "from a Mac", "runs/README.md": ""})

    done = ci.orca("replay", "runs", "runs/crash.zip", "--jobs", 2, "--report", "junit.xml", code=1)
    assert "1 of 3 passed" in done.out and "KeyError: 'NEEDED'" in done.out, done
    suite = ElementTree.parse(ci.dir / "junit.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    broken, crash, good = suite.iter("testcase")
    assert "broken.zip" in broken.find("error").get("message") and "KeyError" in crash.find("failure").text
    assert (good.get("name"), good.find("failure")) == ("runs/deep/good.zip", None)

    kept = len(Orca(ci.dir).list())
    rows = ci.orca("replay", "runs/deep", "runs/crash.zip", "--env", "NEEDED=1", "--no-trace", "--json").json
    assert [row["replay"]["reproduced"] for row in rows] == [True, True] and len(Orca(ci.dir).list()) == kept


@pytest.mark.parametrize(
    ("runs", "given", "message"),
    [
        (["empty"], {}, "no .zip file in empty"),
        (["a.zip", "lost.zip"], {}, "no bundle or folder lost.zip"),
        (["a.zip"], {"report": "r.html"}, "cannot tell what to write"),
        (["a.zip"], {"report": "lost/r.xml"}, "there is no folder"),
        (["a.zip"], {"jobs": 0}, "--jobs must be"),
        (["a.zip", "last"], {"signer": "key.pub"}, "last is not one"),
    ],
)
def test_what_cannot_work_is_refused_before_any_replay(project, runs, given, message):
    project.write({"a.zip": "", "empty/notes.txt": ""})
    with pytest.raises(UsageError, match=message):
        Orca(project.dir).replay_many(runs, **given)


@pytest.mark.parametrize("flag", [("--from", 0), ("--fast",)], ids=lambda flag: flag[0])
def test_many_runs_cannot_be_forked(project, flag):
    assert f"{flag[0]} is for a single run" in project.orca("replay", "a.zip", "b.zip", *flag, code=2).err
