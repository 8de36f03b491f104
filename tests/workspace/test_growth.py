"""Each thing is stored once: across runs, and across the versions of a large file."""

import random
import shutil
from contextlib import closing

from orca.workspace.kept.sets import KeptFiles
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshotter
from tests.support.disk import disk_used
from tests.workspace.helpers import assert_sound, write


def run(work, name, *edits):
    """Snapshot the folder before the edits and after each. Returns the run's store and its last tree."""
    (store := work / ".orca/runs" / name / "fs").parent.mkdir(parents=True)
    with closing(Snapshotter(work, store, cache=True)) as snapshots:
        tree = snapshots.take().tree
        for path, offset in edits:
            with (work / path).open("r+b") as file:
                file.seek(offset)
                file.write(b"edited")
            tree = snapshots.take().tree
    return store, tree


def test_ten_runs_with_small_edits_share_their_snapshots_and_each_stays_whole(work):
    chance = random.Random(0)
    names = [f"part{number // 25}/file{number}" for number in range(600)]
    write(work, {name: chance.randbytes(10 << 10) for name in names})
    first, _ = run(work, "first", (names[0], 0))
    one = disk_used(work / ".orca")
    later = {name: run(work, name.replace("/", "-"), (name, 0)) for name in chance.sample(names, 9)}
    assert disk_used(work / ".orca") <= 1.3 * one

    shutil.rmtree(first.parent)
    shutil.rmtree(work / ".orca/store")
    for name, (store, tree) in later.items():
        assert SnapshotStore(store).read(tree, name) == (work / name).read_bytes()
        assert_sound(store)


def test_small_edits_of_a_large_file_cost_little(work):
    write(work, {"large": random.Random(0).randbytes(8 << 20)})
    alone = disk_used(run(work, "alone")[0])
    store, tree = run(work, "edits", *(("large", turn << 21) for turn in range(4)))
    assert disk_used(store) <= 1.1 * alone
    assert SnapshotStore(store).read(tree, "large") == (work / "large").read_bytes()
    assert_sound(store)


def test_an_insertion_into_a_large_kept_file_costs_a_chunk_or_two(work):
    data, used = random.Random(0).randbytes(8 << 20), []
    for name, content in {"first": data, "second": data[:5000] + b"inserted" + data[5000:]}.items():
        (run_dir := work / ".orca/runs" / name).mkdir(parents=True)
        (kept := KeptFiles(run_dir, own=True)).keep("ignored", write(work, {"large": content}), [b"large"])
        assert kept.read("ignored") == {b"large": content}
        used.append(disk_used(work / ".orca"))
    assert used[1] <= 1.1 * used[0]
