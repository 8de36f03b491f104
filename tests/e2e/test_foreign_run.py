"""A run that another recorder wrote can be read, explained, scrubbed and imported, but not replayed."""

import json
import shutil

import pytest

from orca import Orca, cli
from orca.trace.reader import Trace
from orca.trace.validation import validator
from tests.support.foreign import PATCH, RUN_ID, SEARCHED, STUCK_TREE, write_foreign_run
from tests.support.project import KEY


@pytest.fixture
def run(tmp_path):
    return write_foreign_run(tmp_path / ".orca/runs")


@pytest.fixture
def orca(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*args, code=0):
        status, output = cli.run(list(args)), capsys.readouterr()
        assert status == code, output
        return json.loads(output.out) if "--json" in args else output.out + output.err

    return command


def test_it_follows_the_schemas_and_reads_whole(run):
    validator("manifest").validate(json.loads((run / "manifest.json").read_text()))
    for line in (run / "events.jsonl").read_text().splitlines():
        validator("event").validate(json.loads(line))
    trace = Trace(run)
    assert (len(trace.events), trace.problems, trace.integrity()) == (22, [], "verified")
    assert [response.seq for _, response in trace.exchanges()] == [3, 10, 16]
    assert (trace.payload(trace.event(6)), trace.body(trace.event(2))) == (PATCH, None)


def test_it_is_explained_without_its_files(orca):
    shown = orca("show", "--json")
    assert (shown["exitCode"], shown["usage"]["input"], shown["usage"]["output"]) == (1, 600, 30)
    assert shown["loops"] == [{"turns": [1, 2, 3], "tree": STUCK_TREE}]
    assert "`pytest -q` failed (exit 1)" in orca("show")
    (change,) = orca("blame", "cart.py", "--json")["changes"]
    assert [cause["seq"] for cause in change["causes"]] == [4] and "+RATE = 21" in change["patch"]
    assert orca("audit", "--json")["inside"]["commands"][0]["call"] == 4
    assert "does not hold the files" in orca("diff", code=1)
    assert all(orca("show", "--seq", str(seq)).startswith(f"seq {seq} ") for seq in range(22))


def test_it_has_checkpoints_but_cannot_be_replayed(orca):
    assert [point["seq"] for point in orca("checkpoints", "--json")][:2] == [1, 5]
    assert "no request and reply bodies" in orca("replay", code=1)


def test_scrub_reaches_its_events_and_blobs(run, tmp_path):
    log = run / "events.jsonl"
    log.write_text(log.read_text().replace(SEARCHED, KEY))
    assert Orca(tmp_path).scrub(match=["cart.py"])["byRule"]["sk_api_key"] == 2
    stored = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert KEY.encode() not in stored and b"cart.py" not in stored
    assert len(Trace(run).events) == 22


def test_a_plain_zip_of_it_imports_with_a_warning(run, tmp_path):
    archive, logs = shutil.make_archive(tmp_path / "plain", "zip", run.parent, RUN_ID), []
    (tmp_path / "receiver").mkdir()
    imported = Orca(tmp_path / "receiver", on_log=logs.append).import_run(archive)
    assert Trace(imported["runDir"]).integrity() == "verified"
    assert [log.event for log in logs] == ["import.plain"]
