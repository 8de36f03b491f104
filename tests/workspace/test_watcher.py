"""A snapshot that goes by change notifications equals one that looks at every file."""

import mmap
import os
import random
import shutil
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from orca.workspace import scan, watcher
from orca.workspace.scan import Scan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
TICK = 0.012  # longer than a tick of the file system's clock


@pytest.fixture(autouse=True)
def settled_at_once(monkeypatch):
    """A file that has just changed is read again in any case, which would hide a missed notification."""
    monkeypatch.setattr(scan, "is_settled", lambda *_: True)


@pytest.fixture
def watched(work, snapshotter):
    for number in range(48):
        path = work / f"a{number % 3}" / f"b{number % 4}" / f"file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number:08}")
    (work / ".gitignore").write_text("ignored\n")
    (work / "ignored").mkdir()
    with closing(snapshotter()) as notified, closing(snapshotter()) as scanned:
        assert notified.take() == scanned.take()
        assert notified.watch(least=0)
        time.sleep(TICK)
        yield notified, scanned


class Churn:
    """Random changes to a folder. Each method is one kind."""

    def __init__(self, work, seed, held):
        self._work, self._chance, self._held, self._maps = work, random.Random(seed), held, []

    def _pick(self, test):
        paths = sorted(path for path in self._work.rglob("*") if not path.is_symlink() and test(path))
        return self._chance.choice(paths or [self._work / "absent"])

    def _file(self):
        return self._pick(lambda path: path.is_file() and path.name != ".gitignore")

    def _folder(self):
        return self._pick(Path.is_dir)

    def _name(self):
        return self._folder() / self._chance.choice(["new0", "new1", "b0", "b1", "file0"])

    def _write(self, path):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
            file.write(self._chance.randbytes(8))

    def write(self):
        self._write(self._file())

    def create(self):
        self._write(self._name())

    def make_folders(self):
        (folder := self._name() / "deep").mkdir(parents=True)
        self._write(folder / "inner")

    def delete(self):
        self._file().unlink()

    def delete_folder(self):
        shutil.rmtree(self._folder() / "b1")

    def rename(self):
        self._pick(Path.exists).rename(self._name())

    def swap_folders(self):
        one, other, aside = self._folder(), self._folder(), self._work.with_name("aside")
        if not (one.is_relative_to(other) or other.is_relative_to(one)):
            one.rename(aside), other.rename(one), aside.rename(other)

    def chmod(self):
        self._file().chmod(self._chance.choice([0o644, 0o755]))

    def symlink(self):
        self._name().symlink_to("../file1")

    def hard_link(self):
        self._name().hardlink_to(self._file())

    def write_through_a_passing_link(self):
        (link := self._work.with_name("outside")).hardlink_to(self._file())
        self._write(link)
        link.unlink()

    def ignore(self):
        (self._folder() / ".gitignore").write_text(self._chance.choice(["", "new*", "b0", "!ignored"]))

    def map(self):
        file = self._held.enter_context(self._file().open("r+b"))
        self._maps.append(self._held.enter_context(mmap.mmap(file.fileno(), 8)))

    def write_to_a_map(self):
        if self._maps:
            self._maps.pop(0)[:] = self._chance.randbytes(8)

    def write_and_unmap_but_keep_open(self):
        file = self._held.enter_context(self._file().open("r+b"))
        with mmap.mmap(file.fileno(), 8) as mapped:
            mapped[:] = self._chance.randbytes(8)

    def once(self):
        kinds = [name for name in vars(Churn) if not name.startswith("_") and name != "once"]
        with suppress(OSError, ValueError):  # a file may be missing, or too short to map
            getattr(self, self._chance.choice(kinds))()


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 40))]
)
def test_notified_snapshots_equal_full_scans(work, watched, seed):
    notified, scanned = watched
    with ExitStack() as held:
        churn, trees = Churn(work, seed, held), set()
        for turn in range(40):
            for _ in range(1 + turn % 3):
                churn.once()
            snapshot = notified.take()
            assert snapshot == scanned.take(), turn
            trees.add(snapshot.tree)
            time.sleep(TICK)
    assert len(trees) > 15


def test_only_the_folders_on_the_way_to_a_change_are_entered(work, watched, monkeypatch):
    entered, enter = [], Scan.folder
    monkeypatch.setattr(Scan, "folder", lambda *given: entered.append(given[4:5]) or enter(*given))
    (work / "a1/b1/file1").write_text("changed")
    assert [change.path for change in watched[0].take().changes] == ["a1/b1/file1"]
    assert entered == [(), (b"a1/",), (b"a1/b1/",)]
    watched[0].take(full=True)
    assert len(entered) == 3 + 16


def test_a_change_after_the_queue_overflowed_is_found(work, watched):
    with (work / "a0/b0/file0").open("wb", 0) as one, (work / "a0/b0/file12").open("wb", 0) as other:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            one.write(b"."), other.write(b".")
    (work / "a1/b1/file1").write_text("changed")
    snapshot = watched[0].take()
    assert snapshot == watched[1].take()
    assert len(snapshot.changes) == 3


def test_a_project_past_the_limit_on_watches_is_scanned_whole(work, snapshotter, tmp_path, monkeypatch):
    (limit := tmp_path / "limit").write_text("8")
    monkeypatch.setattr(watcher, "_WATCH_LIMIT", limit)
    (work / "a").mkdir()
    with closing(snapshotter()) as snapshots:
        snapshots.take()
        assert snapshots.watch(least=0)
        for number in range(10):
            (work / "a" / str(number)).write_text("one")
        snapshots.take()
        time.sleep(TICK)
        (work / "a/9").write_text("two")
        assert [change.path for change in snapshots.take().changes] == ["a/9"]
