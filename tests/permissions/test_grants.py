"""What a recording's owner granted comes back for that run alone, and never grows."""

import shutil
from hashlib import sha256

import pytest

from orca.base.options import Options
from orca.permissions import grants
from orca.permissions.grants import filled_in, grants_of
from orca.run.option_checks import check_options
from tests.trace.runs import finish, start

GRANTED = {"image": "host"}


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "project/.orca/runs/run_0123456789ab"
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text("{}")
    (folder / "events.jsonl").write_text("one\n")
    grants.remember(folder, GRANTED)
    assert grants.lookup(folder) == GRANTED
    return folder


@pytest.mark.parametrize("name", ["manifest.json", "events.jsonl", "workspace/planted", "kept.json"])
def test_a_changed_or_added_file_makes_it_a_strangers(run, name):
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_text("other")
    assert grants.lookup(run) is None


@pytest.mark.parametrize("name", [".DS_Store", "notes.txt", ".manifest.json.0a1b", "workspace/.DS_Store"])
def test_a_stray_file_changes_nothing(run, name):
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_text("stray")
    assert grants.lookup(run) == GRANTED


def test_a_run_stays_the_users_if_orca_is_killed_just_after_the_seal(tmp_path):
    writer = start(tmp_path, argv=["agent", "na\u00efve \udc80"])
    grants.remember(writer.dir, GRANTED, sealed=False)
    # The release's digest of an unsealed run was that of its manifest's bytes.
    manifest = writer.dir / "manifest.json"
    released = sha256(b"manifest.json\0" + sha256(manifest.read_bytes()).digest()).hexdigest()
    assert released in grants.entry_path(writer.run_id).read_text()
    writer.saw_version("1.2.3")
    finish(writer)
    assert grants.lookup(writer.dir) == GRANTED
    manifest.write_text(manifest.read_text().replace('"agent"', '"other"'))
    assert grants.lookup(writer.dir) is None


def test_a_copy_under_the_same_id_is_a_strangers(run, tmp_path):
    assert grants.lookup(shutil.copytree(run, tmp_path / "elsewhere" / run.name)) is None


@pytest.mark.parametrize("entry", ["", "[]", "{}", "null"])
def test_a_damaged_entry_grants_nothing(run, entry):
    grants.entry_path(run.name).write_text(entry)
    assert grants.lookup(run) is None


def test_a_replay_inherits_no_way_to_write_or_to_reach_out(tmp_path):
    given = Options(mount=[".:rw"], env=["A=1"], memory="1g", allow_host=["example.com"], publish=["3000"])
    later = filled_in(Options(env=["A=2"]), grants_of(check_options(given, tmp_path)))
    assert later == Options(mount=[f"{tmp_path}:ro"], env=["A=1", "A=2"], memory="1g")
