import json
from datetime import UTC, datetime, timedelta

import pytest

from orca.base.dirs import cache_dir
from orca.base.errors import OrcaError, UsageError
from orca.permissions import grants
from orca.trace.store import timestamp
from tests.share.recorded import command, contents, recorded
from tests.support.schemas import check_trace
from tests.trace.runs import finish, start


@pytest.fixture(autouse=True)
def no_engine(monkeypatch):
    """Other tests' containers are not ours to sweep."""

    def absent(dry_run):
        raise OrcaError("no engine answers")

    monkeypatch.setattr("orca.runtime.sweep.sweep_containers", absent)


def aged(project, days, **fields):
    run = finish(start(project, **fields))
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["created_at"] = timestamp(datetime.now(UTC) - timedelta(days=days))
    (run / "manifest.json").write_text(json.dumps(manifest))
    return run


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, 4),
        ({"keep": 1}, 1),
        ({"keep": 0}, 0),
        ({"older_than": "1w"}, 2),
        ({"older_than": "1w", "keep": 3}, 3),
        ({"older_than": "168h", "keep": 1}, 2),
    ],
)
def test_a_run_goes_only_when_both_limits_agree(project, orca, limits, kept):
    runs = [aged(project, days).name for days in (1, 5, 10, 20)]
    assert orca.gc(**limits)["removed"] == runs[kept:]
    assert sorted(path.name for path in (project / ".orca" / "runs").iterdir()) == sorted(runs[:kept])


def test_ancestors_of_survivors_and_running_runs_stay(project, orca):
    root = aged(project, 30)
    fork = aged(project, 20, parent_run=root.name, fork_point=1)
    leaf = aged(project, 10, parent_run=root.name, fork_point=1)
    running = start(project, parent_run=fork.name, fork_point=1)
    result = orca.gc(keep=0)
    assert (result["removed"], result["spared"]) == ([leaf.name], [running.run_id, fork.name, root.name])
    check_trace(finish(running))


def test_a_removed_run_takes_its_grants_and_worktree_along(project, capsys):
    run = aged(project, 30)
    grants.remember(run, {})
    worktree, scratch = cache_dir() / "worktrees" / run.name, cache_dir() / "scratch" / "run_abcdef-dead"
    for folder in (worktree, scratch):
        folder.mkdir(parents=True)
    leftovers = (run, grants.entry_path(run.name), worktree, scratch)

    code, out, _ = command(project, capsys, "gc", "--older-than", "1d", "--dry-run")
    assert (code, f"would remove {run.name}" in out) == (0, True)
    assert all(path.exists() for path in leftovers)
    assert json.loads(command(project, capsys, "gc", "--older-than", "1d", "--json")[1])["bytes"] > 0
    assert not any(path.exists() for path in leftovers)


def test_removing_a_copy_leaves_the_original_its_grants(project, orca, receiver, tmp_path):
    run = recorded(project)
    grants.remember(run, {})
    receiver.import_run(orca.export("last", tmp_path / "run.zip", format="bundle")["path"])
    worktree = cache_dir() / "worktrees" / run.name
    worktree.mkdir(parents=True)
    assert receiver.gc(keep=0)["removed"] == [run.name]
    assert grants.lookup(run) == {}
    assert worktree.exists()


def test_unused_blobs_go_from_sealed_runs_only(project, orca):
    sealed, unsealed = recorded(project, padding=5000), start(project)
    for run in (sealed, unsealed.dir):
        (run / "blobs" / "ff").mkdir(0o700, exist_ok=True)
        (run / "blobs" / "ff" / ("f" * 64)).write_text("unused")
    assert orca.gc()["orphanBlobs"] == 1
    check_trace(sealed)
    assert len(list(finish(unsealed).glob("blobs/*/*"))) == 1


def test_no_link_leads_it_out_of_the_store(project, orca, tmp_path):
    outside = tmp_path / "outside"
    (outside / "ff").mkdir(parents=True)
    (outside / "ff" / "canary").write_text("alive")
    run = aged(project, 1)
    (run / "blobs").rmdir()
    for link in (run / "blobs", run.parent / "run_abcdef", run.parent / ".staging-x"):
        link.symlink_to(outside)
    orca.gc()
    assert orca.gc(keep=0)["removed"] == [run.name]
    assert list(contents(outside).values()) == [b"alive"]


def test_a_run_that_a_killed_scrub_had_moved_aside_comes_back(project, orca):
    run = aged(project, 1)
    aside = run.parent / ".staging-dead" / "replaced"
    aside.mkdir(parents=True)
    run.rename(aside / run.name)
    orca.gc()
    assert list(run.parent.iterdir()) == [run]


@pytest.mark.parametrize(
    "limits", [{"older_than": "7"}, {"older_than": "-1d"}, {"older_than": ""}, {"keep": -1}]
)
def test_a_bad_limit_removes_nothing(project, orca, limits):
    run = aged(project, 30)
    with pytest.raises(UsageError):
        orca.gc(**limits)
    assert run.exists()
