"""What a release stored still opens, whole. Never change an archive here. Their model is scripted."""

import json
import zipfile
from pathlib import Path

import pytest

from orca import Orca
from orca.trace.events import ToolResultEvent
from orca.trace.layout import FORMAT
from orca.workspace.kept.sets import KeptFiles
from tests.released.commands import run_all
from tests.released.store import STORES, remove_engine, unpack

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}.zip") for number in (1, 2))


@pytest.fixture(params=STORES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


def without_additions(found, expected):
    """`found`, less the keys that `expected` lacks at any depth. A later version may add keys."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: without_additions(found[key], expected[key]) for key in found if key in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(without_additions, found, expected))
    return found


def test_a_run_with_large_bodies_opens_whole(project):
    with zipfile.ZipFile(FORMAT_1) as archive:
        archive.extractall(project.dir / ".orca/runs", [name for name in archive.namelist() if "/" in name])
    orca = Orca(project.dir)
    events = orca.events()
    assert (orca.audit()["integrity"], len(events)) == ("verified", 45)

    def text(event):
        return "\n".join(section["text"] for section in orca.show_event("last", event["seq"])["sections"])

    def of(kind):
        return [event for event in events if event["type"] == kind]

    assert "".join(f"{number}\n" for number in range(1, 3000)) in text(of("tool.result")[0])
    assert "Fixed add()." in text(of("model.response")[-1])
    assert [result["attrs"]["exit_code"] for result in of("shell.result")] == [0, 0, 1, 0, 0]
    assert "-    return a - b\n+    return a + b\n" in orca.diff()["patch"]


@pytest.mark.docker
def test_a_run_with_large_bodies_is_imported_and_reproduced(project):
    assert project.replayed(FORMAT_1, "--strict", "--serialize")["reused"] == 6


def test_a_format_2_run_opens_whole(project):
    orca = Orca(project.dir)
    orca.import_run(FORMAT_2)
    assert (project.trace().run_start.format, orca.audit()["integrity"]) == (2, "verified")
    assert "-    return a - b\n+    return a + b\n" in orca.diff()["patch"]
    kept = KeptFiles(project.trace().dir, own=False)
    assert kept.read("dependencies") == {b"node_modules/pad/index.js": b"pad\n"}
    assert kept.read("ignored") == {b"dist/version.txt": b"1.0\n"}


@pytest.mark.docker
def test_a_format_2_run_is_reproduced_with_its_dependencies_and_history(project):
    replay = project.trace(project.replayed(FORMAT_2, "--strict")["traceRunId"])
    assert list(map(replay.payload, replay.of(ToolResultEvent))) == [
        "exit 0\npad\n1.0\nA=1\n",
        "exit 0\nTest User: Add add()\nTest User: Start\n# empty\n",
        "exit 0\nchecking\n",
    ]


def test_the_format_that_is_written_today_has_a_fixture():
    assert Path(__file__).with_name(f"format-{FORMAT}.zip").exists()


@pytest.mark.parametrize("name", ["run", "fork"])
def test_a_run_and_a_fork_open_whole(stored, name):
    project, expected = stored
    orca, reports = Orca(project.dir), expected["reports"][name]
    found = {command: getattr(orca, command)(expected[name]) for command in reports}
    assert without_additions(found, reports) == reports
    assert orca.audit(expected[name])["integrity"] == "verified"
    assert orca.show(expected[name]).get("parentRun") == {"run": None, "fork": expected["run"]}[name]


def test_a_bundle_opens_whole(stored, tmp_path_factory):
    project, expected = stored
    orca, reports = Orca(tmp_path_factory.mktemp("elsewhere")), expected["reports"]["fork"]
    assert orca.import_run(project.dir / "fork.orca.zip")["runId"] == expected["fork"]
    found = {command: getattr(orca, command)() for command in reports}
    assert without_additions(found, reports) == reports


@pytest.mark.docker
@pytest.mark.parametrize("name", ["run", "fork"])
def test_a_run_and_a_fork_are_reproduced_with_their_grants(stored, name):
    project, expected = stored  # the agent prints $GREETING, which only the grants hold
    assert project.replayed(expected[name], "--strict")["reused"] == 3


@pytest.mark.docker
def test_a_bundle_is_reproduced_in_another_folder(stored, tmp_path_factory):
    project, _ = stored
    bundle, project.dir = project.dir / "fork.orca.zip", tmp_path_factory.mktemp("elsewhere")
    assert project.replayed(bundle, "--strict", "--env", "GREETING=hello")["reused"] == 3


def test_the_config_is_read_and_saved_whole(stored):
    project, expected = stored
    path = project.home / ".config/orca/config.json"
    before = json.loads(path.read_text())
    shown, _ = run_all(project, [["setup", "--json"], ["setup", "--price", "new=5,6"]])
    assert without_additions(shown.json, expected["config"]) == expected["config"]
    after = json.loads(path.read_text())
    assert "new" in after["prices"] and without_additions(after, before) == before


def test_a_saved_comparison_is_resumed_with_no_fork_run_again(stored):
    project, expected = stored
    remove_engine(project)
    rows = project.orca("compare", "suite.toml", "--resume", "--json").json
    assert [row["verdict"] for row in rows] == ["pass", "fail"]
    assert without_additions(rows, expected["rows"]) == expected["rows"]
