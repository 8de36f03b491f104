import json
import stat

import pytest

from orca.base.errors import OrcaError
from orca.trace.store import Store
from tests.trace.runs import finish, start


def run_at(project, created_at, **fields):
    run = finish(start(project, **fields))
    path = run / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"created_at": created_at}))
    return run


def test_last_skips_replays_but_not_forks(tmp_path):
    store = Store(tmp_path)
    replay = run_at(tmp_path, "2020-01-09T00:00:00Z", parent_run="run_abcdef")
    assert store.resolve("last") == replay
    recording = run_at(tmp_path, "2020-01-02T12:00:00+11:00")
    assert store.resolve("last") == recording
    fork = run_at(tmp_path, "2020-01-02T02:00:00.000Z", parent_run=recording.name, fork_point=0)
    assert store.resolve("last") == fork
    assert [run.dir for run in store.runs()] == [replay, fork, recording]


def test_last_does_not_slip_past_a_damaged_run(tmp_path):
    run_at(tmp_path, "2020-01-01T00:00:00Z")
    damaged = finish(start(tmp_path))
    (damaged / "manifest.json").write_text("[")
    with pytest.raises(OrcaError, match=damaged.name):
        Store(tmp_path).open("last")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("last", "no runs"),
        ("run_abcdef", "no run run_abcdef"),
        ("../x", "not a run id"),
        ("run_abcdef\n", "not a"),
    ],
)
def test_an_unknown_run_gets_a_hint_and_creates_nothing(tmp_path, name, message):
    with pytest.raises(OrcaError, match=message) as caught:
        Store(tmp_path).resolve(name)
    assert caught.value.hint
    assert list(tmp_path.iterdir()) == []


def test_the_store_is_private_and_ignored_by_git(tmp_path):
    finish(start(tmp_path))
    assert stat.S_IMODE((tmp_path / ".orca").stat().st_mode) == 0o700
    assert (tmp_path / ".orca" / ".gitignore").read_text().endswith("\n*\n")


@pytest.mark.parametrize("name", [".orca", ".orca/runs"])
def test_a_store_that_is_a_link_is_refused(tmp_path, tmp_path_factory, name):
    outside = tmp_path_factory.mktemp("outside")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).symlink_to(outside)
    for action in (Store(tmp_path).runs, lambda: start(tmp_path)):
        with pytest.raises(OrcaError, match="is a link"):
            action()
    assert list(outside.iterdir()) == []


def test_a_link_is_not_a_run(tmp_path):
    run = finish(start(tmp_path))
    (run.parent / "run_abcdef").symlink_to(run)
    assert [summary.dir for summary in Store(tmp_path).runs()] == [run]
    with pytest.raises(OrcaError, match="no run"):
        Store(tmp_path).resolve("run_abcdef")
