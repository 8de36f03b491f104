"""`orca check` passes what the format allows, and names each thing that it does not."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from orca import Orca
from tests.support.project import Project
from tests.trace.runs import exchange, finish, start

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def project(tmp_path):
    return Project.under(tmp_path)


@pytest.fixture
def run(project):
    writer = start(project.dir)
    exchange(writer, json.dumps({"messages": "word " * 2000}))
    finish(writer)
    return writer.dir


def found(run):
    return {(each["rule"], each["where"]) for each in Orca(run.parent).check(run)["violations"]}


def edit(run, seq, /, **changes):
    log = run / "events.jsonl"
    events = [json.loads(line) for line in log.read_text().splitlines()]
    events[seq] |= changes
    log.write_text("".join(json.dumps(event) + "\n" for event in events))


def test_a_whole_run_is_valid_by_id_and_by_folder(project, run):
    for name in ("last", run.name, run):
        assert project.orca("check", name).out == f"{run} is valid\n"


@pytest.mark.parametrize(
    ("seq", "changes", "rule", "where"),
    [
        (1, {"actor": "nobody"}, "schema", "events.jsonl line 2"),
        (1, {"extra": 1}, "schema", "events.jsonl line 2"),
        (1, {"ts": "2026-13-01T00:00:00Z"}, "schema", "events.jsonl line 2"),
        (1, {"payload": {"$blob": "sha256:short", "bytes": 1}}, "schema", "events.jsonl line 2"),
        (3, {"seq": 9}, "seq", "events.jsonl line 4"),
        (2, {"causes": [2]}, "causes", "events.jsonl line 3"),
        (2, {"causes": [0]}, "causes", "event 2"),
        (2, {"type": "checkpoint"}, "reserved", "events.jsonl line 3"),
        (2, {"type": "run.start"}, "start", "events.jsonl"),
        (3, {"type": "note"}, "end", "events.jsonl"),
    ],
)
def test_each_rule_of_the_events(run, seq, changes, rule, where):
    edit(run, seq, **changes)
    assert found(run) >= {(rule, where), ("seal", "events.jsonl")}


def test_every_violation_is_named_although_the_manifest_is_bad(project, run):
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"argv": "a b", "\x1b[2J": 1}))
    edit(run, 1, turn=-1)
    with (run / "events.jsonl").open("a") as log:
        log.write('{"seq": 4')
    done = project.orca("check", code=1)
    assert "\x1b" not in done.out
    for expected in ("$.argv", "line 2: $.turn", "line 5: it is cut short [json]", "has 4 violations"):
        assert expected in done.out


def test_a_changed_blob_a_wrong_count_and_a_wrong_name(run):
    [blob] = run.glob("blobs/*/*")
    blob.write_text('"other"')
    manifest = json.loads((run / "manifest.json").read_text())
    manifest |= {"counts": {"events": 9}, "run_id": "run_abcdef"}
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert found(run) == {("payload", "event 1"), ("counts", "manifest.json"), ("id", "manifest.json")}


def test_a_killed_run_is_valid(project):
    assert found(start(project.dir).dir) == set()


def test_a_bundle_is_checked_and_not_imported(project):
    bundle = RELEASED / "format-2.zip"
    assert project.orca("check", bundle, "--json").json["valid"]
    assert not (project.dir / ".orca").exists()
    (project.dir / "cut.zip").write_bytes(bundle.read_bytes()[:-100])
    assert "not a whole zip file" in project.orca("check", "cut.zip", code=1).out
    assert "No such file" in project.orca("check", "absent.zip", code=1).err


def test_damaged_and_missing_snapshots(tmp_path):
    zipfile.ZipFile(RELEASED / "format-2.zip").extractall(tmp_path)
    [run] = tmp_path.glob("run_*")
    for pack in run.glob("fs/objects/pack/*.pack"):
        pack.write_bytes(pack.read_bytes()[:40])
    assert found(run) == {("snapshots", "fs")}
    shutil.rmtree(run / "fs/objects/pack")
    assert found(run) == {("snapshots", "fs")}


def test_the_published_examples_are_valid(shared):
    runs = sorted(shared.glob("traces/run_*"))
    assert runs and [found(run) for run in runs] == [set()] * len(runs)
